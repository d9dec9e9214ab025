"""Decodes row events into a frame."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import polars as pl

from lakehouse.connectors.mysql.binlog import Rows
from lakehouse.connectors.mysql.columns import Column
from lakehouse.connectors.mysql.server import Server
from lakehouse.connectors.mysql.table_map import Field, TableMap
from lakehouse.connectors.mysql.values import decode_column, is_logged_as

# A source column's name cannot end in a space.
GONE = "gone "
# The servers' own columns behind long unique keys and indexes on expressions.
_HIDDEN = ("DB_ROW_HASH_", "!hidden!")


def check_event(event: Rows, columns: Sequence[Column]) -> str | None:
    """Why the event cannot be read as rows of `columns`, if it cannot."""
    fields = event.layout.fields
    if not fields[0].name:
        return "rows were logged while binlog_row_metadata was not FULL. Set it to FULL"
    expected = {column.name.lower(): column.type for column in columns}
    logged = {
        field.name.lower(): field
        for field in fields
        if field.name.lower() in expected or not field.name.startswith(_HIDDEN)
    }
    differing = expected.keys() ^ logged.keys() or {
        name for name, field in logged.items() if not is_logged_as(expected[name], field)
    }
    if differing:
        return (
            f"the column {min(differing)!r} changed by DDL that is not in the binlog. "
            "Keep sql_log_bin on for DDL"
        )
    if any(not set(logged.values()) <= set(image) for image in _images(event)):
        return "rows were logged while binlog_row_image was not FULL. Set it to FULL"
    return None


def decode_rows(server: Server, events: Sequence[Rows], columns: Sequence[Column]) -> pl.DataFrame:
    """Every row image of the checked events in order, with a GONE column."""
    runs = groupby(events, lambda event: event.layout)
    return pl.concat(_decode_run(server, layout, list(run), columns) for layout, run in runs)


def _images(event: Rows) -> list[list[Field]]:
    """The fields that each image of a row holds."""
    fields = event.layout.fields
    bits, step = int.from_bytes(event.present, "little"), (len(fields) + 7) // 8 * 8
    return [
        [field for index, field in enumerate(fields) if bits >> image * step + index & 1]
        for image in range(len(event.gone))
    ]


def _decode_run(
    server: Server, layout: TableMap, events: list[Rows], columns: Sequence[Column]
) -> pl.DataFrame:
    values: dict[str, list[bytes]] = {field.name: [] for field in layout.fields}
    nulls: dict[str, list[int]] = {field.name: [] for field in layout.fields}
    gone: list[bool] = []
    plans = {}
    # Where a value starts depends on all before it, so this loop only cuts; it decodes nothing.
    for event in events:
        if (key := (event.gone, event.present)) not in plans:
            plans[key] = [
                (
                    is_gone,
                    (len(image) + 7) // 8,
                    [(f.width, f.variable, values[f.name].append, nulls[f.name]) for f in image],
                )
                for is_gone, image in zip(event.gone, _images(event), strict=True)
            ]
        data, at = event.images, 0
        while at < len(data):
            for is_gone, bitmap_size, steps in plans[key]:
                null_bits = int.from_bytes(data[at : (at := at + bitmap_size)], "little")
                for width, variable, keep, null_rows in steps:
                    if null_bits & 1:
                        null_rows.append(len(gone))
                    elif variable:
                        size = int.from_bytes(data[at : (at := at + width)], "little")
                        keep(data[at : (at := at + size)])
                    else:
                        keep(data[at : (at := at + width)])
                    null_bits >>= 1
                gone.append(is_gone)

    fields = {field.name.lower(): field for field in layout.fields}
    series = {}
    for column in columns:
        field = fields[column.name.lower()]
        if values[field.name]:
            decoded = decode_column(server, field, column.type, values[field.name])
        else:
            decoded = pl.Series(dtype=column.type.dtype)
        series[column.name] = _with_nulls(decoded, nulls[field.name])
    return pl.DataFrame({**series, GONE: gone})


def _with_nulls(values: pl.Series, null_rows: list[int]) -> pl.Series:
    if not null_rows:
        return values
    valid = np.ones(len(values) + len(null_rows), bool)
    valid[null_rows] = False
    return values.extend_constant(None, 1).gather(np.where(valid, valid.cumsum() - 1, len(values)))
