"""Conversions between instants and wall-clock times."""

import re
from datetime import timedelta

import polars as pl

from lakehouse.errors import DefinitionError


def zone_named(name: str) -> str:
    """The tz database's name for a region or a whole-hour offset."""
    zone = "UTC" if name.upper() in ("UTC", "GMT", "Z") else name
    if offset := re.fullmatch(r"(?:UTC|GMT)?([+-]\d{1,2})(?::?00)?", name, re.IGNORECASE):
        # The database's fixed zones have the opposite sign.
        zone = f"Etc/GMT{-int(offset[1]):+d}" if int(offset[1]) else "UTC"
    try:
        pl.Series([0]).cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone or "?")
    except pl.exceptions.PolarsError:
        raise DefinitionError(
            f"The time zone {name!r} is not supported: give a region such as 'Asia/Kolkata', "
            "or an offset in whole hours"
        ) from None
    return zone


def wall_clock(instant: pl.Expr, zone: str) -> pl.Expr:
    return instant.dt.convert_time_zone(zone).dt.replace_time_zone(None)


def instant(local: pl.Expr, zone: str) -> pl.Expr:
    """As in Java, a repeated time is its first occurrence and a skipped one moves forward."""
    if zone == "UTC":
        return local.dt.replace_time_zone(zone)

    def placed(time: pl.Expr) -> pl.Expr:
        zoned = time.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        return zoned.dt.convert_time_zone("UTC")

    day = timedelta(days=1)
    return pl.coalesce(placed(local), placed(local - day) + day)
