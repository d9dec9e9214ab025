"""A value is stored exactly, or its batch is refused."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lakehouse as lh

NOON = datetime(2024, 5, 1, 12)
UTC_TIME = pl.Datetime("us", "UTC")
POINT = pl.Struct({"x": pl.Int8, "y": pl.String})

# The column's type, the value given and the value stored.
LOSSLESS = [
    (pl.Int8, 127, 127),
    (pl.Int64, 3.0, 3),
    (pl.Int64, Decimal("3.00"), 3),
    (pl.Int64, "42", 42),
    (pl.UInt64, 2**64 - 1, 2**64 - 1),
    (pl.Float64, 2**53, 2.0**53),
    (pl.Float32, 0.1, float(np.float32(0.1))),
    (pl.Float64, Decimal("0.1"), 0.1),
    (pl.Decimal(5, 2), 7, Decimal("7.00")),
    (pl.Decimal(5, 2), 0.1, Decimal("0.10")),
    (pl.Decimal(5, 2), Decimal("1.500"), Decimal("1.50")),
    (pl.Decimal(5, 2), "1.5", Decimal("1.50")),
    (pl.Boolean, 1, True),
    (pl.Binary, "é", "é".encode()),
    (pl.Enum(["a", "b"]), "b", "b"),
    (pl.Date, datetime(2024, 5, 1), date(2024, 5, 1)),
    (pl.Date, "2024-05-01", date(2024, 5, 1)),
    (pl.Datetime("ms"), date(2024, 5, 1), datetime(2024, 5, 1)),
    (pl.Datetime("ns"), NOON, NOON),
    (pl.Datetime("ns", "UTC"), "1960-01-01T01:00:00+01:00", datetime(1960, 1, 1, tzinfo=UTC)),
    (pl.Datetime("us"), "2024-05-01T12:00:00", NOON),
    (UTC_TIME, "2024-05-01T14:00:00+02:00", NOON.replace(tzinfo=UTC)),
    (pl.Datetime("ms", "Asia/Tokyo"), NOON.replace(tzinfo=UTC), NOON.replace(tzinfo=UTC)),
    (pl.Duration("ms"), timedelta(seconds=1.5), timedelta(seconds=1.5)),
    (pl.List(pl.Int8), [1, None], [1, None]),
    (pl.List(pl.Int8), [], []),
    (pl.Array(pl.Float32, 2), [1, 2], [1.0, 2.0]),
    (POINT, {"y": "a", "x": 1}, {"x": 1, "y": "a"}),
    (POINT, {"y": "a"}, {"x": None, "y": "a"}),
]
LOSSY = [
    (pl.Int8, 128),
    (pl.UInt32, -1),
    (pl.Int64, 2**63),
    (pl.Int64, 2.0**63),
    (pl.Int64, 1.5),
    (pl.Int64, float("nan")),
    (pl.Int64, Decimal("1.5")),
    (pl.Int64, "seven"),
    (pl.Int64, "007"),
    (pl.Int64, NOON),
    (pl.Float64, 2**53 + 1),
    (pl.Float64, 2**63 - 1),
    (pl.Float32, 1e300),
    (pl.Decimal(5, 2), 1000),
    (pl.Decimal(5, 2), 0.125),
    (pl.Decimal(5, 2), Decimal("1.005")),
    (pl.Decimal(5, 2), "1.005"),
    (pl.Boolean, 2),
    (pl.String, b"\xff"),
    (pl.String, [1]),
    (pl.Enum(["a", "b"]), "c"),
    (pl.Enum(["a", "b"]), 1),
    (pl.Date, NOON),
    (pl.Date, "01/05/2024"),
    (pl.Date, 19000),
    (pl.Time, NOON),
    (pl.Datetime("ms"), NOON.replace(microsecond=1)),
    (pl.Datetime("ns"), datetime(9999, 1, 1)),
    (pl.Datetime("ns"), "9999-01-01T00:00:00"),
    (pl.Datetime("us"), NOON.replace(tzinfo=UTC)),
    (pl.Datetime("us"), "2024-05-01T12:00:00Z"),
    (pl.Datetime("us"), "2024-05-01T12:00:00.0000001"),
    (UTC_TIME, NOON),
    (UTC_TIME, date(2024, 5, 1)),
    (pl.Duration("ms"), timedelta(microseconds=1)),
    (pl.List(pl.Int8), [1, 300]),
    (pl.List(pl.Int8), 1),
    (pl.List(pl.String), "ab"),
    (pl.Array(pl.Int8, 2), [1, 2, 3]),
    (POINT, {"x": 300, "y": "a"}),
    (POINT, {"x": 1, "z": 2}),
]
ONLY_IN_PYTHON = [
    (pl.Int128, 2**127),
    (pl.Int64, object()),
    (pl.String, "\ud800"),
    (pl.Decimal(5, 2), Decimal("NaN")),
    (pl.Time, time(12, tzinfo=UTC)),
    (pl.Duration("us"), timedelta.max),
    (pl.Datetime("us"), pd.Timestamp("2024-05-01 00:00:00.000000001")),
    (POINT, 5),
]


def as_dicts(columns):
    return [{"id": 1, **columns}]


def as_frame(columns):
    return pl.DataFrame({"id": [1], **{name: [value] for name, value in columns.items()}})


def table_for(location, cases):
    columns = {f"c{index}": case[0] for index, case in enumerate(cases)}
    return location.create({"id": pl.Int64, **columns})


@pytest.mark.parametrize("given_as", [as_dicts, as_frame])
def test_values_that_keep_their_meaning_are_cast(memory_location, given_as):
    table = table_for(memory_location, LOSSLESS)
    table.upsert(given_as({f"c{index}": case[1] for index, case in enumerate(LOSSLESS)}))
    assert list(table.get(1).row(0)[1:]) == [stored for _, _, stored in LOSSLESS]


@pytest.mark.parametrize(
    ("given_as", "cases"), [(as_dicts, LOSSY + ONLY_IN_PYTHON), (as_frame, LOSSY)]
)
def test_values_that_would_change_are_refused(memory_location, given_as, cases):
    table = table_for(memory_location, cases)
    accepted = []
    for index, case in enumerate(cases):
        try:
            table.upsert(given_as({f"c{index}": case[1]}))
            accepted.append(case)
        except lh.DataError as error:
            assert f"c{index}" in str(error), case
    assert accepted == []
    assert table.version == 0


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        (pl.Int64, [1, 2.5]),
        (pl.Int64, [2.5, 1]),
        (pl.Float64, [0.5, 2**53 + 1]),
        (pl.Date, [date(2024, 5, 1), NOON]),
        (UTC_TIME, [NOON.replace(tzinfo=UTC), NOON]),
        (pl.Datetime("us"), [NOON, NOON.replace(tzinfo=UTC)]),
        (pl.List(pl.Int64), [[1], [2.5]]),
    ],
)
def test_one_misfit_among_python_values_is_not_converted_like_the_rest(
    memory_location, dtype, values
):
    table = memory_location.create({"id": pl.Int64, "v": dtype})
    with pytest.raises(lh.DataError, match="column"):
        table.upsert([{"id": key, "v": value} for key, value in enumerate(values)])


def test_python_values_of_mixed_kinds_are_each_cast(memory_location):
    table = memory_location.create({"id": pl.Int64, "n": pl.Int64, "at": UTC_TIME})
    noon = NOON.replace(tzinfo=UTC)
    numbers = [2**60 + 1, 2.0, np.int32(3), None]
    times = [noon, noon.astimezone(timezone(timedelta(hours=5.5))), pd.Timestamp(noon), None]
    table.upsert([{"id": i, "n": numbers[i], "at": times[i]} for i in range(4)])
    assert table.get(range(4)).drop("id").rows() == [
        (2**60 + 1, noon),
        (2, noon),
        (3, noon),
        (None, None),
    ]


def test_arrow_types_that_polars_misreads_are_converted_or_refused(memory_location):
    table = memory_location.create({"id": pl.Int64, "at": UTC_TIME, "price": pl.Decimal(5, 2)})
    at = pa.array([0], pa.timestamp("s", "+05:30"))
    table.upsert(pa.table({"id": [1], "at": at, "price": pa.array([2], pa.decimal256(50, 1))}))
    assert table.get(1).rows() == [(1, datetime(1970, 1, 1, tzinfo=UTC), Decimal(2))]
    too_large = {
        "at": pa.array([2**62], pa.timestamp("s", "UTC")),
        "price": pa.array([Decimal(10) ** 45], pa.decimal256(50, 1)),
    }
    for name, values in too_large.items():
        with pytest.raises(lh.DataError, match=name):
            table.upsert(pa.table({"id": [1], name: values}))


def test_a_uuid_is_its_text_or_its_bytes(memory_location):
    table, value = memory_location.create({"id": pl.String, "raw": pl.Binary}), UUID(int=1)
    table.upsert([{"id": value, "raw": value}])
    assert table.get(value).rows() == [(str(value), value.bytes)]
