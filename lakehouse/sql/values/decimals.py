"""Decimal arithmetic with Spark's result types and its rounding of ties away from zero."""

from typing import Any, TypeVar

import polars as pl

from lakehouse.sql.values import types as t
from lakehouse.sql.values.stage import Stage, Value, batched

Whole = TypeVar("Whole", int, pl.Expr)

_MIN_SCALE = 6
_INT128_LIMIT = 2**126


def operand(value: Value) -> Value:
    """An integer as a decimal. A literal takes only the digits that it has."""
    dtype = t.as_decimal(value.dtype)
    if value.dtype.is_integer() and value.expr.meta.is_literal():
        dtype = pl.Decimal(len(str(abs(value.constant("") or 0))), 0)
    return value if dtype == value.dtype else Value(value.expr.cast(dtype, strict=False), dtype)


def bounded(precision: int, scale: int) -> pl.Decimal:
    """Past 38 digits the scale gives way, down to six."""
    if precision > t.MAX_PRECISION:
        scale = max(t.MAX_PRECISION - (precision - scale), min(scale, _MIN_SCALE))
    return pl.Decimal(min(precision, t.MAX_PRECISION), scale)


def calculate(stage: Stage, symbol: str, left: Value, right: Value) -> Value:
    """`+`, `-`, `*`, `/`, `%` or `div` (at scale 0) of two decimals. Null for a zero divisor."""
    a, b = t.as_decimal(left.dtype), t.as_decimal(right.dtype)
    scale = max(a.scale, b.scale)
    if symbol in "+-":
        precision = max(t.whole_digits(a), t.whole_digits(b)) + scale + 1
    elif symbol == "*":
        precision, scale = a.precision + b.precision + 1, a.scale + b.scale
    elif symbol == "/":
        scale = max(_MIN_SCALE, a.scale + b.precision + 1)
        precision = t.whole_digits(a) + b.scale + scale
    elif symbol == "%":
        precision = min(t.whole_digits(a), t.whole_digits(b)) + scale
    else:
        precision, scale = t.MAX_PRECISION, 0
    dtype = bounded(precision, scale)
    if symbol in "+-*" and precision <= t.MAX_PRECISION:
        x, y = left.expr.to_physical(), right.expr.to_physical()
        exact = _unscaled(symbol, x, y, a.scale, b.scale, dtype.scale)
        return Value(exact.reinterpret(dtype=dtype), dtype)
    return rounded(stage, symbol, left, right, dtype)


def rounded(stage: Stage, symbol: str, left: Value, right: Value, dtype: pl.Decimal) -> Value:
    """The operation at a given result type, which it may overflow."""
    scales = t.as_decimal(left.dtype).scale, t.as_decimal(right.dtype).scale, dtype.scale
    limit = 10**dtype.precision

    def compute(xs: pl.Series, ys: pl.Series) -> pl.Series:
        largest_x, largest_y = (s.abs().top_k(1).sum() + 1 for s in (xs, ys))
        if _magnitude(symbol, int(largest_x), int(largest_y), *scales) < _INT128_LIMIT:
            exact = _unscaled(symbol, pl.lit(xs), pl.lit(ys), *scales)
            return pl.select(pl.when(exact.abs() < _wide(limit)).then(exact)).to_series()
        # The steps overflow 128 bits, so this batch takes Python's integers.
        results = (
            None
            if x is None or y is None or (y == 0 and symbol not in "+-*")
            else _unscaled(symbol, x, y, *scales)
            for x, y in zip(xs, ys, strict=True)
        )
        fitting = [None if result is None or abs(result) >= limit else result for result in results]
        return pl.Series(fitting, dtype=pl.Int128)

    result = stage.bind(
        batched(compute, pl.Int128(), left.expr.to_physical(), right.expr.to_physical())
    )
    defined = right.expr.is_not_null() if symbol in "+-*" else right.expr != 0
    stage.fail(
        f"The result of {symbol} overflows {t.type_name(dtype)}",
        result.is_null() & left.expr.is_not_null() & defined,
    )
    return Value(result.reinterpret(dtype=dtype), dtype)


def _magnitude(symbol: str, x: int, y: int, x_scale: int, y_scale: int, scale: int) -> int:
    """A bound on every intermediate value of `_unscaled`."""
    if symbol == "*":
        return int(2 * (x * y + 10 ** (x_scale + y_scale - scale)))
    if symbol == "/":
        shift = scale + y_scale - x_scale
        return int(2 * (x * 10 ** max(shift, 0) + y * 10 ** max(-shift, 0)))
    common = max(x_scale, y_scale)
    return int(2 * (x * 10 ** (common - x_scale) + y * 10 ** (common - y_scale) + 10**common))


def _unscaled(symbol: str, x: Whole, y: Whole, x_scale: int, y_scale: int, scale: int) -> Whole:
    """The operation on unscaled values, which are Int128 expressions or Python integers."""

    def shifted(number: Whole, digits: int) -> Whole:
        if digits == 0:
            return number
        power: Any = 10 ** abs(digits) if isinstance(number, int) else _wide(10 ** abs(digits))
        return number * power if digits > 0 else _nearest(number, power)

    if symbol == "*":
        return shifted(x * y, scale - x_scale - y_scale)
    if symbol == "/":
        shift = scale + y_scale - x_scale
        return _nearest(shifted(x, max(shift, 0)), shifted(y, max(-shift, 0)))
    common = max(x_scale, y_scale)
    x, y = shifted(x, common - x_scale), shifted(y, common - y_scale)
    if symbol == "div":
        return _sign(x) * _sign(y) * (abs(x) // abs(y))
    if symbol == "%":
        return shifted(_sign(x) * (abs(x) % abs(y)), scale - common)
    return shifted(x + y if symbol == "+" else x - y, scale - common)


def _nearest(x: Whole, y: Whole) -> Whole:
    return _sign(x) * _sign(y) * ((2 * abs(x) + abs(y)) // (2 * abs(y)))


def _sign(x: Whole) -> Whole:
    return (x > 0) - (x < 0) if isinstance(x, int) else x.sign()


def _wide(number: int) -> pl.Expr:
    return pl.lit(number, pl.Int128)
