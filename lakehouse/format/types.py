"""Column types: which are allowed where, and their JSON form."""

from typing import Any

import polars as pl

from lakehouse.errors import DefinitionError
from lakehouse.format.limits import MAX_NESTING

_PLAIN: dict[str, Any] = {
    kind.__name__.lower(): kind
    for kind in (
        *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Int128),
        *(pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64, pl.UInt128),
        *(pl.Float16, pl.Float32, pl.Float64),
        *(pl.Boolean, pl.String, pl.Binary, pl.Date, pl.Time, pl.Null, pl.Categorical),
    )
}


def encode_type(dtype: Any, depth: int = 0) -> Any:
    if depth > MAX_NESTING:
        raise DefinitionError(f"types nest at most {MAX_NESTING} levels deep")

    def inner(child: Any) -> Any:
        return encode_type(child() if isinstance(child, type) else child, depth + 1)

    match dtype:
        case pl.Decimal():
            return {"type": "decimal", "precision": dtype.precision or 38, "scale": dtype.scale}
        case pl.Datetime():
            return {"type": "datetime", "unit": dtype.time_unit, "zone": dtype.time_zone}
        case pl.Duration():
            return {"type": "duration", "unit": dtype.time_unit}
        case pl.Enum():
            return {"type": "enum", "values": dtype.categories.to_list()}
        case pl.Map():
            return {"type": "map", "key": inner(dtype.key), "value": inner(dtype.value)}
        case pl.List():
            return {"type": "list", "item": inner(dtype.inner)}
        case pl.Array():
            return {"type": "array", "item": inner(dtype.inner), "size": dtype.size}
        case pl.Struct() if dtype.fields and all(field.name for field in dtype.fields):
            return {"type": "struct", "fields": [[f.name, inner(f.dtype)] for f in dtype.fields]}
        case pl.BaseExtension():
            named = {"name": dtype.ext_name(), "metadata": dtype.ext_metadata()}
            return {"type": "extension", **named, "storage": inner(dtype.ext_storage())}
    name = type(dtype).__name__.lower()
    if name not in _PLAIN or not isinstance(dtype, pl.DataType):
        raise DefinitionError(f"{dtype} cannot be stored in Parquet")
    return name


def decode_type(body: Any) -> pl.DataType:
    if isinstance(body, str):
        plain: pl.DataType = _PLAIN[body]()
        return plain
    match body["type"]:
        case "decimal":
            return pl.Decimal(body["precision"], body["scale"])
        case "datetime":
            return pl.Datetime(body["unit"], body["zone"])
        case "duration":
            return pl.Duration(body["unit"])
        case "enum":
            return pl.Enum(body["values"])
        case "map":
            return pl.Map(decode_type(body["key"]), decode_type(body["value"]))
        case "list":
            return pl.List(decode_type(body["item"]))
        case "array":
            return pl.Array(decode_type(body["item"]), body["size"])
        case "struct":
            return pl.Struct({name: decode_type(field) for name, field in body["fields"]})
        case "extension":
            return pl.Extension(body["name"], decode_type(body["storage"]), body["metadata"])
    raise ValueError(f"unknown type {body['type']!r}")


def storable_type(dtype: Any) -> pl.DataType:
    """The type under which a column declared as `dtype` is stored."""
    try:
        if not isinstance(dtype, pl.DataType):
            if dtype in (pl.List, pl.Array, pl.Struct, pl.Enum, pl.Map):
                raise TypeError("it lacks its parameters")
            dtype = pl.Series(dtype=dtype).dtype
        return pl.Series(dtype=decode_type(encode_type(dtype))).dtype
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise DefinitionError(f"{dtype!r} is not a usable type: {error}") from None


def is_key_type(dtype: pl.DataType) -> bool:
    return (
        dtype.is_integer()
        or dtype.is_temporal()
        or isinstance(dtype, pl.String | pl.Binary | pl.Boolean | pl.Decimal)
    )


def is_text(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum)


def is_ordered(dtype: pl.DataType) -> bool:
    return is_key_type(dtype) or dtype.is_float() or is_text(dtype)


def widens(old: pl.DataType, new: pl.DataType) -> bool:
    """Whether `new` holds every value of `old`, in the same order."""
    if old.is_integer():
        low, high = _integer_range(old)
        if new.is_integer():
            return _integer_range(new)[0] <= low and high <= _integer_range(new)[1]
        if isinstance(new, pl.Decimal):
            return len(str(high)) <= new.precision - new.scale
        return new == pl.Float64 and high < 2**53
    if isinstance(old, pl.Decimal) and isinstance(new, pl.Decimal):
        return old.scale <= new.scale and old.precision - old.scale <= new.precision - new.scale
    if old.is_float() and new.is_float():
        return _bits(old) <= _bits(new)
    return old == new or old == pl.Null or (old == pl.Categorical and new == pl.String)


def _bits(dtype: pl.DataType) -> int:
    return int("".join(filter(str.isdigit, str(dtype))))


def _integer_range(dtype: pl.DataType) -> tuple[int, int]:
    size = 2 ** _bits(dtype)
    return (-size // 2, size // 2 - 1) if dtype.is_signed_integer() else (0, size - 1)
