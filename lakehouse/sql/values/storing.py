"""A value on its way into a column. As in any write, one that would change is refused."""

import polars as pl

from lakehouse.errors import DefinitionError
from lakehouse.sql.values import text
from lakehouse.sql.values import types as t
from lakehouse.sql.values.casts import cast, convert, is_implicit, name_in_message
from lakehouse.sql.values.stage import Stage, Value
from lakehouse.sql.values.zones import wall_clock

_TIME_ZONE = r":[0-9.]+ *[A-Za-z+-]"


def assign(
    stage: Stage, value: Value, target: pl.DataType, column: str, may_round: bool = False
) -> Value:
    """The value as the column stores it. The table checks types that only Polars has."""
    if value.dtype == target:
        return value
    wanted = target if target.is_numeric() else t.computable(target)
    value = cast(stage, value, t.computable(value.dtype))
    if not is_implicit(value.dtype, wanted):
        raise DefinitionError(
            f"Column {column!r} is {t.type_name(target)} and cannot take "
            f"{t.type_name(value.dtype)} without a CAST"
        )
    stored = cast(stage, value, wanted, f" for column {column!r}")
    if not may_round and (changed := _changed(value, stored, stage.clock.zone)) is not None:
        shown, culprit = name_in_message(value)
        # CAST cannot name a unit of time.
        in_millis = wanted == pl.Datetime and getattr(wanted, "time_unit", "") == "ms"
        remedy = "date_trunc('millisecond', ...)" if in_millis else "an explicit CAST"
        stage.fail(
            f"Cannot store {shown} unchanged in column {column!r}, which is "
            f"{t.type_name(target)}: to accept the loss, use {remedy}",
            changed,
            culprit=culprit,
        )
    return stored


def _changed(before: Value, after: Value, zone: str) -> pl.Expr | None:
    """Where the cast lost something. None if between these types it never does."""
    source, target = before.dtype, after.dtype
    if source in (target, t.NULL):
        return None
    if source.is_nested():
        return _part_changed(before, target, zone)
    if source == t.STRING:
        return _text_changed(before.expr, after)
    if source.is_float() and target.is_float():
        return after.expr.is_infinite() & before.expr.is_finite()
    if isinstance(source, pl.Datetime) and t.is_datetime(target):
        old, new = (
            wall_clock(value.expr, zone) if t.is_instant(value.dtype) else value.expr
            for value in (before, after)
        )
        return new.cast(pl.Datetime(source.time_unit), strict=False) != old
    if source == t.BINARY or (source == pl.Duration == target) or _may_lose_digits(source, target):
        return convert(after.expr, target, source, zone).ne_missing(before.expr)
    return None


def _may_lose_digits(source: pl.DataType, target: pl.DataType) -> bool:
    if not target.is_numeric():
        return False
    if isinstance(source, pl.Decimal):
        # A literal such as 0.1 is a decimal, and in a float column it means the nearest float.
        return not target.is_float() and source.scale > t.as_decimal(target).scale
    return source.is_float() or (target.is_float() and t.bits(source) > t.bits(target) // 2)


def _text_changed(written: pl.Expr, after: Value) -> pl.Expr | None:
    dtype = after.dtype
    if dtype.is_float():
        return after.expr.is_infinite() & written.str.contains("[0-9]")
    if dtype.is_decimal():
        return _significant_digits(written) != _significant_digits(after.expr.cast(t.STRING))
    if dtype == t.DATE:
        with_time = convert(written, t.STRING, t.TIMESTAMP_NTZ, "UTC")
        return with_time.ne_missing(after.expr.cast(t.TIMESTAMP_NTZ))
    if isinstance(dtype, pl.Datetime):
        digits = 3 if dtype.time_unit == "ms" else text.FRACTION_DIGITS
        finer = rf"\.[0-9]{{{digits},}}[1-9]"
        return written.str.contains(finer if dtype.time_zone else f"{finer}|{_TIME_ZONE}")
    return None


def _significant_digits(number: pl.Expr) -> pl.Expr:
    return number.str.replace_all("[eE].*|[^0-9]", "").str.strip_chars("0")


def _part_changed(whole: Value, target: pl.DataType, zone: str) -> pl.Expr | None:
    def changed(part: pl.Expr, old: pl.DataType, new: pl.DataType) -> pl.Expr | None:
        return _changed(Value(part, old), Value(convert(part, old, new, zone), new), zone)

    parts = list(zip(t.parts_of(whole.dtype), t.parts_of(target), strict=True))
    if target == pl.Struct:
        fields = (changed(whole.expr.struct[index], *types) for index, types in enumerate(parts))
        tests = [test for test in fields if test is not None]
        return pl.any_horizontal(tests) if tests else None
    items, types = whole.expr, parts[0]
    if target == pl.Map:
        items, types = items.map.entries(), (t.entry_type(whole.dtype), t.entry_type(target))
    test = changed(pl.element(), *types)
    return None if test is None else items.list.eval(test).list.any()
