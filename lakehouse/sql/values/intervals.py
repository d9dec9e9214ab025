"""Interval literals, and arithmetic on dates, timestamps and intervals."""

import re
from decimal import Decimal

import polars as pl

from lakehouse.errors import DefinitionError
from lakehouse.sql.refusals import shorten, unsupported
from lakehouse.sql.values import types as t
from lakehouse.sql.values.casts import MAX_DAYS, cast, unify
from lakehouse.sql.values.stage import Stage, Value
from lakehouse.sql.values.zones import instant, wall_clock

MONTHS = {"year": 12, "month": 1}
MICROS = {
    "week": 604_800_000_000,
    "day": 86_400_000_000,
    "hour": 3_600_000_000,
    "minute": 60_000_000,
    "second": 1_000_000,
    "millisecond": 1_000,
    "microsecond": 1,
}
_FIELDS = ("year", "month", "day", "hour", "minute", "second")
_AMOUNT = r"[+-]?[0-9]{1,18}(?:\.[0-9]{1,9})?"


def parse_interval(text: str, first: str = "", last: str = "") -> Value:
    """`'1 day 2 hours'`, `'3' DAY` or `'1 2:03' DAY TO MINUTE`."""
    written = shorten(f"INTERVAL '{text}' {first}{last and ' TO '}{last}".strip())
    text, first, last = text.strip().lower(), first.lower(), last.lower()
    if first in _FIELDS and last in _FIELDS:
        units = _FIELDS[_FIELDS.index(first) : _FIELDS.index(last) + 1]
        amounts = re.split(r"[ :-]", text.lstrip("+-"))
        sign = "-" if text.startswith("-") else ""
        pairs = zip(amounts, units, strict=False) if len(amounts) == len(units) else ()
        text, first = " ".join(f"{sign}{amount} {unit}" for amount, unit in pairs), ""
    words = f"{text.removeprefix('interval')} {first}".split()
    terms = list(zip(words[::2], (unit.removesuffix("s") for unit in words[1::2]), strict=False))
    if not terms or len(words) % 2 or not all(re.fullmatch(_AMOUNT, n) for n, _ in terms):
        raise DefinitionError(f"{written} is not a valid interval")
    for sizes, limit in ((MONTHS, 2**31), (MICROS, 2**63)):
        if all(unit in sizes and (unit == "second" or "." not in n) for n, unit in terms):
            total = int(sum(Decimal(n) * sizes[unit] for n, unit in terms))
            if abs(total) >= limit:
                raise DefinitionError(f"{written} is out of range")
            if sizes is MONTHS:
                return of_months(pl.lit(total, t.INT))
            in_days = all(unit in ("day", "week") for _, unit in terms)
            return Value(pl.lit(total, t.BIGINT).cast(t.DAY_TIME), t.DAY_TIME, in_days)
    raise unsupported(written)


def of_months(months: pl.Expr) -> Value:
    fields = pl.struct(months.alias(t.YEAR_MONTH.fields[0].name))
    return Value(pl.when(months.is_not_null()).then(fields), t.YEAR_MONTH)


