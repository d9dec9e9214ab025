from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pytest

import lakehouse as lh

pytestmark = pytest.mark.services

NESTED = pl.List(pl.Struct({"a b": pl.Decimal(5, 2), "on": pl.Date}))
GOOD = [
    (pl.UInt64, "18446744073709551615", 2**64 - 1),
    (pl.Float32, "2", 2.0),
    (pl.Float64, '"-Infinity"', float("-inf")),
    (pl.Boolean, "false", False),
    (pl.String, '"\\u00e9\\n"', "é\n"),
    (pl.Binary, '"AP8="', b"\0\xff"),
    (pl.Decimal(38, 2), "123456789012345678901234567890.12", Decimal("1234567890" * 3 + ".12")),
    (pl.Decimal(5, 2), '"1.500"', Decimal("1.5")),
    (pl.Date, '"2024-02-29"', date(2024, 2, 29)),
    (pl.Time, '"01:02:03.5"', time(1, 2, 3, 500_000)),
    (pl.Datetime("us"), '"9999-12-31 23:59:59.999999"', datetime.max),
    (pl.Datetime("ms", "UTC"), '"2024-01-01T05:30:00+05:30"', datetime(2024, 1, 1, tzinfo=UTC)),
    (pl.Datetime("us", "Europe/Paris"), '"2024-01-01T00:00:00Z"', datetime(2024, 1, 1, tzinfo=UTC)),
    (pl.Duration("ms"), "1500", timedelta(seconds=1.5)),
    (pl.Enum(["x", "y"]), '"y"', "y"),
    (pl.Array(pl.Int8, 2), "[1, null]", [1, None]),
    (pl.List(pl.Time), '["01:02:03"]', [time(1, 2, 3)]),
    (pl.Int128, str(-(2**100)), -(2**100)),
    (pl.List(pl.Duration("ms")), "[1500]", [timedelta(seconds=1.5)]),
    (pl.List(pl.List(pl.Int8)), "[[], null]", [[], None]),
    (pl.Map(pl.Int8, pl.Date), '{"1": "2024-02-29"}', {1: date(2024, 2, 29)}),
    (pl.Extension("example.name", pl.String), '"x"', "x"),
    (NESTED, '[{"a b": 1.25}, null]', [{"a b": Decimal("1.25"), "on": None}, None]),
]
BAD = [
    (pl.Int8, "128"),
    (pl.Int64, "1.5"),
    (pl.Int64, '"1"'),
    (pl.Int64, "true"),
    (pl.Int64, "1" + "0" * 50),
    (pl.Float32, "1e300"),
    (pl.String, "1"),
    (pl.Binary, '"not base64"'),
    (pl.Decimal(5, 2), "1.255"),
    (pl.Decimal(5, 2), "1000"),
    (pl.Decimal(5, 2), '"NaN"'),
    (pl.Decimal(5, 2), "1e999999999"),
    (pl.Date, '"2023-02-29"'),
    (pl.Date, '"24-01-02"'),
    (pl.Datetime("us"), '"2024-01-01T00:00:00Z"'),
    (pl.Datetime("us"), "1700000000"),
    (pl.Datetime("ms"), '"2024-01-01T00:00:00.0001"'),
    (pl.Datetime("ns"), '"9999-01-01T00:00:00"'),
    (pl.Datetime("us", "UTC"), '"2024-01-01T00:00:00"'),
    (pl.Enum(["x"]), '"y"'),
    (pl.Array(pl.Int8, 2), "[1]"),
    (NESTED, '[{"other": 1}]'),
]


def test_every_type_is_read_exactly_and_null_is_stored(pipe):
    pipe.create({f"c{n}": dtype for n, (dtype, _, _) in enumerate(GOOD)})
    fields = ", ".join(f'"c{n}": {text}' for n, (_, text, _) in enumerate(GOOD))
    pipe.send(f'{{"id": 1, {fields}}}'.encode())
    pipe.send({"id": 2} | {f"c{n}": None for n in range(len(GOOD))})
    pipe.sync()
    assert pipe.rows() == [(1, *(value for _, _, value in GOOD)), (2, *[None] * len(GOOD))]

    # Beside a partial row, the values are merged with stored ones.
    pipe.send(f'{{"id": 3, {fields}}}'.encode(), {"id": 1, "c0": 2**64 - 1})
    pipe.send({"id": 4} | {f"c{n}": None for n in range(len(GOOD))})
    pipe.sync()
    rows = [row[1:] for row in pipe.rows()]
    assert rows[2:] == rows[:2] and rows[0] == tuple(value for _, _, value in GOOD)


