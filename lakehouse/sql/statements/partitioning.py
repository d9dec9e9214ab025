"""Partitioning in the syntax of Spark and of Kudu.

A clause can come before the columns' types are known, as with AS SELECT. So reading one gives
a function that makes the partition level from the finished schema.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Context, Decimal
from typing import Any

import polars as pl
from sqlglot import exp

from lakehouse.errors import DefinitionError
from lakehouse.format.partition_spec import Bucket, Range
from lakehouse.sql.expressions.scope import find_name
from lakehouse.sql.queries.environment import Environment
from lakehouse.sql.refusals import unsupported
from lakehouse.sql.statements.constants import stored_constant
from lakehouse.sql.syntax import Reader

_PERIODS = {"year": "1y", "month": "1mo", "day": "1d", "date": "1d", "hour": "1h"}


@dataclass(frozen=True)
class Shape:
    env: Environment
    schema: Mapping[str, pl.DataType]
    key: Sequence[str]

    def columns(self, names: Sequence[str]) -> list[str]:
        return [find_name(self.schema, name, "The table") for name in names]


Level = Callable[[Shape], str | Range | Bucket]


@dataclass(frozen=True)
class _Bound:
    node: exp.Expr
    # Whether the bound is the next value after the one written.
    successor: bool


@dataclass(frozen=True)
class WrittenRange:
    lower: _Bound | None
    upper: _Bound | None

    def bounds(self, shape: Shape, columns: Sequence[str]) -> tuple[Any, Any]:
        """The range as `[lower, upper)`."""
        lower, upper = (b and _value(shape, columns, b) for b in (self.lower, self.upper))
        return lower, upper


def identity(name: str) -> Level:
    return lambda shape: shape.columns([name])[0]


def bucket(names: Sequence[str], count: int) -> Level:
    """With no names, on the primary key."""
    return lambda shape: Bucket(shape.columns(names or shape.key), count)


def read_transform(reader: Reader, function: str) -> Level:
    """Spark's `bucket(4, id)` or `days(ts)`, after the function's name."""
    if function.lower() == "bucket":
        reader.expect("(")
        count = reader.integer()
        reader.expect(",")
        names = reader.several(reader.name)
        reader.expect(")")
        return bucket(names, count)
    if (every := _PERIODS.get(function.lower().removesuffix("s"))) is None:
        raise unsupported(f"The partition transform {function}")
    names = reader.bracketed(reader.name)
    return lambda shape: Range(shape.columns(names), every=every)


def read_kudu_level(reader: Reader) -> Level:
    """`HASH [(columns)] PARTITIONS n`, or `RANGE [(columns)] (PARTITION ..., ...)`."""
    kind = reader.expect("HASH", "RANGE")
    has_names = reader.sees("(") and not reader.sees("( PARTITION")
    names = reader.bracketed(reader.name) if has_names else []
    if kind == "HASH":
        reader.expect("PARTITIONS")
        return bucket(names, reader.integer())

    def partition() -> WrittenRange:
        reader.expect("PARTITION")
        return read_range(reader)

    ranges = reader.bracketed(partition)

    def level(shape: Shape) -> Range:
        columns = shape.columns(names or shape.key)
        return Range(columns, bounds=[written.bounds(shape, columns) for written in ranges])

    return level


def read_range(reader: Reader) -> WrittenRange:
    """`[a <[=]] VALUES [<[=] b]`, or `VALUE = a`."""
    if reader.accept("VALUE ="):
        node = reader.operand()
        return WrittenRange(_Bound(node, False), _Bound(node, True))
    lower = upper = None
    if not reader.sees("VALUES"):
        lower = _Bound(reader.operand(), reader.expect("<=", "<") == "<")
    reader.expect("VALUES")
    if comparison := reader.accept("<=", "<"):
        upper = _Bound(reader.operand(), comparison == "<=")
    return WrittenRange(lower, upper)


def _value(shape: Shape, columns: Sequence[str], bound: _Bound) -> Any:
    nodes = bound.node.expressions if isinstance(bound.node, exp.Tuple) else [bound.node]
    if len(nodes) != len(columns):
        raise DefinitionError(f"A range bound needs a value for each of {', '.join(columns)}")
    pairs = zip(nodes, columns, strict=True)
    values = [stored_constant(shape.env, node, shape.schema[name], name) for node, name in pairs]
    if None in values:
        raise DefinitionError("A range bound must not be null")
    if bound.successor:
        values[-1] = _successor(values[-1], shape.schema[columns[-1]])
    return tuple(values) if len(values) > 1 else values[0]


def _successor(value: Any, dtype: pl.DataType) -> Any:
    if dtype.is_integer():
        return value + 1
    if isinstance(dtype, pl.Decimal):
        return Context(prec=dtype.precision + 1).add(value, Decimal(1).scaleb(-dtype.scale))
    if isinstance(value, str | bytes):
        return value + "\0" if isinstance(value, str) else value + b"\0"
    if isinstance(value, date) and value.year < date.max.year:
        return value + (timedelta.resolution if isinstance(value, datetime) else timedelta(days=1))
    raise unsupported(f"A range bound after {value} other than `a <= VALUES < b`")
