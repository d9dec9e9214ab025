"""Arrow data on its way into Polars, which misreads or panics on a few Arrow types."""

import re
from typing import Any

import polars as pl
import pyarrow as pa

from lakehouse.errors import DataError


def series_from_arrow(array: Any) -> pl.Series:
    safe = _safe_type(array.type)
    return pl.Series(array if safe == array.type else array.cast(safe))


def frame_from_arrow(table: Any) -> pl.DataFrame:
    columns: dict[str, pl.Series] = {}
    for field, column in zip(table.schema, table.columns, strict=True):
        if field.name in columns:
            raise DataError(f"column {field.name!r} is given twice")
        try:
            columns[field.name] = series_from_arrow(column)
        except (
            pa.ArrowException,
            pl.exceptions.PolarsError,
            pl.exceptions.PanicException,
        ) as error:
            raise DataError(f"column {field.name!r} of type {field.type}: {error}") from None
    return pl.DataFrame(columns, height=table.num_rows)


def _safe_type(kind: Any) -> Any:
    types = pa.types
    if types.is_timestamp(kind):
        # Polars multiplies seconds without an overflow check, and knows only named zones.
        zone = "UTC" if kind.tz and re.match("[+-]", kind.tz) else kind.tz
        return pa.timestamp("ms" if kind.unit == "s" else kind.unit, zone)
    if types.is_duration(kind) and kind.unit == "s":
        return pa.duration("ms")
    if types.is_decimal(kind):
        scale = min(max(kind.scale, 0), 38)
        return pa.decimal128(min(max(kind.precision - kind.scale, 0) + scale, 38), scale)
    if types.is_dictionary(kind) and not types.is_string(kind.value_type):
        text = types.is_large_string(kind.value_type) or types.is_string_view(kind.value_type)
        return kind if text else _safe_type(kind.value_type)
    if types.is_struct(kind):
        return pa.struct([field.with_type(_safe_type(field.type)) for field in kind])
    if types.is_map(kind):
        inner = (_safe_type(kind.key_type), _safe_type(kind.item_type))
        return kind if inner == (kind.key_type, kind.item_type) else pa.map_(*inner)
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        item = _safe_type(kind.value_type)
        return kind if item == kind.value_type else pa.large_list(item)
    return kind
