"""Streams rows out as CSV or JSON."""

from functools import lru_cache, partial
from itertools import groupby
from typing import IO, Any

import polars as pl

from lakehouse.connectors.files.cells import (
    as_cell,
    as_json_value,
    columns,
    ends_in_space,
    guard_formula,
    is_text,
)
from lakehouse.read.unstable import batches, from_frames

# Polars would leave spaces at the edges, semicolons and tabs bare. Readers trim or split at those.
_NEEDS_QUOTES = r'^$|^ | $|[",;\t\r\n]'
_FAR_DAY = 10_000_000  # Well within the days that Polars can spell.
_DAYS_AT_ONCE = 256  # Batches of much the same dates then share their spelling.


def write_csv(rows: pl.LazyFrame, file: IO[bytes], guard_formulas: bool = True) -> None:
    """Write CSV in which a null is an empty cell and an empty string is `""`."""

    def write_with_care(cells: pl.LazyFrame, text: pl.Expr) -> None:
        if guard_formulas:
            cells = cells.with_columns(guard_formula(text).name.keep())
        quoted = '"' + text.str.replace_all('"', '""', literal=True) + '"'
        cell = pl.when(text.str.contains(_NEEDS_QUOTES)).then(quoted).otherwise(text).name.keep()
        cells.with_columns(cell).sink_csv(file, include_header=False, quote_style="never")

    write_with_care(pl.LazyFrame([rows.collect_schema().names()], orient="row"), pl.all())
    cells, text = _csv_cells(rows)
    marked = cells.with_columns(care=pl.any_horizontal(False, _may_need_care(text)))
    # Polars's own quoting is far quicker, and is enough for most batches.
    for care, run in groupby(batches(marked), lambda it: it.drop_in_place("care").any()):
        part = from_frames(cells.collect_schema(), partial(iter, run))
        if care:
            write_with_care(part, text)
        else:
            part.sink_csv(file, include_header=False)


def _csv_cells(rows: pl.LazyFrame) -> tuple[pl.LazyFrame, pl.Expr]:
    """The columns, named by position, and those of them that can hold any text."""
    cells, texts = {}, []
    for at, (_, value, dtype) in enumerate(columns(rows.collect_schema())):
        cell = as_cell(value, dtype)
        if dtype == pl.Date:
            cell = cell.map_batches(_days, pl.String, is_elementwise=True)
        elif is_text(dtype) or dtype.is_nested() or dtype == pl.Binary:
            cell = cell.cast(pl.String)
            texts.append(str(at))
        cells[str(at)] = cell
    return rows.select(**cells), pl.col(texts)


def _may_need_care(text: pl.Expr) -> pl.Expr:
    """Holds for each formula, and for what needs quotes that Polars would not give it."""
    digit = text.is_between(pl.lit("0"), pl.lit(":"))
    return ((text < "A") & ~digit) | ends_in_space(text) | text.str.contains("[;\t]")


def _days(dates: pl.Series) -> pl.Series:
    """Spell each day once. That is the slowest part of writing a date."""
    days: Any = dates.to_physical()
    first, last = days.min(), days.max()
    if first is None or last - first >= len(days) or max(-first, last) > _FAR_DAY:
        return dates.cast(pl.String)
    start = first - first % _DAYS_AT_ONCE
    spelled = _spelled_days(start, last - last % _DAYS_AT_ONCE + _DAYS_AT_ONCE)
    return spelled.gather(days - start)


@lru_cache(16)
def _spelled_days(start: int, end: int) -> pl.Series:
    return pl.int_range(start, end, eager=True).cast(pl.Date).cast(pl.String)


def write_json_lines(rows: pl.LazyFrame, file: IO[bytes]) -> None:
    _json_values(rows).sink_ndjson(file)


def write_json(rows: pl.LazyFrame, file: IO[bytes]) -> None:
    """Write one array of objects."""
    opening = b"["
    for batch in batches(_json_values(rows)):
        if batch.height:
            file.write(opening + batch.write_json().encode()[1:-1])
            opening = b","
    file.write(b"[]\n" if opening == b"[" else b"]\n")


def _json_values(rows: pl.LazyFrame) -> pl.LazyFrame:
    return rows.select(
        as_json_value(value, dtype).alias(name)
        for name, value, dtype in columns(rows.collect_schema())
    )
