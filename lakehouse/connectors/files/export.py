"""Streams rows out as CSV or JSON."""

from typing import IO

import polars as pl

from lakehouse.connectors.files.cells import as_cell, as_json_value, columns, guard_formula, is_text

# Polars would leave spaces at the edges, semicolons and tabs bare. Readers trim or split at those.
_NEEDS_QUOTES = r'^$|^ | $|[",;\t\r\n]'


def write_csv(rows: pl.LazyFrame, file: IO[bytes], guard_formulas: bool = True) -> None:
    """Write CSV in which a null is an empty cell and an empty string is `""`."""

    def text_cell(text: pl.Expr) -> pl.Expr:
        text = guard_formula(text) if guard_formulas else text
        quoted = '"' + text.str.replace_all('"', '""', literal=True) + '"'
        return pl.when(text.str.contains(_NEEDS_QUOTES)).then(quoted).otherwise(text)

    def cell(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        plain = as_cell(value, dtype)
        spelled_out = is_text(dtype) or dtype.is_nested() or dtype == pl.Binary
        return text_cell(plain.cast(pl.String)) if spelled_out else plain

    schema = rows.collect_schema()
    header = pl.select(text_cell(pl.lit(pl.Series(schema.names(), dtype=pl.String)))).to_series()
    rows.select(
        cell(value, dtype).alias(name)
        for name, (_, value, dtype) in zip(header, columns(schema), strict=True)
    ).sink_csv(file, quote_style="never")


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