def test_a_value_that_would_change_is_a_bad_message(pipe):
    pipe.create({f"c{n}": dtype for n, (dtype, _) in enumerate(BAD)})
    pipe.send(*(f'{{"id": {n}, "c{n}": {text}}}'.encode() for n, (_, text) in enumerate(BAD)))
    pipe.sync(dead_letter=pipe.letters)
    assert [BAD[row[0]] for row in pipe.rows()] == []
    errors = pl.read_ndjson(pipe.letters).sort("offset")["error"]
    assert [f"c{n}" in error for n, error in enumerate(errors)] == [True] * len(BAD)


def test_a_field_left_out_keeps_its_value_and_a_null_is_stored(pipe):
    pipe.create({"a": pl.String, "b": pl.String}, defaults={"b": "default"})
    pipe.send({"id": 1, "a": "x", "b": "y"}, {"id": 2, "a": "x", "b": "y"})
    pipe.send({"id": 1, "a": "new"}, {"id": 2, "b": None}, {"id": 3})
    pipe.sync()
    assert pipe.rows() == [(1, "new", "y"), (2, "x", None), (3, None, "default")]
    pipe.send({"id": 1, "a": "all alike"})
    pipe.sync()
    assert pipe.rows()[0] == (1, "all alike", "y")


def test_partial_rows_keep_nanoseconds(pipe):
    pipe.create({"at": pl.Datetime("ns"), "v": pl.String})
    pipe.send({"id": 1, "at": "1970-01-01T00:00:00.000000001"}, {"id": 2, "v": "x"})
    pipe.sync()
    assert pipe.table.get([1])["at"].cast(pl.Int64).item() == 1


def test_precombine_orders_rows_across_partitions(pipe):
    pipe.create({"ts": pl.Int64}, precombine="ts")
    pipe.send({"id": 1, "ts": 5}, partition=0)
    pipe.sync()
    pipe.send({"id": 1, "ts": 4}, partition=1)
    pipe.sync()
    assert pipe.rows() == [(1, 5)]


def test_an_op_field_and_a_tombstone_delete(pipe):
    pipe.create()
    pipe.send(*({"id": n, "v": "x", "op": "I"} for n in (1, 2, 3)), {"id": 1, "op": "DELETE"})
    pipe.send(None, key=b'{"id": 2, "tenant": "ignored"}')
    pipe.sync(op_field="op")
    assert pipe.rows() == [(3, "x")]
    pipe.send({"id": 4})
    with pytest.raises(lh.DataError, match="offset 5: field 'op' is missing"):
        pipe.sync(op_field="op")


def test_an_unknown_field_is_bad_until_it_is_a_column_or_ignored(pipe):
    pipe.create()
    pipe.send({"id": 1, "w": 5})
    with pytest.raises(lh.DataError, match="unknown field `w`"):
        pipe.sync()
    with pipe.table.alter() as change:
        change.add_column("w", pl.Int64)
    pipe.sync()
    pipe.send({"id": 2, "x": [1]})
    pipe.sync(ignore_unknown=True)
    assert pipe.rows() == [(1, None, 5), (2, None, None)]


def test_epoch_numbers_are_read_in_the_stated_unit(pipe):
    pipe.create({"at": pl.Datetime("us", "UTC")})
    pipe.send({"id": 1, "at": 86_400})
    with pytest.raises(lh.DefinitionError, match="does not suit"):
        pipe.sync(encodings={"at": "weeks"})
    pipe.sync(encodings={"at": "s"})
    assert pipe.rows() == [(1, datetime(1970, 1, 2, tzinfo=UTC))]


def test_no_field_of_a_message_passes_for_the_operation(pipe):
    from lakehouse.connectors.kafka.records import OP

    pipe.create()
    pipe.send({"id": 1}, {"id": 1, OP: "d"})
    with pytest.raises(lh.DataError, match="offset 1"):
        pipe.sync(ignore_unknown=True)
    assert pipe.rows() == [(1, None)]


def test_partial_rows_keep_times_that_python_cannot_hold(pipe):
    pipe.create({"at": pl.Datetime("us"), "v": pl.String})
    infinity = 9223372036825200000  # PostgreSQL's
    pipe.send({"id": 1, "at": infinity}, {"id": 2, "v": "x"})
    pipe.sync(encodings={"at": "us"})
    assert pipe.table.get([1])["at"].cast(pl.Int64).item() == infinity
