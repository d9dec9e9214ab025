"""Date and time functions, in the session's time zone."""

import re
from collections.abc import Callable

import polars as pl

from lakehouse.sql.functions.registry import Call, define, function
from lakehouse.sql.refusals import shorten, unsupported
from lakehouse.sql.values import intervals
from lakehouse.sql.values import types as t
from lakehouse.sql.values.arithmetic import calculate
from lakehouse.sql.values.casts import cast
from lakehouse.sql.values.intervals import from_local, local_time
from lakehouse.sql.values.stage import Value, literal
from lakehouse.sql.values.text import date_of
from lakehouse.sql.values.zones import instant, wall_clock, zone_named

# Each field under its function names, then its other names in EXTRACT.
_FIELDS: list[tuple[str, str, Callable[[pl.Expr], pl.Expr]]] = [
    ("year", "y years yr yrs", lambda x: x.dt.year()),
    ("", "yearofweek", lambda x: x.dt.iso_year()),
    ("quarter", "qtr", lambda x: x.dt.quarter()),
    ("month", "mon mons months", lambda x: x.dt.month()),
    ("weekofyear", "week w weeks", lambda x: x.dt.week()),
    ("day dayofmonth", "d days", lambda x: x.dt.day()),
    ("dayofweek", "dow", lambda x: x.dt.weekday() % 7 + 1),
    ("", "dayofweek_iso dow_iso", lambda x: x.dt.weekday()),
    ("weekday", "", lambda x: x.dt.weekday() - 1),
    ("dayofyear", "doy", lambda x: x.dt.ordinal_day()),
    ("hour", "h hours hr hrs", lambda x: x.dt.hour()),
    ("minute", "m min mins minutes", lambda x: x.dt.minute()),
    ("second", "", lambda x: x.dt.second()),
]
_FIELD = {name: read for names, more, read in _FIELDS for name in f"{names} {more}".split()}
_DATE_UNITS = {
    **dict.fromkeys(("year", "yyyy", "yy"), "1y"),
    **dict.fromkeys(("month", "mon", "mm"), "1mo"),
    "quarter": "1q",
    "week": "1w",
}
_TIME_UNITS = {
    "day": "1d",
    "dd": "1d",
    "hour": "1h",
    "minute": "1m",
    "second": "1s",
    "millisecond": "1ms",
    "microsecond": "1us",
}
# Java's pattern letters: what Polars calls each, and the text that Java accepts for it.
_LETTERS = {
    "yyyy": ("%Y", r"\d{4}"),
    "yy": ("%y", None),
    "MMMM": ("%B", "[A-Za-z]+"),
    "MMM": ("%b", "[A-Za-z]{3}"),
    "MM": ("%m", r"\d\d"),
    "M": ("%-m", r"\d\d?"),
    "dd": ("%d", r"\d\d"),
    "d": ("%-d", r"\d\d?"),
    "DDD": ("%j", None),
    "HH": ("%H", r"\d\d"),
    "H": ("%-H", r"\d\d?"),
    "hh": ("%I", r"\d\d"),
    "h": ("%-I", r"\d\d?"),
    "mm": ("%M", r"\d\d"),
    "ss": ("%S", r"[0-5]\d"),
    "SSS": ("%3f", r"\d{3}"),
    "SSSSSS": ("%6f", r"\d{6}"),
    "a": ("%p", "[AaPp][Mm]"),
    "EEEE": ("%A", None),
    "EEE": ("%a", None),
    "E": ("%a", None),
}
_PATTERN_PIECE = re.compile(r"(?s)'[^']*'|([A-Za-z])\1*|.")
_DEFAULT_PATTERN = literal("yyyy-MM-dd HH:mm:ss", t.STRING)

