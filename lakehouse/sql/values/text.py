"""Values to and from text, as Spark's CAST writes and reads them. Bad text reads as null."""

from contextlib import suppress

import polars as pl

from lakehouse.errors import DefinitionError
from lakehouse.sql.values import types as t
from lakehouse.sql.values.stage import batched
from lakehouse.sql.values.zones import instant, wall_clock, zone_named

FRACTION_DIGITS = 6
_BLANKS = "".join(map(chr, range(33)))
_BOOLEANS = {
    **dict.fromkeys(("t", "true", "y", "yes", "1"), True),
    **dict.fromkeys(("f", "false", "n", "no", "0"), False),
}
_YEAR = r"^(?<year>[+-]?[0-9]{4,6})"
_DATE = _YEAR + r"(?:-(?<month>[0-9]{1,2})(?:-(?<day>[0-9]{1,2})%s)?)?$"
_CLOCK = (
    r"(?:[ T](?<hour>[0-9]{1,2})(?::(?<minute>[0-9]{1,2})(?::(?<second>[0-9]{1,2})"
    r"(?:\.(?<fraction>[0-9]*))? *(?<zone>[A-Za-z+-].*)?)?)?)?"
)
_OFFSET = r"^(?:UTC|GMT)?(?<sign>[+-])(?<hours>[01]?[0-9])(?::?(?<minutes>[0-5][0-9]))?$"


def write(expr: pl.Expr, dtype: pl.DataType, zone: str) -> pl.Expr | None:
    """The value as text, or None if the type has no text here."""
    if dtype.is_float():
        return batched(_write_floats, t.STRING, expr)
    if isinstance(dtype, pl.Datetime | pl.Time):
        local = wall_clock(expr, zone) if t.is_instant(dtype) else expr
        text = local.dt.to_string("%T%.9f" if dtype == t.TIME else "%F %T%.9f")
        return text.str.strip_chars_end("0").str.strip_suffix(".")
    if dtype in (pl.Duration, t.YEAR_MONTH):
        return None
    if dtype == t.BINARY:
        return batched(_decode, t.STRING, expr)
    return _write_nested(expr, dtype, zone) if dtype.is_nested() else expr.cast(t.STRING)


def read(text: pl.Expr, dtype: pl.DataType, zone: str) -> pl.Expr | None:
    """The value that the text spells, or None if text cannot be cast to the type."""
    if dtype == t.BINARY:
        return text.cast(dtype)
    text = text.str.strip_chars(_BLANKS)
    if dtype == t.BOOLEAN:
        return text.str.to_lowercase().replace_strict(_BOOLEANS, default=None, return_dtype=dtype)
    if dtype.is_float():
        return text.str.replace(r"([0-9.])[dDfF]$", "$1").cast(dtype, strict=False)
    if dtype.is_integer():
        return text.cast(dtype, strict=False)
    if dtype.is_decimal():
        # Polars rounds a tie to even and Spark away from zero. A distant last digit breaks ties.
        nudged = "${1}.${2}" + "0" * 80 + "1${3}"
        number = text.str.extract(r"^([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)$")
        return number.str.replace(r"^([^.eE]*)\.?([0-9]*)(.*)$", nudged).cast(dtype, strict=False)
    if dtype == t.DATE:
        return batched(_read_dates, dtype, text)
    if dtype == t.TIME:
        return text.str.to_time("%H:%M:%S%.f", strict=False)
    if isinstance(dtype, pl.Datetime):
        assumed = zone if dtype.time_zone else None
        read_as = t.TIMESTAMP if assumed else t.TIMESTAMP_NTZ
        return batched(lambda texts: _read_timestamps(texts, assumed), read_as, text).cast(dtype)
    return None


