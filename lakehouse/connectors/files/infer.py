"""Chooses the type of a column that no table has defined yet."""

import re
from dataclasses import replace

import polars as pl

from lakehouse.connectors.files.nested import infer_nested
from lakehouse.connectors.files.spelling import Spelling
from lakehouse.connectors.files.values import missing, parse

# Digits that name something, and that a number would change: 007, +4930123.
_CODE = r"^\s*(?:-?0[0-9]|\+[0-9]+\s*$)"
_NUMBER = r"^\s*[+\-\u2212]?\.?[0-9][0-9.,\s'\u2019]*(?:[eE][+-]?[0-9]+\s*)?$"
_TOO_LONG_FOR_FLOAT = r"^\s*-?[0-9]{17,}\s*$"
# Such as $5, (3), 12 kg or 1/2/24.
_AMOUNT = r"^[\s(\p{Sc}-]*\d[\d.,\s]*(?:[\p{Sc}%)-]| \p{L}{1,3})?$|^\d\d?/\d\d?/\d\d$"
# Spreadsheets count days from 1900: these are the years 1954 to 2064.
SERIAL_DATE = r"^[2-5][0-9]{4}(?:[.,][0-9]+)?$"
_DATE_NAME = re.compile(r"date|day|time|created|updated|modified|_at$|_on$", re.IGNORECASE)
_TEMPORAL: tuple[pl.DataType, ...] = (
    pl.Date(),
    pl.Datetime("us"),
    pl.Datetime("us", "UTC"),
    pl.Datetime("ns"),
    pl.Datetime("ns", "UTC"),
)


def infer_type(
    cells: pl.Series, spelling: Spelling, is_key: bool, first_json: str | None
) -> pl.DataType:
    """The type of these cells, or Null if they hold no value.

    If most cells have one type it is chosen, so that a slip among numbers is reported and does
    not turn the column into text. A key with any such cell is text.
    """
    quoted = first_json is not None and first_json.startswith('"')
    # Cells spell the JSON number 1.0 as 1. That makes a float column, but a key is never one.
    if first_json is not None and not quoted and not is_key:
        cells = pl.concat([pl.Series([first_json]), cells])
    values = cells.filter(~missing(cells))
    if first_json is not None and first_json.startswith(("[", "{")):
        nested = infer_nested(values)
        # Parquet cannot store a struct with no fields.
        return pl.String() if nested is None or "Struct({})" in str(nested) else nested
    if values.is_empty():
        return pl.String() if len(cells) else pl.Null()
    if is_key and len(values) < len(cells):
        return pl.String()
    # An ambiguous value counts as a date or number here. Converting it asks for the option.
    spellings = [replace(spelling, date_order=spelling.date_order or "dmy")]
    if spelling.decimal == "unsure":
        spellings = [replace(spellings[0], decimal=mark) for mark in ("point", "comma")]
    best: pl.DataType = pl.String()
    fewest = 1 if is_key else len(values) / 2
    for dtype in _candidates(values, spelling, is_key, quoted):
        misfits = min(_misfits(values, dtype, each) for each in spellings)
        if misfits < fewest:
            best, fewest = dtype, misfits
        if not misfits:
            break
    return best


def changed_by_inference(cells: pl.Series, values: pl.Series) -> pl.Series:
    """Positions of cells that parse as `values`, but would have ruled the inferred type out."""
    if not values.dtype.is_numeric():
        return pl.Series(dtype=pl.UInt32)
    # These tests are far quicker than the patterns, and clear most numbers.
    suspect, pattern = (cells < "1") & (cells != "0"), _CODE
    if values.dtype.is_float() and (long := (values >= 1e16) | (values <= -1e16)).any():
        suspect, pattern = suspect | long, f"{_CODE}|{_TOO_LONG_FOR_FLOAT}"
    if not suspect.any():
        return pl.Series(dtype=pl.UInt32)
    return suspect.arg_true().filter(cells.filter(suspect).str.contains(pattern))


def doubt(column: str, cells: pl.Series, dtype: pl.DataType) -> str | None:
    """Why a person might expect another type than the one inferred."""
    if dtype == pl.String:
        amounts = cells.str.contains(_AMOUNT).sum()
        if amounts > len(cells) / 2 and not cells.str.contains(_CODE).any():
            return "is stored as text, since not all values are plain numbers or dates"
    elif dtype.is_numeric() and _DATE_NAME.search(column) and cells.str.contains(SERIAL_DATE).all():
        return "is stored as numbers; if they are a spreadsheet's dates, format them as dates"
    return None


def _candidates(
    values: pl.Series, spelling: Spelling, is_key: bool, quoted: bool
) -> list[pl.DataType]:
    types: list[pl.DataType] = []
    if not quoted and values.str.contains("(?i)true|false").any():
        types.append(pl.Boolean())
    if not quoted and values.str.contains(_NUMBER).any() and not values.str.contains(_CODE).any():
        fraction = {"comma": ",", "unsure": "[.,]"}.get(spelling.decimal, r"\.")
        if not values.str.contains(rf"[0-9]{fraction}[0-9]+\s*$").any():
            types.append(pl.Int64())
        if values.str.contains(_TOO_LONG_FOR_FLOAT).any():
            return types if not _misfits(values, pl.Int64(), spelling) else []
        if not is_key:
            types.append(pl.Float64())
    if values.str.contains(r"[0-9]{4}[-/.][0-9]{1,2}[-/.]|[-/. ][0-9]{4}\b").any():
        types.extend(_TEMPORAL)
    return types


def _misfits(values: pl.Series, dtype: pl.DataType, spelling: Spelling) -> int:
    if dtype.is_temporal():
        # Serial numbers among dates are dates too. Converting them asks for another format.
        values = values.filter(~values.str.contains(SERIAL_DATE))
    # Midnights are times all the same: later rows will have other hours.
    if dtype == pl.Date and values.str.contains(":", literal=True).any():
        return len(values)
    return len(parse(values, dtype, spelling)[1])
