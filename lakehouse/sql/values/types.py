"""Spark's types as Polars types, and the type in which two of them meet."""

from collections.abc import Iterable
from functools import reduce
from string import ascii_letters
from typing import Literal

import polars as pl
from polars.datatypes import DataTypeClass
from sqlglot import exp

from lakehouse.errors import DefinitionError
from lakehouse.sql.refusals import excerpt, unsupported

TimeUnit = Literal["ns", "us"]

NULL, BOOLEAN, STRING, BINARY = pl.Null(), pl.Boolean(), pl.String(), pl.Binary()
TINYINT, SMALLINT, INT, BIGINT = pl.Int8(), pl.Int16(), pl.Int32(), pl.Int64()
FLOAT, DOUBLE = pl.Float32(), pl.Float64()
DATE, TIME = pl.Date(), pl.Time()
TIMESTAMP, TIMESTAMP_NTZ = pl.Datetime("us", "UTC"), pl.Datetime("us")
DAY_TIME = pl.Duration("us")
# Polars has no interval of months.
YEAR_MONTH = pl.Struct({"interval_months": INT})
MAX_PRECISION = 38

_NAMES: dict[pl.DataType, str] = {
    NULL: "void",
    BOOLEAN: "boolean",
    STRING: "string",
    BINARY: "binary",
    TINYINT: "tinyint",
    SMALLINT: "smallint",
    INT: "int",
    BIGINT: "bigint",
    FLOAT: "float",
    DOUBLE: "double",
    DATE: "date",
    TIME: "time",
    TIMESTAMP: "timestamp",
    TIMESTAMP_NTZ: "timestamp_ntz",
    DAY_TIME: "interval day to second",
    YEAR_MONTH: "interval year to month",
}
# By sqlglot's name for each.
_PARSED: dict[str, pl.DataType] = {
    **{name.upper(): dtype for dtype, name in _NAMES.items()},
    **dict.fromkeys(("TEXT", "VARCHAR", "CHAR"), STRING),
    **dict.fromkeys(("TIMESTAMPTZ", "TIMESTAMPLTZ"), TIMESTAMP),
    "TIMESTAMPNTZ": TIMESTAMP_NTZ,
    "NULL": NULL,
}
_SIGNED: tuple[pl.DataType, ...] = (TINYINT, SMALLINT, INT, BIGINT)
_DIGITS = {8: 3, 16: 5, 32: 10, 64: 20, 128: MAX_PRECISION}


def parse_type(node: exp.Expr) -> pl.DataType:
    kind = node.this.name if isinstance(node, exp.DataType) else ""
    parts = node.expressions
    if isinstance(node.this, exp.Interval):
        units = {unit.name.upper() for unit in node.this.find_all(exp.Var)}
        return YEAR_MONTH if units & {"YEAR", "MONTH"} else DAY_TIME
    if kind == "DECIMAL" and len(parts) <= 2 and all(part.name.isdecimal() for part in parts):
        precision, scale = [*(int(part.name) for part in parts), 0][:2] if parts else (10, 0)
        if not 0 < precision <= MAX_PRECISION or scale > precision:
            raise DefinitionError(f"{excerpt(node)} needs scale <= precision <= {MAX_PRECISION}")
        return pl.Decimal(precision, scale)
    if kind == "ARRAY" and len(parts) == 1:
        return pl.List(parse_type(parts[0]))
    if kind == "MAP" and len(parts) == 2:
        return pl.Map(parse_type(parts[0]), parse_type(parts[1]))
    if kind == "STRUCT" and parts and all(part.args.get("kind") for part in parts):
        return struct_of([(part.name, parse_type(part.args["kind"])) for part in parts])
    if kind in _PARSED and (not parts or _PARSED[kind] == STRING):
        return _PARSED[kind]
    raise unsupported(f"The type {excerpt(node)}")


def struct_of(fields: list[tuple[str, pl.DataType]]) -> pl.Struct:
    if len({name.lower() for name, _ in fields}) < len(fields):
        raise unsupported("A struct with two fields of one name")
    return pl.Struct(dict(fields))


def type_name(dtype: pl.DataType) -> str:
    """The type as Spark writes it. Types that only Polars has keep their Polars name."""
    if dtype in _NAMES:
        return _NAMES[dtype]
    if isinstance(dtype, pl.Decimal):
        return f"decimal({dtype.precision},{dtype.scale})"
    if isinstance(dtype, pl.Struct):
        return f"struct<{','.join(f'{n}:{type_name(t)}' for n, t in fields_of(dtype).items())}>"
    if isinstance(dtype, pl.List | pl.Map):
        kind = "map" if isinstance(dtype, pl.Map) else "array"
        return f"{kind}<{','.join(map(type_name, parts_of(dtype)))}>"
    return str(dtype)


def fields_of(dtype: pl.Struct) -> dict[str, pl.DataType]:
    return {field.name: _instance(field.dtype) for field in dtype.fields}


