"""Comparisons and IN lists. Polars orders NaN and treats null as Spark does."""

from collections.abc import Callable, Sequence

import polars as pl

from lakehouse.sql.refusals import unsupported
from lakehouse.sql.values import types as t
from lakehouse.sql.values.casts import cast
from lakehouse.sql.values.stage import Stage, Value, literal

_OPERATORS: dict[str, Callable[[pl.Expr, pl.Expr], pl.Expr]] = {
    "=": pl.Expr.eq,
    "<>": pl.Expr.ne,
    "<=>": pl.Expr.eq_missing,
    "<": pl.Expr.lt,
    "<=": pl.Expr.le,
    ">": pl.Expr.gt,
    ">=": pl.Expr.ge,
}


def compare(stage: Stage, symbol: str, left: Value, right: Value) -> Value:
    if left.is_constant and not right.is_constant:
        right, left = comparable(stage, right, left, symbol)
    else:
        left, right = comparable(stage, left, right, symbol)
    if left.dtype.is_nested() and symbol not in ("=", "<>", "<=>"):
        raise unsupported(f"The operator {symbol} on {t.type_name(left.dtype)}")
    return Value(_OPERATORS[symbol](left.expr, right.expr), t.BOOLEAN)


def comparable(stage: Stage, subject: Value, other: Value, symbol: str) -> tuple[Value, Value]:
    dtype = comparison_type([subject.dtype, other.dtype], symbol)
    other = cast(stage, other, dtype)
    if dtype != subject.dtype and other.is_constant:
        narrow = _narrowed(pl.select(other.expr).to_series(), subject.dtype)
        if narrow is not None:
            return subject, literal(narrow.item(), subject.dtype)
    return cast(stage, subject, dtype), other


def comparison_type(dtypes: Sequence[pl.DataType], symbol: str) -> pl.DataType:
    dtype = t.common_type(dtypes, f"The operator {symbol}")
    if isinstance(dtype, pl.Map):
        raise unsupported(f"The operator {symbol} on maps")
    return t.BOOLEAN if dtype == t.NULL else dtype


def is_among(stage: Stage, subject: Value, constants: pl.Series) -> Value:
    """`subject IN constants`, which have the comparison type."""
    if (narrow := _narrowed(constants, subject.dtype)) is not None:
        constants = narrow
    found = cast(stage, subject, constants.dtype).expr.is_in(
        pl.lit(constants.drop_nulls()).implode()
    )
    return Value(found | pl.lit(None, t.BOOLEAN) if constants.has_nulls() else found, t.BOOLEAN)


def _narrowed(constants: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    """The constants in a column's own type if that is exact. A scan cannot prune through a cast."""
    kinds = (dtype, constants.dtype)
    exact = all(kind.is_integer() or kind.is_decimal() for kind in kinds)
    timed = all(kind == pl.Datetime for kind in kinds) and len(set(map(t.is_instant, kinds))) == 1
    if not (exact or timed):
        return None
    narrow = constants.cast(dtype, strict=False)
    return narrow if narrow.cast(constants.dtype, strict=False).equals(constants) else None


def extreme(expr: pl.Expr, dtype: pl.DataType, greatest: bool) -> pl.Expr:
    """The aggregate maximum or minimum. NaN is the greatest float."""
    if dtype.is_nested():
        return expr.drop_nulls().sort(descending=greatest).first()
    if not greatest:
        return expr.min()
    return expr.nan_max() if dtype.is_float() else expr.max()
