"""Mathematical functions."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any
from uuid import uuid4

import numpy as np
import polars as pl

from lakehouse.errors import DefinitionError
from lakehouse.sql.functions.registry import Call, define, function
from lakehouse.sql.refusals import unsupported
from lakehouse.sql.values import types as t
from lakehouse.sql.values.arithmetic import calculate, negate, number, with_numpy
from lakehouse.sql.values.casts import cast, unify
from lakehouse.sql.values.comparisons import compare
from lakehouse.sql.values.stage import Value, literal

_OF_DOUBLES: dict[str, Callable[[pl.Expr], pl.Expr]] = {
    "sqrt": pl.Expr.sqrt,
    "cbrt": pl.Expr.cbrt,
    "exp": pl.Expr.exp,
    "sin": pl.Expr.sin,
    "cos": pl.Expr.cos,
    "tan": pl.Expr.tan,
    "asin": pl.Expr.arcsin,
    "acos": pl.Expr.arccos,
    "atan": pl.Expr.arctan,
    "sinh": pl.Expr.sinh,
    "cosh": pl.Expr.cosh,
    "tanh": pl.Expr.tanh,
    "degrees": pl.Expr.degrees,
    "radians": pl.Expr.radians,
    "sign signum": pl.Expr.sign,
    "ln": lambda x: _logarithm(np.log, x),
    "log10": lambda x: _logarithm(np.log10, x),
    "log2": lambda x: _logarithm(np.log2, x),
}
_OPERATORS = {
    "try_add": "+",
    "try_subtract": "-",
    "try_multiply": "*",
    "try_divide": "/",
    "try_mod": "%",
}

for _names, _body in _OF_DOUBLES.items():
    define(_names, [t.DOUBLE], t.DOUBLE, _body)
define("pi", [], t.DOUBLE, lambda: pl.lit(math.pi))
define("e", [], t.DOUBLE, lambda: pl.lit(math.e))
define("pow power", [t.DOUBLE] * 2, t.DOUBLE, lambda x, y: with_numpy(np.power, t.DOUBLE, x, y))
define("atan2", [t.DOUBLE] * 2, t.DOUBLE, pl.arctan2)
define("isnan", [t.DOUBLE], t.BOOLEAN, lambda x: x.is_nan().fill_null(False))
define("nanvl", [t.DOUBLE] * 2, t.DOUBLE, lambda x, y: pl.when(x.is_nan()).then(y).otherwise(x))


def _logarithm(log: Callable[..., Any], *inputs: pl.Expr) -> pl.Expr:
    positive = pl.all_horizontal(x > 0 for x in inputs)
    return pl.when(positive).then(with_numpy(log, t.DOUBLE, *inputs))


@function("log", t.DOUBLE, t.DOUBLE, optional=1)
def _log(call: Call, first: Value, second: Value | None = None) -> Value:
    if second is None:
        return Value(_logarithm(np.log, first.expr), t.DOUBLE)
    ratio = _logarithm(lambda base, x: np.log(x) / np.log(base), first.expr, second.expr)
    return Value(ratio, t.DOUBLE)


@function(" ".join(_OPERATORS), None, None)
def _try(call: Call, left: Value, right: Value) -> Value:
    return call.stage.attempt(lambda: calculate(call.stage, _OPERATORS[call.name], left, right))


@function("mod", None, None)
def _mod(call: Call, left: Value, right: Value) -> Value:
    return calculate(call.stage, "%", left, right)


@function("pmod", None, None)
def _pmod(call: Call, left: Value, right: Value) -> Value:
    stage = call.stage
    rest = calculate(stage, "%", left, right)
    negative = rest.expr < 0
    with stage.only_where(negative):
        raised = calculate(stage, "%", calculate(stage, "+", rest, right), right)
        raised = cast(stage, raised, rest.dtype)
    return Value(pl.when(negative).then(raised.expr).otherwise(rest.expr), rest.dtype)


@function("negative", None)
def _negative(call: Call, value: Value) -> Value:
    return negate(call.stage, value)


@function("positive", None)
def _positive(call: Call, value: Value) -> Value:
    return value if value.dtype == pl.Duration else number(call.stage, value, call.name)


@function("abs", None)
def _abs(call: Call, value: Value) -> Value:
    # Negation overflows on the same value.
    negated = negate(call.stage, _positive(call, value))
    return replace(negated, expr=negated.expr.abs())


@function("greatest least", None, None, more=True)
def _extreme(call: Call, *values: Value) -> Value:
    if len({value.dtype == t.STRING for value in values if value.dtype != t.NULL}) > 1:
        raise DefinitionError(f"{call.name} cannot mix strings with other types")
    best, *others = unify(call.stage, values, call.name)
    for other in others:
        better = compare(call.stage, ">" if call.name == "greatest" else "<", other, best).expr
        chosen = pl.when(better | best.expr.is_null()).then(other.expr).otherwise(best.expr)
        best = Value(call.stage.bind(chosen), best.dtype).folded()
    return best


@function("floor ceil ceiling", None)
def _floor_or_ceiling(call: Call, value: Value) -> Value:
    value = number(call.stage, value, call.name)
    dtype = value.dtype
    whole = value.expr.floor() if call.name == "floor" else value.expr.ceil()
    if isinstance(dtype, pl.Decimal):
        result = pl.Decimal(t.whole_digits(dtype) + (dtype.scale > 0), 0)
        return Value(whole.cast(result, strict=False), result)
    return cast(
        call.stage, Value(whole.fill_nan(0) if dtype.is_float() else whole, dtype), t.BIGINT
    )


@function("round bround", None, t.INT, optional=1)
def _round(call: Call, value: Value, scale: Value | None = None) -> Value:
    value = number(call.stage, value, call.name)
    digits = call.constant(scale or literal(0, t.INT), "scale")
    to_even = call.name == "bround"
    if abs(digits) > 22:
        raise unsupported(f"{call.name} to more than 22 digits")
    if value.dtype.is_float():
        doubles = value.expr.cast(t.DOUBLE)
        rounded = with_numpy(lambda x: _round_doubles(x, digits, to_even), t.DOUBLE, doubles)
        return Value(rounded.cast(value.dtype), value.dtype)
    exact = t.as_decimal(value.dtype)
    kept = max(min(digits, exact.scale), 0)
    unscaled = value.expr.to_physical().cast(pl.Int128)
    if digits < exact.scale:
        step = pl.lit(10 ** min(exact.scale - digits, t.MAX_PRECISION), pl.Int128)
        steps, rest = unscaled.abs() // step, unscaled.abs() % step
        tie_up = steps % 2 == 1 if to_even else pl.lit(True)
        up = (rest > step // 2) | ((rest == step // 2) & tie_up)
        zeros = pl.lit(10 ** max(-digits, 0), pl.Int128)
        unscaled = unscaled.sign() * (steps + up.cast(pl.Int128)) * zeros
    elif value.dtype.is_integer():
        return value
    precision = min(max(t.whole_digits(exact) + 1 + kept, 1 - digits), t.MAX_PRECISION)
    dtype = pl.Decimal(precision, kept)
    if precision == t.MAX_PRECISION:
        too_long = unscaled.abs() >= pl.lit(10**precision, pl.Int128)
        call.stage.fail(f"{call.name} overflows {t.type_name(dtype)}", too_long)
        unscaled = pl.when(~too_long).then(unscaled)
    result = Value(unscaled.reinterpret(dtype=dtype), dtype)
    return cast(call.stage, result, value.dtype) if value.dtype.is_integer() else result


def _round_doubles(numbers: Any, digits: int, to_even: bool) -> Any:
    """Round as the shortest digits of each number would: 1.005 is a tie, though stored lower."""
    power = 10.0 ** abs(digits)
    scale, unscale = (np.multiply, np.divide) if digits >= 0 else (np.divide, np.multiply)
    size = np.abs(numbers)
    steps = np.floor(scale(size, power))
    tie = unscale(steps + 0.5, power)
    up = (size > tie) | ((size == tie) & ((steps % 2 == 1) | (not to_even)))
    rounded = np.copysign(unscale(steps + up, power), numbers) + 0.0
    return np.where(steps < 2**52, rounded, numbers)


@function("rand random uuid")
def _random(call: Call) -> Value:
    def draw(rows: pl.Series) -> pl.Series:
        if call.name == "uuid":
            return pl.Series([str(uuid4()) for _ in range(len(rows))], dtype=t.STRING)
        return pl.Series(np.random.default_rng().random(len(rows)))

    if call.stage.inline:
        raise unsupported(f"{call.name} in this place")
    dtype = t.STRING if call.name == "uuid" else t.DOUBLE
    # A column, so that every use of the call sees one draw.
    return Value(pl.col(call.stage.add(pl.int_range(pl.len()).map_batches(draw, dtype))), dtype)
