"""Dates, times and durations from text. Each gives null for what it cannot read exactly."""

import polars as pl
import pyarrow as pa

from lakehouse.connectors.files.options import DateOrder
from lakehouse.connectors.files.spelling import DAY_AND_MONTH

_CLOCK = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?(?:\s*[AaPp][Mm])?"
_MOMENT = (
    rf"^(?<day>.*?[0-9])(?:(?:T|,?\s+)(?<clock>{_CLOCK})\s*"
    r"(?<zone>Z|UTC|GMT|[+-][0-9]{2}(?::?[0-9]{2})?)?)?$"
)
_DURATION = (
    r"^(?<sign>-)?P(?:(?<days>[0-9]{1,12})D)?(?:T(?:(?<hours>[0-9]{1,12})H)?"
    r"(?:(?<minutes>[0-9]{1,12})M)?(?:(?<seconds>[0-9]{1,15})(?:\.(?<part>[0-9]{1,9}))?S)?)?$"
)
_DATE_FORMATS = (
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d %B %Y",
    "%d-%B-%Y",
    "%B %d, %Y",
)
_CLOCK_FORMATS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p")
_NANOSECONDS = {"ms": 1_000_000, "us": 1000, "ns": 1}


def all_iso(cells: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    """Dates or datetimes by Arrow, which is several times quicker, but reads all cells or none."""
    if dtype not in (pl.Date, pl.Datetime):
        return None
    if dtype == pl.Datetime:  # Arrow would take an hour with no minutes.
        after_hour = cells.cast(pl.Binary).bin.get(len("2024-01-31T10"), null_on_oob=True)
        if (after_hour == ord(":")).sum() < cells.count():
            return None
    texts = cells.to_frame().to_arrow().column(0)  # A series would first copy its chunks into one.
    try:
        return pl.Series(cells.name, texts.cast(pl.Schema({"": dtype}).to_arrow().types[0]))
    except pa.ArrowInvalid:
        return None


def iso_date(text: pl.Expr) -> pl.Expr:
    """Only 2024-01-31. The length rules out two-digit years."""
    day = text.str.to_date("%Y-%m-%d", strict=False, cache=False)
    return pl.when(text.str.len_bytes() == 10).then(day)


def iso_datetime(text: pl.Expr, dtype: pl.Datetime) -> pl.Expr:
    """Only 2024-01-31T10:30:00 with up to six more digits, with an offset if `dtype` has a zone."""
    zone = dtype.time_zone
    shape = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-5][0-9](?:\.[0-9]{1,6})?"
    fits = text.str.contains(shape + (r"(?:Z|[+-][0-9]{2}:[0-9]{2})$" if zone else "$"))
    moment = text.str.replace(" ", "T", literal=True).str.to_datetime(
        "%Y-%m-%dT%H:%M:%S%.f" + ("%#z" if zone else ""), time_unit="us", strict=False, cache=False
    )
    return _in_unit(pl.when(fits).then(moment).to_physical().cast(pl.Int128) * 1000, dtype)


def any_date(text: pl.Expr, order: DateOrder | None) -> pl.Expr:
    """A date, also when a spreadsheet added midnight to it."""
    parts = text.str.extract_groups(_MOMENT).struct
    return pl.when((_clock(parts["clock"]) == 0) & parts["zone"].is_null()).then(
        _day(parts["day"], order)
    )


def any_datetime(text: pl.Expr, dtype: pl.Datetime, order: DateOrder | None) -> pl.Expr:
    """Times with an offset fit only a column with a zone, and the others only one without."""
    parts = text.str.extract_groups(_MOMENT).struct
    zone = parts["zone"].str.replace(":", "", literal=True)
    hours, minutes = (zone.str.slice(at, 2).cast(pl.Int128, strict=False) for at in (1, 3))
    offset = (hours.fill_null(0) * 60 + minutes.fill_null(0)) * 60 * 10**9
    nanoseconds = (
        _day(parts["day"], order).to_physical().cast(pl.Int128) * (86_400 * 10**9)
        + _clock(parts["clock"])
        - pl.when(zone.str.starts_with("-")).then(0 - offset).otherwise(offset)
    )
    return _in_unit(pl.when(zone.is_null() == (dtype.time_zone is None)).then(nanoseconds), dtype)


def any_time(text: pl.Expr) -> pl.Expr:
    text = text.str.replace_all(r"\s", "")
    too_fine = text.str.contains(r"\.[0-9]{9}0*[1-9]|:60")
    return pl.when(~too_fine).then(
        pl.coalesce(text.str.to_time(spelling, strict=False) for spelling in _CLOCK_FORMATS)
    )


def iso_duration(text: pl.Expr, dtype: pl.Duration) -> pl.Expr:
    parts = text.str.extract_groups(_DURATION).struct
    days, hours, minutes, seconds = (
        parts[name].cast(pl.Int128).fill_null(0) for name in ("days", "hours", "minutes", "seconds")
    )
    part = parts["part"].str.pad_end(9, "0").cast(pl.Int128).fill_null(0)
    length = (((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 10**9 + part
    signed = pl.when(parts["sign"].is_null()).then(length).otherwise(0 - length)
    return _in_unit(pl.when(text.str.contains(_DURATION)).then(signed), dtype)


def _day(text: pl.Expr, order: DateOrder | None) -> pl.Expr:
    day_first, month_first = (
        text.str.replace(DAY_AND_MONTH + "$", iso).str.to_date("%Y-%m-%d", strict=False)
        for iso in ("${3}-${2}-${1}", "${3}-${1}-${2}")
    )
    numbered: pl.Expr
    if order is None:
        numbered = pl.when((day_first == month_first).fill_null(True)).then(
            pl.coalesce(day_first, month_first)
        )
    else:
        numbered = day_first if order == "dmy" else month_first
    named = (text.str.to_date(spelling, strict=False) for spelling in _DATE_FORMATS)
    return (
        pl.when(text.str.contains(DAY_AND_MONTH))
        .then(numbered)
        .when(text.str.contains("[0-9]{4}"))
        .then(pl.coalesce(named))
    )


def _clock(text: pl.Expr) -> pl.Expr:
    """Nanoseconds since midnight; no text is midnight."""
    return any_time(text.fill_null("00:00")).to_physical().cast(pl.Int128)


def _in_unit(nanoseconds: pl.Expr, dtype: pl.Datetime | pl.Duration) -> pl.Expr:
    """Counted in 128 bits, since Polars's own parser wraps around outside a unit's range."""
    tick = _NANOSECONDS[dtype.time_unit]
    ticks = pl.when(nanoseconds % tick == 0).then(nanoseconds // tick)
    return ticks.cast(pl.Int64, strict=False).cast(dtype)