def parts_of(dtype: pl.DataType) -> list[pl.DataType]:
    """An array's element type, a map's key and value types, or a struct's field types."""
    if isinstance(dtype, pl.List | pl.Array):
        return [_instance(dtype.inner)]
    if isinstance(dtype, pl.Map):
        return [_instance(dtype.key), _instance(dtype.value)]
    return list(fields_of(dtype).values()) if isinstance(dtype, pl.Struct) else []


def entry_type(dtype: pl.DataType) -> pl.Struct:
    """The type of a map's entries."""
    return pl.Struct(dict(zip(("key", "value"), parts_of(dtype), strict=True)))


def with_parts(dtype: pl.DataType, parts: list[pl.DataType]) -> pl.DataType:
    if isinstance(dtype, pl.Struct):
        return pl.Struct(dict(zip(fields_of(dtype), parts, strict=True)))
    return pl.Map(*parts) if isinstance(dtype, pl.Map) else pl.List(parts[0])


def same_shape(left: pl.DataType, right: pl.DataType) -> bool:
    """Whether both are arrays, both maps, or both structs of as many fields."""
    return (
        left.is_nested()
        and type(left) is type(right)
        and len(parts_of(left)) == len(parts_of(right))
        and (left == YEAR_MONTH) == (right == YEAR_MONTH)
    )


def computable(dtype: pl.DataType) -> pl.DataType:
    """The type that expressions see for a column whose type Spark lacks."""
    if isinstance(dtype, pl.Categorical | pl.Enum):
        return STRING
    if dtype.is_nested():
        return with_parts(dtype, [computable(part) for part in parts_of(dtype)])
    if dtype.is_integer() and dtype not in _SIGNED:
        wider = (signed for signed in _SIGNED if bounds(signed)[1] >= bounds(dtype)[1])
        return next(wider, as_decimal(dtype))
    return FLOAT if dtype == pl.Float16 else dtype


def bits(dtype: pl.DataType) -> int:
    return int(str(dtype).lstrip(ascii_letters))


def bounds(dtype: pl.DataType) -> tuple[int, int]:
    """The least and greatest value of an integer type."""
    if dtype.is_unsigned_integer():
        return 0, 2 ** bits(dtype) - 1
    return -(2 ** (bits(dtype) - 1)), 2 ** (bits(dtype) - 1) - 1


def as_decimal(dtype: pl.DataType) -> pl.Decimal:
    return dtype if isinstance(dtype, pl.Decimal) else pl.Decimal(_DIGITS[bits(dtype)], 0)


def whole_digits(dtype: pl.Decimal) -> int:
    return dtype.precision - dtype.scale


def is_instant(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Datetime) and dtype.time_zone is not None


def is_datetime(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Date | pl.Datetime)


def common_type(dtypes: Iterable[pl.DataType], construct: str) -> pl.DataType:
    def meet(left: pl.DataType, right: pl.DataType) -> pl.DataType:
        wider = _wider(computable(left), computable(right)) if left != right else left
        if wider is None:
            raise DefinitionError(
                f"{construct} cannot mix the types {type_name(left)} and {type_name(right)}"
            )
        return wider

    start: pl.DataType = NULL
    return reduce(meet, dtypes, start)


def _wider(left: pl.DataType, right: pl.DataType) -> pl.DataType | None:
    if left == right or NULL in (left, right):
        return right if left == NULL else left
    if same_shape(left, right):
        parts = [_wider(a, b) for a, b in zip(parts_of(left), parts_of(right), strict=True)]
        found = [part for part in parts if part is not None]
        return with_parts(left, found) if len(found) == len(parts) else None
    if STRING in (left, right):
        other = right if left == STRING else left
        if other.is_numeric():
            return BIGINT if other.is_integer() else DOUBLE
        return None if other.is_nested() else other
    if left.is_numeric() and right.is_numeric():
        return _wider_number(left, right)
    unit: TimeUnit = "ns" if "ns" in (getattr(t, "time_unit", "") for t in (left, right)) else "us"
    if is_datetime(left) and is_datetime(right):
        return pl.Datetime(unit, "UTC" if is_instant(left) or is_instant(right) else None)
    return pl.Duration(unit) if left == pl.Duration and right == pl.Duration else None


def _wider_number(left: pl.DataType, right: pl.DataType) -> pl.DataType:
    if left.is_float() or right.is_float():
        return DOUBLE
    if left.is_integer() and right.is_integer():
        return max(left, right, key=bits)
    a, b = as_decimal(left), as_decimal(right)
    whole = max(whole_digits(a), whole_digits(b))
    scale = min(max(a.scale, b.scale), MAX_PRECISION - whole)
    return pl.Decimal(whole + scale, scale)


def _instance(dtype: pl.DataType | DataTypeClass) -> pl.DataType:
    instance: pl.DataType = dtype if isinstance(dtype, pl.DataType) else dtype()
    return instance
