"""Aggregate functions, for groups and for window frames."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from lakehouse.errors import DefinitionError
from lakehouse.sql.functions.registry import Call, check_count
from lakehouse.sql.refusals import unsupported
from lakehouse.sql.values import decimals
from lakehouse.sql.values import types as t
from lakehouse.sql.values.arithmetic import number
from lakehouse.sql.values.casts import cast
from lakehouse.sql.values.comparisons import extreme
from lakehouse.sql.values.stage import Stage, Value, literal


@dataclass(frozen=True, eq=False)
class AggregateCall(Call):
    distinct: bool
    ignore_nulls: bool
    # The column that holds the FILTER clause's condition.
    only: pl.Expr | None

    def column(self, value: Value) -> pl.Expr:
        """The value for a function that skips nulls, so that null can stand for a filtered row."""
        kept = value.expr if self.only is None else pl.when(self.only).then(value.expr)
        column = pl.col(self.stage.store(Value(kept, value.dtype)))
        return column.unique(maintain_order=True) if self.distinct else column


@dataclass(frozen=True, eq=False)
class Aggregate:
    """Polars reductions, and `finish(stage, *reduced)`, which makes the result from them."""

    reductions: Sequence[pl.Expr]
    finish: Callable[..., Value]


Body = Callable[..., Aggregate]
_BODIES: dict[str, tuple[Body, int, int | None]] = {}
AGGREGATES = _BODIES.keys()
# The argument of count(*).
EVERY_ROW = literal(1, t.INT)


def aggregate(call: AggregateCall, values: Sequence[Value]) -> Aggregate:
    body, least, most = _BODIES[call.name]
    check_count(call.name, len(values), least, most)
    if call.ignore_nulls and body is not _first_or_last:
        raise unsupported(f"IGNORE NULLS with {call.name}")
    return body(call, *values)


def _register(names: str, least: int = 1, most: int | None = 1) -> Callable[[Body], Body]:
    def register(body: Body) -> Body:
        _BODIES.update(dict.fromkeys(names.split(), (body, least, most)))
        return body

    return register


def _plain(reduction: pl.Expr, dtype: pl.DataType) -> Aggregate:
    return Aggregate([reduction], lambda _, reduced: Value(reduced.cast(dtype), dtype))


def _unless_empty(column: pl.Expr, reduction: pl.Expr, dtype: pl.DataType) -> Aggregate:
    """Polars gives 0 or false for no values, where SQL gives null."""
    return Aggregate(
        [reduction, column.count()],
        lambda _, reduced, count: Value(pl.when(count > 0).then(reduced.cast(dtype)), dtype),
    )


@_register("count", most=None)
def _count(call: AggregateCall, first: Value, *others: Value) -> Aggregate:
    if not (others or call.distinct) and call.only is None and first is EVERY_ROW:
        return _plain(pl.len(), t.BIGINT)
    if others:
        exprs = [value.expr.alias(f"_{i}") for i, value in enumerate((first, *others))]
        whole = pl.all_horizontal(expr.is_not_null() for expr in exprs)
        first = Value(pl.when(whole).then(pl.struct(exprs)), pl.Struct({}))
    return _plain(call.column(first).count(), t.BIGINT)


@_register("count_if")
def _count_if(call: AggregateCall, value: Value) -> Aggregate:
    return _plain(call.column(call.coerce(value, t.BOOLEAN)).cast(t.BIGINT).sum(), t.BIGINT)


@_register("sum")
def _sum(call: AggregateCall, value: Value) -> Aggregate:
    value = number(call.stage, value, call.name)
    dtype = value.dtype
    if dtype.is_float() or dtype in (t.TINYINT, t.SMALLINT, t.INT):
        wide = t.DOUBLE if dtype.is_float() else t.BIGINT
        column = call.column(cast(call.stage, value, wide))
        return _unless_empty(column, column.sum(), wide)
    column, result = call.column(value), dtype
    if isinstance(dtype, pl.Decimal):
        result = pl.Decimal(min(dtype.precision + 10, t.MAX_PRECISION), dtype.scale)

    def finish(stage: Stage, total: pl.Expr, count: pl.Expr) -> Value:
        narrow = total.cast(result, strict=False)
        stage.fail(f"The sum overflows {t.type_name(result)}", narrow.is_null() & (count > 0))
        return Value(pl.when(count > 0).then(narrow), result)

    exact = column if dtype.is_decimal() else column.cast(pl.Int128)
    return Aggregate([exact.sum(), column.count()], finish)


@_register("avg mean")
def _average(call: AggregateCall, value: Value) -> Aggregate:
    value = number(call.stage, value, call.name)
    dtype = value.dtype
    if not isinstance(dtype, pl.Decimal):
        return _plain(call.column(value).cast(t.DOUBLE).mean(), t.DOUBLE)
    summed = _sum(call, value)
    result = pl.Decimal(*(min(n + 4, t.MAX_PRECISION) for n in (dtype.precision, dtype.scale)))

    def finish(stage: Stage, total: pl.Expr, count: pl.Expr) -> Value:
        divisor = decimals.operand(Value(count.cast(t.BIGINT), t.BIGINT))
        return decimals.rounded(stage, "/", summed.finish(stage, total, count), divisor, result)

    return Aggregate(summed.reductions, finish)


@_register("min max")
def _extreme(call: AggregateCall, value: Value) -> Aggregate:
    if value.dtype == pl.Map:
        raise unsupported(f"{call.name} of maps")
    return _plain(extreme(call.column(value), value.dtype, call.name == "max"), value.dtype)


@_register("min_by max_by", 2, 2)
def _extreme_by(call: AggregateCall, value: Value, by: Value) -> Aggregate:
    if call.distinct:
        raise unsupported(f"DISTINCT with {call.name}")
    column, order = call.column(value), call.column(by)
    best = column.sort_by(order, descending=call.name == "max_by", nulls_last=True).first()
    return _unless_empty(order, best, value.dtype)


@_register("first first_value any_value last last_value", 1, 2)
def _first_or_last(call: AggregateCall, value: Value, skip: Value | None = None) -> Aggregate:
    ignore_nulls = call.ignore_nulls or (
        skip is not None and call.constant(call.coerce(skip, t.BOOLEAN), "second argument")
    )
    column = pl.col(call.stage.store(value))
    column = column if call.only is None else column.filter(call.only)
    pick = column.last if call.name.startswith("last") else column.first
    return _plain(pick(ignore_nulls=ignore_nulls), value.dtype)


@_register("bool_and every bool_or some any")
def _logical(call: AggregateCall, value: Value) -> Aggregate:
    column = call.column(call.coerce(value, t.BOOLEAN)).cast(t.TINYINT)
    return _plain(column.min() if call.name in ("bool_and", "every") else column.max(), t.BOOLEAN)


@_register("stddev std stddev_samp stddev_pop variance var_samp var_pop")
def _spread(call: AggregateCall, value: Value) -> Aggregate:
    column = call.column(call.coerce(value, t.DOUBLE))
    spread = column.var if call.name.startswith("var") else column.std
    return _plain(spread(ddof=0 if call.name.endswith("pop") else 1), t.DOUBLE)


@_register("median")
def _median(call: AggregateCall, value: Value) -> Aggregate:
    return _percentile(call, value, literal(0.5, t.DOUBLE))


@_register("percentile", 2, 2)
def _percentile(call: AggregateCall, value: Value, fraction: Value) -> Aggregate:
    at = call.constant(call.coerce(fraction, t.DOUBLE), "fraction")
    if not 0 <= at <= 1:
        raise DefinitionError("The fraction of percentile must be from 0 to 1")
    return _plain(call.column(call.coerce(value, t.DOUBLE)).quantile(at, "linear"), t.DOUBLE)


@_register("collect_list array_agg collect_set")
def _collect(call: AggregateCall, value: Value) -> Aggregate:
    column = call.column(value).drop_nulls()
    kept = column.unique(maintain_order=True) if call.name == "collect_set" else column
    return _plain(kept.implode(), pl.List(value.dtype))


@_register("string_agg listagg", 1, 2)
def _join(call: AggregateCall, value: Value, separator: Value | None = None) -> Aggregate:
    between = (
        "" if separator is None else call.constant(call.coerce(separator, t.STRING), "separator")
    )
    column = call.column(call.coerce(value, t.STRING))
    return _unless_empty(column, column.str.join(between), t.STRING)
