"""Python values as a series, as strictly as `casting` treats a series."""

from collections.abc import Sequence
from datetime import datetime, time, timedelta
from decimal import Decimal
from typing import Any

import polars as pl
import pyarrow as pa

from lakehouse.errors import DataError
from lakehouse.format.arrow import series_from_arrow
from lakehouse.format.casting import (
    CONVERSION_ERRORS,
    as_type,
    cast_exactly,
    item_type,
    regroup,
    spread,
)


def from_python(values: Sequence[Any], dtype: pl.DataType | None, column: str) -> pl.Series:
    """A series of `dtype`, or with None, of the type that the values suggest."""
    try:
        kinds = set(map(type, values)) - {type(None)}
        kind_of: Any = type
        if any(issubclass(kind, datetime | time) for kind in kinds):
            kind_of = _kind_and_zone
            kinds = set(map(kind_of, values)) - {kind_of(None)}
        if len(kinds) < 2:
            series = _infer(values, dtype, column)
            return series.alias(column) if dtype is None else cast_exactly(series, dtype, column)
        # Inference over mixed kinds converts silently, so each kind is judged on its own.
        places = [[i for i, v in enumerate(values) if kind_of(v) == kind] for kind in kinds]
        dtype = dtype or _infer(values, None, column).dtype
        parts = [from_python([values[i] for i in part], dtype, column) for part in places]
        order = pl.Series(dtype=pl.UInt32).clear(len(values))
        filled = [i for part in places for i in part]
        return pl.concat(parts).gather(order.scatter(filled, pl.arange(len(filled), eager=True)))
    except CONVERSION_ERRORS as error:
        reason = str(error).partition("\n")[0]
        raise DataError(f"column {column!r}: a value is no {dtype or 'data'}: {reason}") from None


def _kind_and_zone(value: Any) -> tuple[type, bool]:
    return type(value), getattr(value, "tzinfo", None) is None


def _infer(values: Sequence[Any], dtype: pl.DataType | None, column: str) -> pl.Series:
    sample = next((value for value in values if value is not None), None)
    if sample is None:
        return pl.Series(dtype=pl.Null).clear(len(values))
    if dtype is not None and dtype.is_nested():
        return _nested(values, dtype, column)
    if isinstance(sample, time) and sample.tzinfo is not None:
        raise TypeError(f"{sample} has a time zone")
    if isinstance(sample, datetime | timedelta):
        unit = "ns" if any(map(_has_nanoseconds, values if _is_pandas(sample) else ())) else "us"
        if isinstance(sample, timedelta):
            return series_from_arrow(pa.array(values, pa.duration(unit), from_pandas=True))
        zone = None if sample.tzinfo is None else "UTC"
        return series_from_arrow(pa.array(values, pa.timestamp(unit, zone), from_pandas=True))
    if type(sample) is str:
        return pl.Series(values, dtype=pl.String)
    if isinstance(sample, Decimal) and isinstance(dtype, pl.Decimal):
        return series_from_arrow(pa.array(values, pa.decimal128(dtype.precision, dtype.scale)))
    try:
        return series_from_arrow(pa.array(values))
    except OverflowError:
        return pl.Series(values, dtype=pl.UInt128 if dtype == pl.UInt128 else pl.Int128)


def _is_pandas(value: Any) -> bool:
    return type(value).__module__.startswith("pandas")


def _has_nanoseconds(value: Any) -> bool:
    return bool(getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0))


def _nested(values: Sequence[Any], dtype: pl.DataType, column: str) -> pl.Series:
    """Builds each level from its leaves, so that they get the checks of a plain column."""
    present = [value for value in values if value is not None]
    if isinstance(dtype, pl.Struct):
        fields = dtype.to_schema()
        if unknown := {name for value in present for name in dict(value)} - fields.keys():
            raise TypeError(f"the struct has no field {min(map(str, unknown))!r}")
        children = (
            from_python(
                [dict(value).get(name) for value in present], as_type(field), f"{column}.{name}"
            ).alias(name)
            for name, field in fields.items()
        )
        built = pl.DataFrame(list(children)).to_struct()
    else:
        if isinstance(dtype, pl.Map):
            present = [_map_entries(value) for value in present]
        if any(isinstance(value, str | bytes | dict) for value in present):
            raise TypeError("it is not a list")
        items = from_python([each for value in present for each in value], item_type(dtype), column)
        built = regroup(items, pl.Series([len(value) for value in present])).cast(dtype)
    given = pl.Series([value is not None for value in values])
    return spread(built, given)


def _map_entries(value: Any) -> list[Any]:
    pairs = value.items() if isinstance(value, dict) else value
    return [
        each if isinstance(each, dict) else {"key": each[0], "value": each[1]} for each in pairs
    ]
