"""How one file writes numbers and dates, as far as its own values prove it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import polars as pl

from lakehouse.connectors.files.options import DateOrder, DecimalMark, ReadOptions

DAY_AND_MONTH = r"^([0-9]{1,2})[/-]([0-9]{1,2})[/-]([0-9]{4})"


@dataclass(frozen=True)
class Spelling:
    # "plain" is a decimal point and no thousands marks. "unsure" also refuses 1.234.
    decimal: DecimalMark | Literal["plain", "unsure"] = "plain"
    # None refuses 01/02/2024.
    date_order: DateOrder | None = None

    @property
    def has_point(self) -> bool:
        """Whether 1.234 means what it does to a program."""
        return self.decimal in ("plain", "point")


def detect_spelling(
    samples: Iterable[pl.Series], separator: str | None, options: ReadOptions
) -> Spelling:
    """`samples` are cells of the columns that may hold numbers or dates."""
    cells = pl.concat([pl.Series(dtype=pl.String), *samples]).drop_nulls().str.strip_chars()
    return Spelling(
        options.decimal or _decimal_mark(cells, separator), options.date_order or _date_order(cells)
    )


def _decimal_mark(
    cells: pl.Series, separator: str | None
) -> DecimalMark | Literal["plain", "unsure"]:
    def proves(mark: str, thousands: str) -> bool:
        fraction = cells.str.contains(rf"^-?[0-9]+(?:[{thousands}\s][0-9]{{3}})*[{mark}][0-9]+$")
        either = cells.str.contains(rf"^-?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}$")
        return bool((fraction & ~either).any())

    point = proves(".", ",")
    # Spreadsheets separate by semicolons where the decimal mark is a comma.
    if separator != ";":
        return "point" if point else "plain"
    if point == proves(",", "."):
        return "unsure"
    return "point" if point else "comma"


def _date_order(cells: pl.Series) -> DateOrder | None:
    dates = cells.filter(cells.str.contains(DAY_AND_MONTH))
    day_first, month_first = (
        (dates.str.extract(DAY_AND_MONTH, group).cast(pl.Int8) > 12).any() for group in (1, 2)
    )
    if day_first == month_first:
        return None
    return "dmy" if day_first else "mdy"
