"""Turns text into values of a column's type. What would change on the way becomes null."""

import polars as pl

from lakehouse.connectors.files import times
from lakehouse.connectors.files.cells import PolarsType, is_text
from lakehouse.connectors.files.spelling import Spelling

# These are missing values wherever they cannot be text.
_MISSING = ("", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n", "nat", "nan")
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0"), False
)


def is_missing(text: pl.Expr) -> pl.Expr:
    return text.str.strip_chars().str.to_lowercase().is_in(_MISSING).fill_null(True)


def missing(cells: pl.Series) -> pl.Series:
    return pl.select(is_missing(pl.lit(cells))).to_series()


def parse(cells: pl.Series, dtype: pl.DataType, spelling: Spelling) -> tuple[pl.Series, pl.Series]:
    """The values, and the positions of the cells that do not fit."""
    if (moments := times.all_iso(cells, dtype)) is not None:
        return moments, pl.Series(dtype=pl.UInt32)
    text = pl.first()
    quick = _usual(text, dtype, spelling)
    values = cells.to_frame().select(quick if quick is not None else convert(text, dtype, spelling))
    result = values.to_series()
    if dtype.is_float() and quick is not None and (infinite := result.is_infinite()).any():
        result = result.set(infinite, None)  # It may be a number that is too large.
    if result.null_count() == cells.null_count():
        return result, pl.Series(dtype=pl.UInt32)
    failed = result.is_null() & cells.is_not_null()
    if quick is not None:
        # Unusual spellings cost more to read, so each is read once.
        unusual = cells.filter(failed).unique()
        read = unusual.to_frame().lazy().select(convert(text, dtype, spelling)).collect()
        result = result.fill_null(
            cells.replace_strict(unusual, read.to_series(), default=None, return_dtype=dtype)
        )
    at = (result.is_null() & failed).arg_true()
    return result, at.filter(~missing(cells.gather(at)))


def _usual(text: pl.Expr, dtype: pl.DataType, spelling: Spelling) -> pl.Expr | None:
    """A quick reading of the way that programs write the type, if it has one."""
    if dtype.is_integer() or (dtype.is_float() and spelling.has_point):
        return text.cast(dtype, strict=False)
    if isinstance(dtype, pl.Datetime):
        return times.iso_datetime(text, dtype)
    return times.iso_date(text) if dtype == pl.Date else None


def convert(text: pl.Expr, dtype: PolarsType, spelling: Spelling) -> pl.Expr:
    """Read every spelling that we accept of a type that is not nested."""
    if is_text(dtype):
        return text.cast(dtype, strict=False)
    text = text.str.strip_chars()
    match dtype:
        case pl.Boolean():
            return text.str.to_lowercase().replace_strict(
                _BOOLEANS, default=None, return_dtype=pl.Boolean
            )
        case pl.Binary():
            return text.str.decode("hex", strict=False)
        case pl.Date():
            return times.any_date(text, spelling.date_order)
        case pl.Datetime():
            return times.any_datetime(text, dtype, spelling.date_order)
        case pl.Time():
            return times.any_time(text)
        case pl.Duration():
            return times.iso_duration(text, dtype)
        case pl.Decimal():
            return _decimal(_plain_number(text, spelling), dtype)
    number = _plain_number(text, spelling)
    if dtype.is_integer():
        # No exponents: 1.23457E+11 is what a spreadsheet leaves of a long identifier.
        return number.str.replace(r"\.0*$", "").cast(dtype, strict=False)
    if dtype.is_float():
        value = number.cast(dtype, strict=False)
        return pl.when(value.is_finite() | ~number.str.contains("[0-9]")).then(value)
    return pl.when(text.is_null()).then(pl.lit(None, dtype))


def _decimal(number: pl.Expr, dtype: pl.Decimal) -> pl.Expr:
    """Polars rounds to the scale; refuse what that would change."""
    digits = number.str.extract(r"\.([0-9]*[1-9])").str.len_bytes().fill_null(0).cast(pl.Int64)
    exponent = number.str.extract(r"[eE](.*)").cast(pl.Int64, strict=False).fill_null(0)
    return pl.when(digits - exponent <= dtype.scale).then(number.cast(dtype, strict=False))


def _plain_number(text: pl.Expr, spelling: Spelling) -> pl.Expr:
    """The number with a decimal point and no thousands marks."""
    text = text.str.replace("\u2212", "-", literal=True)
    if spelling.decimal == "plain":
        return text
    if spelling.decimal == "unsure":
        return pl.when(~text.str.contains(r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$")).then(text)
    mark, thousands = (".", ",") if spelling.decimal == "point" else (",", ".")
    gap = rf"[{thousands}\s'\u2019]"
    grouped = text.str.contains(rf"^[+-]?[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{3}})+(?:[{mark}][0-9]*)?$")
    bare = pl.when(grouped).then(text.str.replace_all(gap, "")).otherwise(text)
    return pl.when(~bare.str.contains(thousands, literal=True)).then(
        bare.str.replace(mark, ".", literal=True)
    )
