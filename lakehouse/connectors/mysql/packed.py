"""The server's packed forms of numbers and times. Each function reads a whole column."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]  # one row a value
Integers = NDArray[np.int64]

_DAY = 86_400_000_000


def little_endian(data: Bytes) -> Integers:
    padded = np.zeros((len(data), 8), np.uint8)
    padded[:, : data.shape[1]] = data
    return padded.view("<i8").ravel()


def big_endian(data: Bytes) -> Integers:
    return little_endian(data[:, ::-1])


def _decimal_groups(precision: int, scale: int) -> tuple[list[int], list[int]]:
    """The digits of each stored group of a DECIMAL, before and after the point."""
    whole = precision - scale
    before, after = [whole % 9, *[9] * (whole // 9)], [*[9] * (scale // 9), scale % 9]
    return [digits for digits in before if digits], [digits for digits in after if digits]


def _group_bytes(digits: int) -> int:
    return min((digits + 1) // 2, 4)


def decimal_width(precision: int, scale: int) -> int:
    before, after = _decimal_groups(precision, scale)
    return sum(map(_group_bytes, before + after))


def decimal_text(data: Bytes, precision: int, scale: int) -> pl.Series:
    """Groups of up to nine digits, big-endian. The first bit is set; negatives are inverted."""
    negative = data[:, 0] < 0x80
    data = np.where(negative[:, None], ~data, data)
    data[:, 0] ^= 0x80
    before, after = _decimal_groups(precision, scale)
    groups, at = [], 0
    for digits in before + after:
        number = big_endian(data[:, at : (at := at + _group_bytes(digits))])
        groups.append(pl.lit(pl.Series(number)).cast(pl.String).str.zfill(digits))
    whole = pl.concat_str(pl.lit(""), *groups[: len(before)]).str.strip_chars_start("0")
    fraction = [pl.lit("."), *groups[len(before) :]] if after else []
    sign = pl.when(pl.lit(pl.Series(negative))).then(pl.lit("-")).otherwise(pl.lit(""))
    return pl.select(pl.concat_str(sign, whole.str.zfill(1), *fraction)).to_series()


def _micros(fraction: Integers, width: int) -> Integers:
    """Each byte of a fraction of a second holds two digits."""
    return fraction * (1_000_000, 10_000, 100, 1)[width]


def _clock(packed: Integers) -> Integers:
    """Microseconds, from hours above six bits of minutes and six of seconds."""
    seconds: Integers = ((packed >> 12) * 60 + (packed >> 6 & 63)) * 60 + (packed & 63)
    return seconds * 1_000_000


def _days(year: Integers, month: Integers, day: Integers) -> pl.Series:
    """Days since 1970; null for zero dates and others that no calendar has."""
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    dates = months.astype("datetime64[D]") + (day - 1)
    invalid = (month == 0) | (dates.astype("datetime64[M]") != months)
    return pl.Series(dates.astype(np.int64)).set(pl.Series(invalid), None)


def date_days(data: Bytes) -> pl.Series:
    packed = little_endian(data)
    return _days(packed >> 9, packed >> 5 & 15, packed & 31)


def datetime_micros(data: Bytes) -> pl.Series:
    packed = big_endian(data[:, :5]) - (1 << 39)
    year, month = np.divmod(packed >> 22, 13)
    time = _clock(packed & 0x1FFFF) + _micros(big_endian(data[:, 5:]), data.shape[1] - 5)
    return _days(year, month, packed >> 17 & 31) * _DAY + pl.Series(time)


def timestamp_micros(data: Bytes) -> pl.Series:
    micros = big_endian(data[:, :4]) * 1_000_000 + _micros(
        big_endian(data[:, 4:]), data.shape[1] - 4
    )
    return pl.Series(micros).replace(0, None)


def time_micros(data: Bytes) -> pl.Series:
    # The seconds and their fraction are one signed number, offset by half its range.
    width = data.shape[1] - 3
    signed = big_endian(data) - (1 << 8 * data.shape[1] - 1)
    packed, fraction = np.divmod(np.abs(signed), 1 << 8 * width)
    return pl.Series(np.sign(signed) * (_clock(packed) + _micros(fraction, width)))
