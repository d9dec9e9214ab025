"""A quick reading of a column as programs write it, for a parser to run as it goes."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from lakehouse.connectors.files.cells import LOOKS_MISSING, may_be_untidy
from lakehouse.connectors.files.infer import changed_by_inference
from lakehouse.connectors.files.spelling import Spelling
from lakehouse.connectors.files.times import all_iso


@dataclass(frozen=True)
class Shortcut:
    """Where it holds, it gives what reading the column the long way would."""

    dtype: pl.DataType
    spelling: Spelling
    inferred: bool

    @property
    def exists(self) -> bool:
        is_plain_float = self.dtype.is_float() and self.spelling.has_point
        is_integer = self.dtype.is_integer()
        return is_plain_float or is_integer or self.dtype in (pl.String, pl.Date, pl.Datetime)

    @property
    def may_be_code(self) -> bool:
        """Whether a spelling such as 007 would make the column text."""
        return self.inferred and self.dtype.is_integer()

    def columns(self, cell: pl.Expr, is_text: bool) -> tuple[pl.Expr, pl.Expr]:
        """For the parser's query: the value, and whether to doubt it. `cell` may be a number."""
        if is_text and self.dtype == pl.String:
            return cell, may_be_untidy(cell) | cell.is_in(LOOKS_MISSING)
        if is_text and self.dtype.is_numeric():
            return cell.cast(self.dtype, strict=False), pl.lit(False)
        return cell, pl.lit(False)

    def values(self, cells: pl.Series, read: pl.Series, doubts: pl.Series) -> pl.Series | None:
        """From what `columns` gave. None: the shortcut does not hold."""
        if self.dtype.is_temporal():
            return all_iso(cells, self.dtype)
        # An infinity may be a number that is too large.
        infinite = self.dtype.is_float() and read.is_infinite().any()
        if infinite or doubts.any() or read.null_count() != cells.null_count():
            return None
        is_spelled = self.inferred and cells.dtype == pl.String
        return None if is_spelled and len(changed_by_inference(cells, read)) else read


ShortcutFor = Callable[[str], Shortcut | None]  # By the file's name for a column.
