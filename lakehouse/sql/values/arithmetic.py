"""The arithmetic operators. Overflow and division by zero are faults."""

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from lakehouse.errors import DefinitionError
from lakehouse.sql.values import decimals, intervals
from lakehouse.sql.values import types as t
from lakehouse.sql.values.casts import cast, unify
from lakehouse.sql.values.stage import Stage, Value, batched

_PLAIN = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_BITWISE: dict[str, Callable[..., Any]] = {
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "~": operator.invert,
}


def calculate(stage: Stage, symbol: str, left: Value, right: Value) -> Value:
    """`symbol` is `+`, `-`, `*`, `/`, `%` or `div`."""
    operands = (left, right)
    if any(value.dtype.is_temporal() or value.dtype == t.YEAR_MONTH for value in operands):
        return intervals.calculate(stage, symbol, left, right)
    dtype = t.common_type((left.dtype, right.dtype), f"The operator {symbol}")
    if dtype == t.NULL:
        dtype = t.BIGINT if symbol == "div" else t.DOUBLE
    if not dtype.is_numeric() or (symbol == "div" and dtype.is_float()):
        raise DefinitionError(f"The operator {symbol} cannot take {t.type_name(dtype)}")
    if dtype.is_decimal():
        left, right = (
            cast(stage, value, dtype) if value.dtype == t.NULL else decimals.operand(value)
            for value in operands
        )
    else:
        dtype = {"/": t.DOUBLE, "div": t.BIGINT}.get(symbol, dtype)
        left, right = (cast(stage, value, dtype) for value in operands)
    if symbol not in _PLAIN:
        stage.fail("Division by zero", right.expr == 0, left.expr.is_not_null())
    if dtype.is_decimal():
        result = decimals.calculate(stage, symbol, left, right)
        return cast(stage, result, t.BIGINT) if symbol == "div" else result
    if dtype.is_integer():
        return Value(_integers(stage, symbol, left, right), dtype)
    if symbol in _PLAIN:
        return Value(_PLAIN[symbol](left.expr, right.expr), dtype)
    # Polars divides by a constant through its reciprocal, which makes 3 / 10 inexact.
    function = np.divide if symbol == "/" else np.fmod
    return Value(with_numpy(function, dtype, left.expr, right.expr), dtype)


def with_numpy(function: Callable[..., Any], dtype: pl.DataType, *inputs: pl.Expr) -> pl.Expr:
    """A NumPy function of the inputs, null where any is null."""

    def compute(*columns: pl.Series) -> pl.Series:
        with np.errstate(all="ignore"):
            result = pl.Series(function(*(c.fill_null(1).to_numpy() for c in columns)), dtype=dtype)
        for column in columns:
            if column.has_nulls():
                result = result.set(column.is_null(), None)
        return result

    return batched(compute, dtype, *inputs)


def _integers(stage: Stage, symbol: str, left: Value, right: Value) -> pl.Expr:
    a, b, dtype = left.expr, right.expr, left.dtype
    least, most = t.bounds(dtype)
    overflow = f"The result of {symbol} overflows {t.type_name(dtype)}"
    if symbol == "%":
        # Polars' remainder takes the sign of the divisor, and Spark's that of the dividend.
        floored = a % b
        return pl.when((floored != 0) & ((a < 0) != (b < 0))).then(floored - b).otherwise(floored)
    if symbol == "div":
        stage.fail(overflow, b == -1, a == least)
        return a.truncdiv(b)
    result: pl.Expr = _PLAIN[symbol](a, b)
    if symbol == "*":
        wide = pl.Int128 if dtype == t.BIGINT else pl.Int64
        stage.fail(overflow, ~(a.cast(wide) * b.cast(wide)).is_between(least, most))
    else:
        # Polars wraps around, which moves the result to the wrong side of `a`.
        stage.fail(overflow, (result < a) != (b < 0 if symbol == "+" else b > 0))
    return result


def number(stage: Stage, value: Value, construct: str) -> Value:
    """The argument of a function that takes any number. Text counts as a double."""
    if value.dtype in (t.STRING, t.NULL):
        return cast(stage, value, t.DOUBLE)
    if not value.dtype.is_numeric():
        raise DefinitionError(f"{construct} needs a number, not {t.type_name(value.dtype)}")
    return value


def negate(stage: Stage, value: Value) -> Value:
    if value.dtype == t.YEAR_MONTH:
        return intervals.of_months(-value.expr.struct[0])
    if value.dtype != pl.Duration:
        value = number(stage, value, "Negation")
    if value.dtype.is_integer():
        least, _ = t.bounds(value.dtype)
        stage.fail(f"Negation overflows {t.type_name(value.dtype)}", value.expr == least)
    return replace(value, expr=-value.expr)


def bitwise(stage: Stage, symbol: str, *operands: Value) -> Value:
    """`&`, `|` or `^` of two integers, or `~` of one."""
    values = unify(stage, operands, f"The operator {symbol}")
    dtype = t.INT if values[0].dtype == t.NULL else values[0].dtype
    if not dtype.is_integer():
        raise DefinitionError(f"The operator {symbol} cannot take {t.type_name(dtype)}")
    apply: Callable[..., pl.Expr] = _BITWISE[symbol]
    return Value(apply(*(cast(stage, value, dtype).expr for value in values)), dtype)
