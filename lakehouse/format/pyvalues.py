"""Python values as a series, as strictly as `casting` treats a series."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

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

_BUILT_IN: dict[type, Any] = {
    str: pl.String,
    bytes: pl.Binary,
    float: pl.Float64,
    bool: pl.Boolean,
    time: pl.Time,
}
_EPOCH_DAY = date(1970, 1, 1).toordinal()
_MICROSECOND = timedelta(microseconds=1)


def from_python(values: Sequence[Any], dtype: pl.DataType | None, column: str) -> pl.Series:
    """A series of `dtype`, or with None, of the type that the values suggest."""
    try:
        if dtype == pl.String and values and type(values[0]) is str:
            with suppress(TypeError, ValueError):  # Polars then takes nothing but text and None.
                return pl.Series(column, values, pl.String)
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
    # Built-in types go without PyArrow, which would take a second to import pandas first.
    kind = type(sample)
    if kind in _BUILT_IN:
        return pl.Series(values, dtype=_BUILT_IN[kind])
    if kind is int:
        for wide_enough in (pl.Int64, pl.Int128):
            with suppress(TypeError, OverflowError):
                return pl.Series(values, dtype=wide_enough)
        return pl.Series(values, dtype=pl.UInt128)
    if kind is date:
        days = pl.Series([value and value.toordinal() for value in values], dtype=pl.Int32)
        return (days - _EPOCH_DAY).cast(pl.Date)
    if isinstance(sample, UUID):
        if dtype == pl.Binary:
            return pl.Series([value and value.bytes for value in values], dtype=pl.Binary)
        return pl.Series([value and str(value) for value in values], dtype=pl.String)
    if kind is Decimal:
        return _decimals(values, dtype, column)
    if isinstance(sample, datetime | timedelta):
        zone = "UTC" if getattr(sample, "tzinfo", None) else None
        if kind in (datetime, timedelta):
            return _microseconds(values, kind is datetime, zone)
        unit = "ns" if any(map(_has_nanoseconds, values)) else "us"
        exact = pa.duration(unit) if isinstance(sample, timedelta) else pa.timestamp(unit, zone)
        return series_from_arrow(pa.array(values, exact, from_pandas=True))
    return series_from_arrow(pa.array(values))


def _decimals(values: Sequence[Any], dtype: pl.DataType | None, column: str) -> pl.Series:
    texts = pl.Series(list(map(str, values)), dtype=pl.String)
    texts = texts.set(texts == "None", None)
    if texts.str.contains("E", literal=True).any():
        # Spelled out, within reason: the exponent can be in the billions.
        texts = pl.Series(
            [v if v is None else format(v, "f" if abs(v.adjusted()) < 99 else "") for v in values]
        )
    if not isinstance(dtype, pl.Decimal):
        whole, scale = (
            texts.str.extract(digits).str.len_bytes().fill_null(0).sort()[-1]
            for digits in (r"(\d+)", r"\.(\d+)")
        )
        # With room for larger values, and for widening the scale later.
        dtype = pl.Decimal(min(max(whole, 18) + scale, 38), min(scale, 38))
    return cast_exactly(texts, dtype, column)


def _microseconds(values: Sequence[Any], are_times: bool, zone: str | None) -> pl.Series:
    origin = datetime(1970, 1, 1, tzinfo=UTC if zone else None) if are_times else timedelta(0)
    counts = [None if value is None else (value - origin) // _MICROSECOND for value in values]
    dtype = pl.Datetime("us", zone) if are_times else pl.Duration("us")
    return pl.Series(counts, dtype=pl.Int64).cast(dtype)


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
