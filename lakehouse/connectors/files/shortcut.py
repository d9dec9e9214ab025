"""A quick reading of a column as programs write it, for a parser to run as it goes."""

from dataclasses import dataclass

import polars as pl

from lakehouse.connectors.files.cells import LOOKS_MISSING, may_be_untidy
from lakehouse.connectors.files.infer import may_be_changed
from lakehouse.connectors.files.spelling import Spelling
from lakehouse.connectors.files.values import usual


@dataclass(frozen=True)
class Shortcut:
    """Where it `holds`, it gives what reading the column the long way would."""

    dtype: pl.DataType
    spelling: Spelling
    inferred: bool

    @property
    def exists(self) -> bool:
        return self.dtype == pl.String or usual(pl.first(), self.dtype, self.spelling) is not None

    @property
    def may_be_code(self) -> bool:
        """Whether a spelling such as 007 would make the column text."""
        return self.inferred and self.dtype.is_integer()

    def value(self, cell: pl.Expr) -> pl.Expr:
        quick = usual(cell, self.dtype, self.spelling)
        return cell if quick is None else quick

    def doubt(self, cell: pl.Expr) -> pl.Expr:
        if self.dtype == pl.String:
            return may_be_untidy(cell) | cell.is_in(LOOKS_MISSING)
        if self.inferred and self.dtype.is_numeric():
            return may_be_changed(cell, self.dtype)
        return pl.lit(False)


def holds(cells: pl.Series, values: pl.Series, doubts: pl.Series) -> bool:
    # An infinity may be a number that is too large.
    infinite = values.dtype.is_float() and values.is_infinite().any()
    return values.null_count() == cells.null_count() and not (infinite or doubts.any())
