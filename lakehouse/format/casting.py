"""Brings values to a column's type, and refuses any that would change on the way."""

from typing import Any

import polars as pl
import pyarrow as pa

from lakehouse.errors import DataError
from lakehouse.format.types import is_text
from lakehouse.format.values import shown

CONVERSION_ERRORS = (
    *(TypeError, ValueError, ArithmeticError, RecursionError, pa.ArrowException),
    *(pl.exceptions.PolarsError, pl.exceptions.PanicException),
)
_ZONE_SUFFIX = r"\d:\d\d(:\d\d(\.\d+)?)? ?(Z|[+-]\d\d(:?\d\d)?)$"


def cast_exactly(values: pl.Series, dtype: pl.DataType, column: str) -> pl.Series:
    try:
        return _cast(values, dtype, column).alias(column)
    except CONVERSION_ERRORS as error:
        reason = str(error).partition("\n")[0]
        raise DataError(f"column {column!r}: {values.dtype} is no {dtype}: {reason}") from None


def as_type(dtype: Any) -> pl.DataType:
    assert isinstance(dtype, pl.DataType)
    return dtype


def regroup(items: pl.Series, lengths: pl.Series) -> pl.Series:
    """Lists of the given lengths, filled from `items` in order."""
    owner = pl.int_range(pl.len(), dtype=pl.UInt32).repeat_by("length").explode(empty_as_null=False)
    owners = lengths.to_frame("length").select(owner.alias("owner"))
    lists = owners.with_columns(item=items).group_by("owner", maintain_order=True).agg("item")
    filled = spread(lists["item"], lengths > 0)
    return filled.fill_null(pl.lit(items.clear().implode()).first())


def spread(values: pl.Series, present: pl.Series) -> pl.Series:
    """`values` where `present`, null elsewhere."""
    return values.gather((present.cum_sum().cast(pl.Int64) - 1).set(~present, None))


def _cast(values: pl.Series, dtype: pl.DataType, column: str) -> pl.Series:
    source = values.dtype
    if source == dtype:
        return values
    if values.null_count() == len(values):
        return pl.Series(dtype=dtype).clear(len(values))
    if isinstance(source, pl.BaseExtension):
        return _cast(values.ext.storage(), dtype, column)
    if isinstance(dtype, pl.BaseExtension):
        return _cast(values, as_type(dtype.ext_storage()), column).ext.to(dtype)
    if source.is_nested() or dtype.is_nested():
        return _cast_nested(values, dtype, column)
    if is_text(source):
        values = values.cast(source := pl.String())
    result, same = _convert(values, source, dtype)
    changed = values.is_not_null() & ~(result.is_not_null() & same.fill_null(False))
    if changed.any():
        first = shown(values.filter(changed).head(1))
        raise DataError(f"column {column!r}: {first} does not fit {dtype}")
    return result


def _convert(
    values: pl.Series, source: pl.DataType, dtype: pl.DataType
) -> tuple[pl.Series, pl.Series]:
    """The converted values, and where they still say the same."""
    if source == pl.String and dtype.is_temporal():
        return _parse_time(values, dtype)
    if _family(source) != _family(dtype) and not (
        {_family(source), _family(dtype)} <= {"number", "text"}
        or {source, dtype} == {pl.String(), pl.Binary()}
    ):
        zones = {_family(source), _family(dtype)} == {"naive", "zoned"}
        raise TypeError("naive and zoned times never convert" if zones else "the kinds differ")
    result = values.cast(dtype, strict=False)
    if source == pl.String and dtype.is_float():
        return result, result.is_finite() | ~values.str.contains(r"\d")
    if source == pl.String and isinstance(dtype, pl.Decimal):
        if not (same := result.cast(pl.String) == values).all():
            same = _without_trailing_zeros(result) == _without_trailing_zeros(values)
        return result, same
    if {source.is_float(), dtype.is_float()} == {True, False} and pl.Decimal in (source, dtype):
        # A float stands for its shortest decimal spelling.
        return result, result.cast(pl.String).cast(source, strict=False) == values
    if source.is_float() and dtype.is_float():
        return result, result.is_finite() == values.is_finite()
    return result, result.cast(source, strict=False) == values


def _without_trailing_zeros(numbers: pl.Series) -> pl.Series:
    return numbers.cast(pl.String).str.replace(r"(\.\d*[1-9])0+$|\.0*$", "$1").replace("-0", "0")


def _family(dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.Datetime | pl.Date):
        return "zoned" if getattr(dtype, "time_zone", None) else "naive"
    if dtype.is_numeric() or dtype == pl.Boolean:
        return "number"
    return "text" if is_text(dtype) else type(dtype).__name__


def _parse_time(values: pl.Series, dtype: pl.DataType) -> tuple[pl.Series, pl.Series]:
    """ISO 8601 only: other spellings are ambiguous."""
    if dtype == pl.Date:
        parsed = values.str.to_date("%Y-%m-%d", strict=False)
        return parsed, parsed.cast(pl.String) == values
    digits = values.str.extract(r"\.(\d*?)0*(?:\D|$)").str.len_bytes().fill_null(0)
    if dtype == pl.Time:
        return values.str.to_time("%H:%M:%S%.f", strict=False), digits <= 9
    if not isinstance(dtype, pl.Datetime):
        raise TypeError("the kinds differ")
    if (values.str.contains(_ZONE_SUFFIX) != (dtype.time_zone is not None)).any():
        raise TypeError("naive and zoned times never convert")
    text = values.str.replace(r"^(\d{4}-\d\d-\d\d)$", "$1 00:00").str.replace(" ", "T")
    text = text.str.replace(r"(T\d\d:\d\d)($|[^:])", "$1:00$2")
    pattern = "%Y-%m-%dT%H:%M:%S%.f" + ("%#z" if dtype.time_zone else "")
    parsed = text.str.to_datetime(pattern, time_unit=dtype.time_unit, strict=False).cast(dtype)
    fits = digits <= {"ms": 3, "us": 6, "ns": 9}[dtype.time_unit]
    if dtype.time_unit == "ns":  # Past their range, nanoseconds wrap around silently.
        coarse = text.str.to_datetime(pattern, time_unit="us", strict=False)
        fits &= parsed.to_physical() // 1000 == coarse.to_physical()
    return parsed, fits & values.str.contains(r"^\d{4}-")


def _cast_nested(values: pl.Series, dtype: pl.DataType, column: str) -> pl.Series:
    source = values.dtype
    if isinstance(source, pl.Struct) and isinstance(dtype, pl.Struct):
        given = values.drop_nulls().struct.unnest()
        if unknown := [name for name in given.columns if name not in dtype.to_schema()]:
            raise TypeError(f"the struct has no field {unknown[0]!r}")
        absent = pl.Series(dtype=pl.Null).clear(given.height)
        fields = [
            _cast(given.get_column(name, default=absent), as_type(field), f"{column}.{name}").alias(
                name
            )
            for name, field in dtype.to_schema().items()
        ]
        return spread(pl.DataFrame(fields).to_struct(), values.is_not_null())
    if not all(isinstance(each, pl.List | pl.Array | pl.Map) for each in (source, dtype)):
        raise TypeError("the kinds differ")
    lists = values.drop_nulls().cast(pl.List(item_type(source)))
    items = _cast(lists.explode(empty_as_null=False), item_type(dtype), column)
    return spread(regroup(items, lists.list.len()).cast(dtype), values.is_not_null())


def item_type(dtype: Any) -> pl.DataType:
    if isinstance(dtype, pl.Map):
        return pl.Struct({"key": dtype.key, "value": dtype.value})
    return as_type(dtype.inner)
