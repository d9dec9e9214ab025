"""Streams rows out as CSV or JSON."""

from typing import IO

import polars as pl

from lakehouse.connectors.files.cells import as_cell, as_json_value, columns, guard_formula


def write_csv(rows: pl.LazyFrame, file: IO[bytes], guard_formulas: bool = True) -> None:
    """Write CSV in which a null is an empty cell and an empty string is `""`."""
    schema = rows.collect_schema()
    names = pl.Series(schema.names(), dtype=pl.String)
    if guard_formulas:
        names = pl.select(guard_formula(pl.lit(names))).to_series()
    cells = []
    for name, (_, value, dtype) in zip(names, columns(schema), strict=True):
        cell = as_cell(value, dtype)
        if guard_formulas and isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
            cell = guard_formula(cell.cast(pl.String))
        cells.append(cell.alias(name))
    rows.select(cells).sink_csv(file)


def write_json_lines(rows: pl.LazyFrame, file: IO[bytes]) -> None:
    _json_values(rows).sink_ndjson(file)


def write_json(rows: pl.LazyFrame, file: IO[bytes]) -> None:
    """Write one array of objects."""
    opening = b"["
    for batch in _json_values(rows).collect_batches():
        if batch.height:
            file.write(opening + batch.write_json().encode()[1:-1])
            opening = b","
    file.write(b"[]\n" if opening == b"[" else b"]\n")


def _json_values(rows: pl.LazyFrame) -> pl.LazyFrame:
    return rows.select(
        as_json_value(value, dtype).alias(name)
        for name, value, dtype in columns(rows.collect_schema())
    )
