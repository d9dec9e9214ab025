"""What the readers of text formats have in common."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import polars as pl

from lakehouse.connectors.files.shortcut import ShortcutFor
from lakehouse.connectors.files.source import Source


@dataclass(frozen=True)
class Batch:
    """Consecutive records of a file."""

    # By the file's name for the column. Text, unless the column is in `values`.
    columns: Mapping[str, pl.Series]
    # Each row's number among the file's records, for `Reader.place`.
    records: pl.Series
    # The names that each row gives, if some rows leave names out.
    given: list[tuple[str, ...]] | None = None
    # The columns that a shortcut has read already.
    values: Mapping[str, pl.Series] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    """What a reader may know of the use that its cells are put to."""

    # Numbers must then keep all their digits.
    has_decimals: bool
    # There is none until the first batch has been looked at.
    shortcut: ShortcutFor


class Reader(Protocol):
    source: Source
    # Remarks on what was changed or passed over, by subject.
    notes: dict[str, str]
    # The separator of fields, which hints at how numbers are written.
    separator: str | None

    def batches(self, plan: Plan) -> Iterator[Batch]:
        """Read from the start."""

    def text(self, batch: Batch, name: str) -> pl.Series:
        """The cells as a text column is to store them."""

    def place(self, record: int | None) -> str:
        """Where a record stands, or with None the names, as in "line 7". May read the file."""

    def as_json(self, name: str, record: int) -> str | None:
        """The value in JSON, if the file is: that tells "1" from 1, and 1 from 1.0."""


def fold(name: str) -> str:
    """The form in which column names are compared."""
    return name.strip().casefold()


def excerpt(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")
