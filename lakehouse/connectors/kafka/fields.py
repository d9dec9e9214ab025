"""How a column's values are written in JSON, and how they are read without changing them."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal

import polars as pl
import pyarrow as pa

from lakehouse.errors import DefinitionError
from lakehouse.extras import needs_extra

with needs_extra("kafka"):
    import msgspec

_NANOSECONDS = {"days": 86_400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_FRACTION_DIGITS = {"ms": 3, "us": 6, "ns": 9}
_ENCODING = re.compile(rf"{'|'.join(_NANOSECONDS)}|base64:\d{{1,2}}|bits")


class BadValueError(ValueError):
    """A message cannot become a row."""


@dataclass(frozen=True)
class Field:
    """msgspec checks a value against `annotation`; `read` makes a Series of such values."""

    annotation: Any
    read: Callable[[list[Any]], pl.Series]


def field_for(dtype: pl.DataType, encoding: str | None = None, strict: bool = True) -> Field:
    """`strict` refuses unknown fields in a struct."""
    if encoding is not None:
        return _encoded(dtype, encoding)
    if dtype.is_integer():
        return Field(int, lambda values: pl.Series(values, dtype=dtype))
    if dtype.is_float():
        # JSON has no NaN or infinity, so producers write them as strings.
        return Field(
            float | Literal["NaN", "Infinity", "-Infinity"], lambda values: _floats(values, dtype)
        )
    if isinstance(dtype, pl.Decimal):
        return Field(Decimal, lambda values: _decimals(values, dtype))
    if dtype.is_temporal() and dtype != pl.Duration:
        return Field(str, lambda values: _times(pl.Series(values, dtype=pl.String), dtype))
    if isinstance(dtype, pl.Duration):
        return _encoded(dtype, dtype.time_unit)
    if isinstance(dtype, pl.Struct):
        return _struct(dtype, strict)
    if isinstance(dtype, pl.List | pl.Array):
        return _list(dtype, strict)
    if dtype in (pl.Boolean, pl.Binary, pl.Null):
        return Field(dtype.to_python(), lambda values: pl.Series(values, dtype=dtype))
    return Field(str, lambda values: pl.Series(values, dtype=pl.String).cast(dtype))


def record_type(fields: dict[str, Field], strict: bool, absent: object) -> Any:
    """A msgspec struct whose attribute `f0`, `f1`, ... is `absent` if its field is left out."""
    if odd := [name for name in fields if re.search(r'["\\\x00-\x1f]', name)]:
        raise DefinitionError(f"a name that JSON must escape cannot be read: rename {odd[0]!r}")
    return msgspec.defstruct(
        "Record",
        [(f"f{i}", field.annotation | None, absent) for i, field in enumerate(fields.values())],
        rename={f"f{i}": name for i, name in enumerate(fields)},
        forbid_unknown_fields=strict,
        gc=False,
    )


def _floats(values: list[Any], dtype: pl.DataType) -> pl.Series:
    # Not strict, so that the three strings are read too.
    return pl.Series(values, dtype=pl.Float64, strict=False).cast(dtype)


def _decimals(values: list[Decimal | None], dtype: pl.Decimal) -> pl.Series:
    for value in values:
        # Sizes first: 1e999999999 is a short message but a long number.
        if value is not None and not (value.is_finite() and abs(value.adjusted()) < 100):
            raise BadValueError(f"{value} does not fit {dtype}")
    text = pl.Series(
        [value if value is None else f"{value:f}" for value in values], dtype=pl.String
    )
    _refuse_digits(text, dtype.scale, dtype)
    return text.cast(dtype)


def _refuse_digits(text: pl.Series, digits: int, dtype: pl.DataType) -> None:
    _refuse(text, text.str.contains(rf"\.\d{{{digits}}}\d*[1-9]"), f"would be rounded by {dtype}")


def _refuse(values: pl.Series, bad: pl.Series, reason: str) -> None:
    if bad.any():
        raise BadValueError(f"{values.filter(bad)[0]!r:.80} {reason}")


def _times(text: pl.Series, dtype: pl.DataType) -> pl.Series:
    if isinstance(dtype, pl.Datetime):
        _refuse_digits(text, _FRACTION_DIGITS[dtype.time_unit], dtype)
        pattern = "%Y-%m-%dT%H:%M:%S%.f" + ("%#z" if dtype.time_zone else "")
        times = text.str.replace(" ", "T", literal=True).str.to_datetime(
            pattern, time_unit=dtype.time_unit, time_zone=dtype.time_zone, strict=False
        )
        if dtype.time_unit == "ns":  # Polars lets these wrap around
            _refuse(text, (text < "1678") | (text >= "2262"), f"is out of the range of {dtype}")
        form = f"an ISO 8601 time {'with' if dtype.time_zone else 'without'} a zone"
    elif dtype == pl.Date:
        times, form = text.str.to_date("%Y-%m-%d", strict=False), "an ISO 8601 date"
    else:
        times, form = text.str.to_time("%H:%M:%S%.f", strict=False), "an ISO 8601 time of day"
    # Polars would read 24-01-02 as a day of the year 24.
    short_year = text.str.contains(r"^\d{1,3}-")
    _refuse(text, text.is_not_null() & (times.is_null() | short_year), f"is not {form}")
    return times


def _encoded(dtype: pl.DataType, encoding: str) -> Field:
    if _ENCODING.fullmatch(encoding):
        if encoding in _NANOSECONDS and dtype.is_temporal():
            return Field(int, lambda values: _counts(values, encoding, dtype))
        if encoding == "bits" and dtype.is_integer():
            return Field(bytes, lambda values: pl.Series(list(map(_bits, values)), dtype=dtype))
        if encoding.startswith("base64:") and isinstance(dtype, pl.Decimal):
            scale = int(encoding.removeprefix("base64:"))
            return Field(
                Annotated[bytes, msgspec.Meta(min_length=1, max_length=32)],
                lambda values: _decimals([_unscaled(value, scale) for value in values], dtype),
            )
    raise DefinitionError(
        f"the encoding {encoding!r} does not suit {dtype}. Times take days, s, ms, us or ns; "
        "decimals take base64:SCALE; integers take bits"
    )


def _bits(value: bytes | None) -> int | None:
    return None if value is None else int.from_bytes(value, "little")


def _unscaled(value: bytes | None, scale: int) -> Decimal | None:
    return None if value is None else Decimal(f"{int.from_bytes(value, signed=True)}e-{scale}")


def _counts(values: list[int | None], unit: str, dtype: pl.DataType) -> pl.Series:
    """Counts of `unit` since 1970 or since midnight, or lengths of time."""
    stored = "days" if dtype == pl.Date else getattr(dtype, "time_unit", "ns")
    counts = pl.Series(values, dtype=pl.Int64)
    nanoseconds = pl.lit(counts).cast(pl.Int128) * _NANOSECONDS[unit]
    whole, rest = pl.select(
        whole=nanoseconds // _NANOSECONDS[stored], rest=nanoseconds % _NANOSECONDS[stored]
    )
    _refuse(counts, rest.cast(pl.Int64) != 0, f"would be rounded by {dtype}")
    return whole.cast(pl.Int64).cast(dtype)


def _struct(dtype: pl.Struct, strict: bool) -> Field:
    fields = {name: field_for(inner, None, strict) for name, inner in pl.Schema(dtype).items()}

    def read(values: list[Any]) -> pl.Series:
        columns = {
            name: field.read([getattr(value, f"f{index}", None) for value in values])
            for index, (name, field) in enumerate(fields.items())
        }
        return _null_where_absent(pl.DataFrame(columns).to_struct(), values)

    return Field(record_type(fields, strict, None), read)


def _list(dtype: pl.List | pl.Array, strict: bool) -> Field:
    inner = field_for(pl.Series(dtype=dtype.inner).dtype, None, strict)

    def read(values: list[Any]) -> pl.Series:
        items = inner.read([item for value in values for item in value or ()])
        sizes = pl.Series([len(value or ()) for value in values], dtype=pl.Int64)
        offsets = pl.concat([pl.Series([0]), sizes.cum_sum()]).to_arrow()
        lists = pl.Series(pa.LargeListArray.from_arrays(offsets, items.rechunk().to_arrow()))
        return _null_where_absent(lists, values).cast(dtype)

    return Field(list[inner.annotation | None], read)  # type: ignore[name-defined]


def _null_where_absent(series: pl.Series, values: list[Any]) -> pl.Series:
    present = pl.Series([value is not None for value in values], dtype=pl.Boolean)
    return pl.select(pl.when(present).then(series)).to_series()