def calculate(stage: Stage, symbol: str, left: Value, right: Value) -> Value:
    if (symbol == "+" and t.is_datetime(right.dtype)) or (symbol == "*" and _is_interval(right)):
        left, right = right, left
    if symbol in "+-" and left.dtype == t.STRING and _is_interval(right):
        raise unsupported(f"A string {symbol} an interval, without a CAST,")
    sign = -1 if symbol == "-" else 1
    if symbol in "+-" and t.is_datetime(left.dtype):
        if right.dtype == t.YEAR_MONTH:
            return add_months(stage, left, right.expr.struct[0].cast(t.BIGINT) * sign)
        if right.dtype == pl.Duration:
            micros = right.expr.dt.total_microseconds() * sign
            if left.dtype == t.DATE and right.whole_days:
                return add_days(stage, left, micros // MICROS["day"])
            return add_micros(stage, left, micros)
        if left.dtype == t.DATE and right.dtype in (t.TINYINT, t.SMALLINT, t.INT, t.NULL):
            return add_days(stage, left, right.expr.cast(t.BIGINT) * sign)
    if symbol == "-" and (t.is_datetime(left.dtype) or t.is_datetime(right.dtype)):
        left, right = unify(stage, (left, right), "The operator -")
        later, earlier = (local_time(stage, value) for value in (left, right))
        return Value((later - earlier).cast(t.DAY_TIME), t.DAY_TIME, left.dtype == t.DATE)
    if symbol in "+-" and _is_interval(left) and type(left.dtype) is type(right.dtype):
        total = _amount(left) + _amount(right) * sign
        return _interval(stage, total, left.dtype, left.whole_days and right.whole_days)
    if symbol == "*" and _is_interval(left) and right.dtype.is_integer():
        return _interval(stage, _amount(left) * right.expr.cast(pl.Int128), left.dtype, False)
    raise unsupported(f"{t.type_name(left.dtype)} {symbol} {t.type_name(right.dtype)}")


def local_time(stage: Stage, value: Value) -> pl.Expr:
    """A date or timestamp as the session's clock shows it."""
    if value.dtype == t.DATE:
        return value.expr.cast(t.TIMESTAMP_NTZ)
    return wall_clock(value.expr, stage.clock.zone) if t.is_instant(value.dtype) else value.expr


def from_local(stage: Stage, local: pl.Expr, dtype: pl.DataType) -> Value:
    moment = instant(local, stage.clock.zone) if t.is_instant(dtype) else local
    return Value(moment.cast(dtype), dtype)


def within_calendar(stage: Stage, start: Value, amount: pl.Expr, per_day: float) -> pl.Expr:
    """The amount to add, null and a fault where the sum would leave the calendar."""
    start_day = start.expr.cast(t.DATE).to_physical()
    fits = (start_day + amount.cast(t.DOUBLE) / per_day).abs() < MAX_DAYS
    stage.fail("The date or timestamp is out of range", ~fits)
    return pl.when(fits).then(amount)


def add_days(stage: Stage, date: Value, days: pl.Expr) -> Value:
    days = within_calendar(stage, date, days, 1).cast(t.INT, strict=False)
    return Value((date.expr.to_physical() + days).cast(t.DATE), t.DATE)


def add_months(stage: Stage, start: Value, months: pl.Expr) -> Value:
    offset = within_calendar(stage, start, months, 1 / 31).cast(t.STRING) + "mo"
    return from_local(stage, local_time(stage, start).dt.offset_by(offset), start.dtype)


def add_micros(stage: Stage, start: Value, micros: pl.Expr) -> Value:
    """Whole days move the wall clock, and the rest moves the instant."""
    start = cast(stage, start, t.TIMESTAMP) if start.dtype == t.DATE else start
    micros = within_calendar(stage, start, micros, MICROS["day"]).cast(t.BIGINT, strict=False)
    moved = start.expr
    if t.is_instant(start.dtype) and stage.clock.zone != "UTC":
        days = micros.truncdiv(MICROS["day"]) * MICROS["day"]
        later = from_local(stage, local_time(stage, start) + days.cast(t.DAY_TIME), start.dtype)
        moved, micros = pl.when(days == 0).then(moved).otherwise(later.expr), micros - days
    dtype = t.common_type((start.dtype, t.TIMESTAMP_NTZ), "The operator +")
    return Value(moved.cast(dtype) + micros.cast(t.DAY_TIME), dtype)


def _is_interval(value: Value) -> bool:
    return value.dtype in (pl.Duration, t.YEAR_MONTH)


def _amount(interval: Value) -> pl.Expr:
    if interval.dtype == t.YEAR_MONTH:
        return interval.expr.struct[0].cast(pl.Int128)
    return interval.expr.dt.total_microseconds().cast(pl.Int128)


def _interval(stage: Stage, amount: pl.Expr, like: pl.DataType, whole_days: bool) -> Value:
    narrow = amount.cast(t.INT if like == t.YEAR_MONTH else t.BIGINT, strict=False)
    stage.fail("The interval is out of range", narrow.is_null() & amount.is_not_null())
    if like == t.YEAR_MONTH:
        return of_months(narrow)
    return Value(narrow.cast(t.DAY_TIME), t.DAY_TIME, whole_days)