define("datediff date_diff", [t.DATE] * 2, t.INT, lambda a, b: a.to_physical() - b.to_physical())
define("last_day", [t.DATE], t.DATE, lambda day: day.dt.month_end())
define("unix_date", [t.DATE], t.INT, lambda day: day.to_physical())
define("unix_seconds", [t.TIMESTAMP], t.BIGINT, lambda x: x.dt.epoch("us") // 1_000_000)
define("unix_millis", [t.TIMESTAMP], t.BIGINT, lambda x: x.dt.epoch("us") // 1_000)
define("unix_micros", [t.TIMESTAMP], t.BIGINT, lambda x: x.dt.epoch("us"))


def _local(call: Call, value: Value) -> pl.Expr:
    moment = value if t.is_datetime(value.dtype) else call.coerce(value, t.TIMESTAMP)
    return local_time(call.stage, moment)


@function("now current_timestamp")
def _now(call: Call) -> Value:
    return literal(call.stage.clock.now, t.TIMESTAMP)


@function("current_date curdate")
def _today(call: Call) -> Value:
    return cast(call.stage, _now(call), t.DATE)


@function("current_timezone")
def _zone(call: Call) -> Value:
    return literal(call.stage.clock.zone, t.STRING)


@function(" ".join(names for names, _, _ in _FIELDS), None)
def _field(call: Call, value: Value) -> Value:
    if value.dtype == t.STRING and call.name not in ("hour", "minute", "second"):
        value = call.coerce(value, t.DATE)
    return Value(_FIELD[call.name](_local(call, value)).cast(t.INT), t.INT)


@function("date_part datepart", t.STRING, None)
def _extract(call: Call, field: Value, value: Value) -> Value:
    name, local = call.constant(field, "field").lower(), _local(call, value)
    if name in ("second", "s", "sec", "seconds", "secs"):
        micros = local.dt.second().cast(pl.Int128) * 1_000_000 + local.dt.microsecond()
        return Value(micros.reinterpret(dtype=pl.Decimal(8, 6)), pl.Decimal(8, 6))
    if name not in _FIELD:
        raise unsupported(f"The date field {shorten(name)!r}")
    return Value(_FIELD[name](local).cast(t.INT), t.INT)


@function("date_add dateadd date_sub", t.DATE, t.INT)
def _add_days(call: Call, day: Value, days: Value) -> Value:
    return calculate(call.stage, "-" if call.name == "date_sub" else "+", day, days)


@function("add_months", t.DATE, t.INT)
def _add_months(call: Call, day: Value, months: Value) -> Value:
    return intervals.add_months(call.stage, day, months.expr)


@function("make_date", t.INT, t.INT, t.INT)
def _make_date(call: Call, *parts: Value) -> Value:
    day = date_of(*(part.expr for part in parts))
    given = (part.expr.is_not_null() for part in parts)
    call.stage.fail("make_date was given a day that does not exist", day.is_null(), *given)
    return Value(day, t.DATE)


@function("trunc", t.DATE, t.STRING)
def _trunc(call: Call, day: Value, unit: Value) -> Value:
    every = _DATE_UNITS.get(call.constant(unit, "unit").lower())
    return Value(day.expr.dt.truncate(every), t.DATE) if every else literal(None, t.DATE)


@function("date_trunc", t.STRING, t.TIMESTAMP)
def _date_trunc(call: Call, unit: Value, moment: Value) -> Value:
    every = (_DATE_UNITS | _TIME_UNITS).get(call.constant(unit, "unit").lower())
    if every is None:
        return literal(None, t.TIMESTAMP)
    local = _local(call, moment)
    if every in ("1d", *_DATE_UNITS.values()):
        return from_local(call.stage, local.dt.truncate(every), t.TIMESTAMP)
    # Within a day the offset is kept, also in the hour that the clock repeats.
    return Value(moment.expr - (local - local.dt.truncate(every)), t.TIMESTAMP)


@function("from_utc_timestamp to_utc_timestamp", t.TIMESTAMP, t.STRING)
def _shift_zone(call: Call, moment: Value, name: Value) -> Value:
    zones = ["UTC", zone_named(call.constant(name, "time zone"))]
    shown, meant = zones if call.name == "to_utc_timestamp" else reversed(zones)
    return Value(instant(wall_clock(moment.expr, shown), meant), t.TIMESTAMP)


@function("timestamp_seconds", None)
def _from_seconds(call: Call, seconds: Value) -> Value:
    if not seconds.dtype.is_numeric():
        seconds = call.coerce(seconds, t.DOUBLE)
    return cast(call.stage, seconds, t.TIMESTAMP)


@function("timestamp_millis timestamp_micros", t.BIGINT)
def _from_fractions(call: Call, count: Value) -> Value:
    seconds = pl.Decimal(20, 3 if call.name == "timestamp_millis" else 6)
    exact = count.expr.cast(pl.Int128).reinterpret(dtype=seconds)
    return cast(call.stage, Value(exact, seconds), t.TIMESTAMP)


def _translate(call: Call, pattern: Value, parsing: bool) -> tuple[str, str]:
    """Java's pattern as a Polars format, and as a regular expression for the text it accepts."""
    layout = accepted = ""
    for match in _PATTERN_PIECE.finditer(call.constant(pattern, "pattern")):
        piece = match[0]
        if match[1] or piece in "[]{}#'":
            code, shape = _LETTERS.get(piece, (None, None))
            if code is None or (parsing and shape is None):
                raise unsupported(f"{shorten(piece)!r} in the pattern of {call.name}")
        else:
            text = piece.strip("'") or "'"
            code, shape = text.replace("%", "%%"), pl.escape_regex(text)
        layout, accepted = layout + code, accepted + (shape or "")
    return layout, f"^{accepted}$"


@function("date_format", t.TIMESTAMP, t.STRING)
def _format(call: Call, moment: Value, pattern: Value) -> Value:
    layout, _ = _translate(call, pattern, parsing=False)
    return Value(_local(call, moment).dt.to_string(layout), t.STRING)


@function("from_unixtime", t.BIGINT, t.STRING, optional=1)
def _from_unixtime(call: Call, seconds: Value, pattern: Value = _DEFAULT_PATTERN) -> Value:
    return _format(call, cast(call.stage, seconds, t.TIMESTAMP), pattern)


def _parse(call: Call, value: Value, pattern: Value | None, dtype: pl.DataType) -> Value:
    if pattern is None or t.is_datetime(value.dtype):
        return cast(call.stage, value, dtype)
    text = call.coerce(value, t.STRING).expr
    layout, accepted = _translate(call, pattern, parsing=True)
    if "%p" in layout and not re.search("%-?I", layout):
        raise unsupported(f"'a' without 'h' in the pattern of {call.name}")
    # Polars needs every field, so those that the pattern lacks are added with Java's defaults.
    defaults = {"Y": "1970", "mbB": "01", "d": "01", "HI": "00", "M": "00", "S": "00"}
    defaults |= {"p": "AM"} if re.search("%-?I", layout) else {}
    missing = {k[0]: v for k, v in defaults.items() if not re.search(f"%-?[{k}]", layout)}
    full = pl.when(text.str.contains(accepted)).then(text + " ".join(["", *missing.values()]))
    layout += "".join(f" %{code}" for code in missing)
    local = call.stage.bind(full.str.to_datetime(layout, time_unit="us", strict=False))
    message = f"'{{}}' does not fit the pattern of {call.name}"
    call.stage.fail(message, local.is_null() & text.is_not_null(), culprit=text)
    return from_local(call.stage, local, dtype)


@function("to_date to_timestamp to_timestamp_ltz to_timestamp_ntz", None, t.STRING, optional=1)
def _to_time(call: Call, value: Value, pattern: Value | None = None) -> Value:
    dtype = {"to_date": t.DATE, "to_timestamp_ntz": t.TIMESTAMP_NTZ}.get(call.name, t.TIMESTAMP)
    return _parse(call, value, pattern, dtype)


@function("try_to_date try_to_timestamp", None, t.STRING, optional=1)
def _try_to_time(call: Call, value: Value, pattern: Value | None = None) -> Value:
    dtype = t.DATE if call.name == "try_to_date" else t.TIMESTAMP
    return call.stage.attempt(lambda: _parse(call, value, pattern, dtype))


@function("unix_timestamp to_unix_timestamp", None, t.STRING, optional=2)
def _to_seconds(call: Call, value: Value | None = None, pattern: Value = _DEFAULT_PATTERN) -> Value:
    moment = _parse(call, value or _now(call), pattern, t.TIMESTAMP)
    return Value(moment.expr.dt.epoch("us").truncdiv(1_000_000), t.BIGINT)
