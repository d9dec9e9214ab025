"""How a column's values are written in JSON, and how they are read without changing them."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from typing import Annotated, Any, Literal

import polars as pl

from lakehouse.errors import DataError, DefinitionError
from lakehouse.extras import needs_extra
from lakehouse.format.casting import as_type, cast_exactly, regroup, spread
from lakehouse.format.pyvalues import from_python

with needs_extra("kafka"):
    import msgspec

_NANOSECONDS = {"days": 86_400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_BASE64 = re.compile(r"base64:(\d{1,2})")
# JSON has no NaN or infinity, so producers write them as strings.
_FLOAT = float | Literal["NaN", "Infinity", "-Infinity"]


@dataclass(frozen=True)
class Field:
    """msgspec checks a value against `annotation`; `read` makes a Series of such values."""

    annotation: Any
    read: Callable[[list[Any]], pl.Series]


def field_for(name: str, dtype: pl.DataType, strict: bool) -> Field:
    """`strict` refuses unknown fields in a struct."""
    match dtype:
        case pl.Duration():
            return encoded_field(name, dtype, dtype.time_unit)
        case pl.BaseExtension():
            stored = field_for(name, as_type(dtype.ext_storage()), strict)
            return Field(stored.annotation, lambda values: stored.read(values).ext.to(dtype))
        case pl.Struct():
            return _struct(name, dtype, strict)
        case pl.Map():
            return _map(name, dtype, strict)
        case pl.List() | pl.Array():
            return _list(name, dtype, strict)
    annotation = _FLOAT if dtype.is_float() else str if dtype.is_temporal() else dtype.to_python()
    return Field(annotation, lambda values: from_python(values, dtype, name))


def encoded_field(name: str, dtype: pl.DataType, encoding: str) -> Field:
    def converted(annotation: Any, convert: Callable[[bytes], object]) -> Field:
        return Field(
            annotation,
            lambda values: from_python(
                [v if v is None else convert(v) for v in values], dtype, name
            ),
        )

    if encoding in _NANOSECONDS and dtype.is_temporal():
        return Field(int, lambda values: _counts(name, values, encoding, dtype))
    if encoding == "bits" and dtype.is_integer():
        return converted(bytes, lambda value: int.from_bytes(value, "little"))
    if (scale := _BASE64.fullmatch(encoding)) and isinstance(dtype, pl.Decimal):
        return converted(
            Annotated[bytes, msgspec.Meta(min_length=1, max_length=32)],
            lambda value: Decimal(f"{int.from_bytes(value, signed=True)}e-{scale[1]}"),
        )
    raise DefinitionError(
        f"the encoding {encoding!r} does not suit {dtype}. Times take days, s, ms, us or ns; "
        "decimals take base64:SCALE; integers take bits"
    )


def record_type(fields: dict[str, Field], strict: bool, absent: object, **namespace: object) -> Any:
    """A msgspec struct whose attribute `f0`, `f1`, ... is `absent` if its field is left out."""
    if odd := [name for name in fields if re.search(r'["\\\x00-\x1f]', name)]:
        raise DefinitionError(f"a name that JSON must escape cannot be read: rename {odd[0]!r}")
    return msgspec.defstruct(
        "Record",
        [(f"f{i}", field.annotation | None, absent) for i, field in enumerate(fields.values())],
        namespace=namespace,
        rename={f"f{i}": name for i, name in enumerate(fields)},
        forbid_unknown_fields=strict,
        gc=False,
    )


def _counts(name: str, values: list[int | None], unit: str, dtype: pl.DataType) -> pl.Series:
    """Counts of `unit` since 1970 or since midnight, or lengths of time."""
    step = _NANOSECONDS["days" if dtype == pl.Date else getattr(dtype, "time_unit", "ns")]
    counts = from_python(values, pl.Int64(), name)
    nanoseconds = pl.lit(counts).cast(pl.Int128) * _NANOSECONDS[unit]
    whole, rest = pl.select(whole=nanoseconds // step, rest=nanoseconds % step)
    times = whole.cast(pl.Int64, strict=False).cast(dtype, strict=False)
    if len(unfit := counts.filter((rest.cast(pl.Int64) != 0) | times.is_null()).drop_nulls()):
        raise DataError(f"column {name!r}: {unfit[0]} {unit} does not fit {dtype}")
    return times


def _struct(name: str, dtype: pl.Struct, strict: bool) -> Field:
    fields = {
        part: field_for(f"{name}.{part}", inner, strict) for part, inner in pl.Schema(dtype).items()
    }

    def read(values: list[Any]) -> pl.Series:
        columns = {
            part: field.read([getattr(value, f"f{index}") for value in values])
            for index, (part, field) in enumerate(fields.items())
        }
        return pl.DataFrame(columns).to_struct()

    return _nested(name, dtype, record_type(fields, strict, None), read)


def _list(name: str, dtype: pl.List | pl.Array, strict: bool) -> Field:
    item = field_for(name, as_type(dtype.inner), strict)
    annotation = list[item.annotation | None]  # type: ignore[name-defined]
    return _nested(name, dtype, annotation, lambda values: _lists(item, values))


def _map(name: str, dtype: pl.Map, strict: bool) -> Field:
    """An object, whose names are the keys as text."""
    value = field_for(name, as_type(dtype.value), strict)

    def entries(pairs: list[Any]) -> pl.Series:
        keys = from_python([key for key, _ in pairs], as_type(dtype.key), name)
        values = value.read([each for _, each in pairs])
        return pl.DataFrame({"key": keys, "value": values}).to_struct()

    entry = Field(None, entries)
    annotation = dict[str, value.annotation | None]  # type: ignore[name-defined]
    return _nested(name, dtype, annotation, lambda maps: _lists(entry, [m.items() for m in maps]))


def _lists(item: Field, values: list[Any]) -> pl.Series:
    return regroup(item.read(list(chain(*values))), pl.Series(list(map(len, values))))


def _nested(
    name: str, dtype: pl.DataType, annotation: Any, read_given: Callable[[list[Any]], pl.Series]
) -> Field:
    """`read_given` gets one value or more, and no None."""

    def read(values: list[Any]) -> pl.Series:
        if not (given := [value for value in values if value is not None]):
            return from_python(values, dtype, name)
        present = pl.Series([value is not None for value in values])
        return spread(cast_exactly(read_given(given), dtype, name), present)

    return Field(annotation, read)
