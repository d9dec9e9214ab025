"""What the readers of text formats have in common."""

from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal, Protocol, TypeVar

import polars as pl

from lakehouse.connectors.files.source import Source

BLOCK_BYTES = 4 << 20

T = TypeVar("T")


@dataclass(frozen=True)
class Batch:
    """Consecutive records of a file."""

    # By the file's name for the column: text, or already of the type that was asked for.
    columns: Mapping[str, pl.Series]
    # Each row's number among the file's records, for `Reader.place`.
    records: pl.Series
    # The names that each row gives, if some rows leave names out.
    given: list[tuple[str, ...]] | None = None


class Reader(Protocol):
    source: Source
    # Remarks on what was changed or passed over, by subject.
    notes: dict[str, str]
    # The separator of fields, which hints at how numbers are written.
    separator: str | None

    def batches(
        self, types: Mapping[str, pl.DataType] | None, keep_text: Collection[str] = ()
    ) -> Iterator[Batch]:
        """Read from the start. `types` are those known so far; None asks for untouched text.

        A reader may convert a column to its type, unless it is in `keep_text`.
        """

    def place(self, record: int | None) -> str:
        """Where a record stands, or with None the names, as in "line 7". May read the file."""

    def declared(self, name: str, record: int) -> Literal["text", "nested"] | None:
        """What the format itself says a value is."""


def read_ahead(items: Iterator[T]) -> Iterator[T]:
    """Make the next item on another thread while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def fold(name: str) -> str:
    """The form in which column names are compared."""
    return name.strip().casefold()


def excerpt(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")
