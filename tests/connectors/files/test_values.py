from datetime import UTC, date, datetime, time
from decimal import Decimal
from itertools import product

import polars as pl
import pytest

from lakehouse.connectors.files.spelling import Spelling
from lakehouse.connectors.files.times import all_iso
from lakehouse.connectors.files.values import convert, parse

NAIVE, ZONED = pl.Datetime("us"), pl.Datetime("us", "Europe/Oslo")


@pytest.mark.parametrize(
    ("text", "dtype", "value"),
    [
        ("12.0", pl.Int8(), 12),
        ("\u22123", pl.Int64(), -3),
        ("n/a", pl.Int64(), None),
        ("-inf", pl.Float64(), float("-inf")),
        ("1.250", pl.Decimal(5, 2), Decimal("1.25")),
        ("1.2345e2", pl.Decimal(5, 2), Decimal("123.45")),
        ("Yes", pl.Boolean(), True),
        ("2024/1/5", pl.Date(), date(2024, 1, 5)),
        ("2024-01-05 00:00:00", pl.Date(), date(2024, 1, 5)),
        ("5/5/2024", pl.Date(), date(2024, 5, 5)),
        ("1/31/2024 1:05 PM", NAIVE, datetime(2024, 1, 31, 13, 5)),
        ("9999-12-31T23:59:59.999999", NAIVE, datetime.max),
        ("2024-01-31 10:00-0530", ZONED, datetime(2024, 1, 31, 15, 30, tzinfo=UTC)),
        ("2024-01-31T10:00:00Z", ZONED, datetime(2024, 1, 31, 10, tzinfo=UTC)),
        ("12:30 am", pl.Time(), time(0, 30)),
    ],
)
def test_other_spellings_give_the_value(text, dtype, value):
    values, misfits = parse(pl.Series([text, None]), dtype, Spelling())
    assert (values.to_list(), values.dtype, len(misfits)) == ([value, None], dtype, 0)


@pytest.mark.parametrize(
    ("text", "dtype"),
    [
        ("128", pl.Int8()),
        ("1.5", pl.Int64()),
        ("1.23457E+11", pl.Int64()),
        ("1,234", pl.Float64()),
        ("1e39", pl.Float32()),
        ("1.255", pl.Decimal(5, 2)),
        ("1234.5", pl.Decimal(5, 2)),
        ("24-01-02", pl.Date()),
        ("1/2/24", pl.Date()),
        ("01/02/2024", pl.Date()),
        ("2023-02-29", pl.Date()),
        ("2024-01-05 10:00", pl.Date()),
        ("2024-01-05T10:00:00Z", NAIVE),
        ("2024-01-05T10:00:00", ZONED),
        ("2024-01-05T10:00:00.1234567", NAIVE),
        ("2024-01-05T23:59:60", NAIVE),
        ("9999-01-01T00:00:00", pl.Datetime("ns")),
        ("c", pl.Enum(["a", "b"])),
        ("xyz", pl.Binary()),
    ],
)
def test_a_value_that_would_change_does_not_fit(text, dtype):
    assert parse(pl.Series([None, text]), dtype, Spelling())[1].to_list() == [1]


@pytest.mark.parametrize(
    "dtype", [pl.Date(), pl.Datetime("ms"), pl.Datetime("ns"), pl.Datetime("us", "Europe/Berlin")]
)
def test_arrow_reads_a_time_as_the_long_way_does_or_not_at_all(dtype):
    days = ["2024-02-29", "2023-02-29", "0001-01-01", "9999-12-31", "24-01-31", "2024-1-31"]
    clocks = ["", "T10", "T10:30", " 10:30:00", "T24:00:00", "T10:30:60", "T10:30:00.1234567"]
    texts = map("".join, product(days, [*clocks, "T10:30:00.120"], ["", "Z", "+01", "-01:30"]))
    cells = pl.Series(list(texts))
    slow = cells.to_frame().select(convert(pl.first(), dtype, Spelling())).to_series()
    quick = {at: all_iso(cells[at : at + 1], dtype) for at in range(len(cells))}
    read = {at: each.to_physical()[0] for at, each in quick.items() if each is not None}
    assert read
    assert read == {at: slow.to_physical()[at] for at in read}
