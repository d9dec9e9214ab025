"""What the user can say about the files to read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

FileFormat = Literal["csv", "tsv", "jsonl", "parquet"]
DecimalMark = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy"]
UnknownColumns = Literal["error", "ignore", "add"]


@dataclass(frozen=True)
class ReadOptions:
    """Whatever is None is read from the file itself, or refused where the file is ambiguous."""

    format: FileFormat | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    # Cells that stand for a missing value in every column, text too.
    null_values: tuple[str, ...] = ()
    # Keep CSV text as it is: its spaces, guarding apostrophes and a row of totals.
    verbatim: bool = False
    unknown_columns: UnknownColumns = "error"
    # Types of columns that the table does not have yet. The others are inferred.
    types: Mapping[str, pl.DataType] = field(default_factory=dict)