def date_of(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
    """The date, or null if the calendar has none such."""
    parts = (year.cast(t.STRING).str.zfill(4), month, day)
    return pl.concat_str(parts, separator="-").str.to_date("%Y-%m-%d", strict=False)


def _decode(binary: pl.Series) -> pl.Series:
    try:
        return binary.cast(t.STRING)
    except pl.exceptions.PolarsError:
        texts = [None if raw is None else raw.decode(errors="replace") for raw in binary]
        return pl.Series(texts, dtype=t.STRING)


def _write_floats(numbers: pl.Series) -> pl.Series:
    """Java's layout of the shortest digits: scientific below 0.001 and from 10,000,000."""
    shortest, size = pl.col("text"), pl.col("number").abs()
    parts = shortest.str.extract_groups(r"^(-?)([0-9]+)\.?([0-9]*)(?:e\+?(.+))?$")
    sign, whole, fraction, power = (parts.struct[index] for index in range(4))
    digits = (whole + fraction).str.strip_chars_start("0")
    exponent = (
        power.cast(t.INT).fill_null(0)
        + digits.str.len_bytes().cast(t.INT)
        - fraction.str.len_bytes().cast(t.INT)
        - 1
    )
    tail = digits.str.slice(1).str.strip_chars_end("0").str.pad_end(1, "0")
    scientific = pl.format("{}{}.{}E{}", sign, digits.str.head(1), tail, exponent)
    plain = (size == 0) | ((size >= 1e-3) & (size < 1e7)) | ~size.is_finite()
    text = pl.when(plain).then(shortest.str.replace("inf", "Infinity")).otherwise(scientific)
    frame = pl.DataFrame({"number": numbers, "text": numbers.cast(t.STRING)})
    return frame.select(text).to_series()


def _write_nested(expr: pl.Expr, dtype: pl.DataType, zone: str) -> pl.Expr | None:
    if isinstance(dtype, pl.Struct):
        parts = [expr.struct[index] for index in range(len(dtype.fields))]
    elif isinstance(dtype, pl.Map):
        parts = [pl.element().struct[0], pl.element().struct[1]]
    else:
        parts = [pl.element()]
    written = [write(part, kind, zone) for part, kind in zip(parts, t.parts_of(dtype), strict=True)]
    texts = [text.fill_null("null") for text in written if text is not None]
    if len(texts) < len(parts):
        return None
    if isinstance(dtype, pl.Struct):
        return pl.when(expr.is_not_null()).then("{" + pl.concat_str(texts, separator=", ") + "}")
    if isinstance(dtype, pl.Map):
        entries = expr.map.entries().list.eval(pl.concat_str(texts, separator=" -> "))
        return "{" + entries.list.join(", ") + "}"
    return "[" + expr.list.eval(texts[0]).list.join(", ") + "]"


def _calendar_day() -> pl.Expr:
    return date_of(pl.col("year"), pl.col("month").fill_null("1"), pl.col("day").fill_null("1"))


def _read_dates(texts: pl.Series) -> pl.Series:
    parts = texts.str.extract_groups(_DATE % "(?:[ T].*)?").struct.unnest()
    return parts.select(_calendar_day()).to_series()


def _read_timestamps(texts: pl.Series, zone: str | None) -> pl.Series:
    """Instants in `zone` unless the text names another; with no zone, wall-clock times."""
    parts = texts.str.extract_groups(_DATE % _CLOCK).struct.unnest()
    hour, minute, second = (
        pl.col(name).cast(t.BIGINT).fill_null(0) for name in ("hour", "minute", "second")
    )
    fraction = pl.col("fraction").str.head(FRACTION_DIGITS).str.pad_end(FRACTION_DIGITS, "0")
    micros = fraction.cast(t.BIGINT).fill_null(0)
    clock = pl.duration(hours=hour, minutes=minute, seconds=second, microseconds=micros)
    valid = (hour < 24) & (minute < 60) & (second < 60)
    midnight = _calendar_day().cast(t.TIMESTAMP_NTZ)
    parts = parts.select("zone", local=pl.when(valid).then(midnight + clock))

    local, given = pl.col("local"), pl.col("zone")
    offset = given.str.extract_groups(_OFFSET).struct
    minutes = offset["hours"].cast(t.INT) * 60 + offset["minutes"].cast(t.INT).fill_null(0)
    east = pl.when(offset["sign"] == "-").then(-minutes).otherwise(minutes)
    readings = [
        pl.when(given.is_null()).then(instant(local, zone or "UTC")),
        instant(local - pl.duration(minutes=east), "UTC"),
    ]
    for name in parts.filter(~given.str.contains(_OFFSET))["zone"].unique():
        with suppress(DefinitionError):
            readings.append(pl.when(given == name).then(instant(local, zone_named(name))))
    moment = pl.coalesce(readings)
    return parts.select(moment if zone else pl.when(moment.is_not_null()).then(local)).to_series()
