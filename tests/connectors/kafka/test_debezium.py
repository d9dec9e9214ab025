from datetime import UTC, date, datetime, time
from decimal import Decimal

import polars as pl
import pytest

import lakehouse as lh

pytestmark = pytest.mark.services

# Column, Connect type, logical name, what is sent, table type, what is stored.
COLUMNS = [
    ("day", "int32", "io.debezium.time.Date", 1, pl.Date, date(1970, 1, 2)),
    ("ms", "int64", "io.debezium.time.Timestamp", 1000, pl.Datetime, datetime(1970, 1, 1, 0, 0, 1)),
    ("us", "int64", "io.debezium.time.MicroTimestamp", 0, pl.Datetime, datetime(1970, 1, 1)),
    ("clock", "int64", "io.debezium.time.MicroTime", 60_000_001, pl.Time, time(0, 1, 0, 1)),
    (
        "zoned",
        "string",
        "io.debezium.time.ZonedTimestamp",
        "2018-06-20T13:37:03Z",
        pl.Datetime("us", "UTC"),
        datetime(2018, 6, 20, 13, 37, 3, tzinfo=UTC),
    ),
    (
        "price",
        "bytes",
        "org.apache.kafka.connect.data.Decimal",
        "+y4=",
        pl.Decimal(9, 3),
        Decimal("-12.34"),
    ),
    ("flags", "bytes", "io.debezium.data.Bits", "AQI=", pl.UInt64, 513),
]
TYPES = {column[0]: column[4] for column in COLUMNS}
SENT = {"id": 1} | {column[0]: column[3] for column in COLUMNS}
STORED = (1, *(column[5] for column in COLUMNS))


def event(op, before=None, after=None):
    return {"before": before, "after": after, "source": {"db": "shop"}, "op": op, "ts_ms": 1}


def with_schema(payload, columns=COLUMNS):
    fields = [
        {"field": field, "type": kind, "name": name, "parameters": {"scale": "2"}}
        for field, kind, name, *_ in columns
    ]
    parts = [{"type": "struct", "field": part, "fields": fields} for part in ("before", "after")]
    return {"schema": {"type": "struct", "fields": parts}, "payload": payload}


def test_reads_creates_updates_deletes_and_tombstones_apply_in_order(pipe):
    pipe.create()
    one, two = {"id": 1, "v": "a"}, {"id": 2, "v": "b"}
    pipe.send(event("r", after=one), event("c", after=two), event("u", one, {"id": 1, "v": None}))
    pipe.send(event("d", before=two), None, {"schema": None, "payload": None}, event("m"))
    assert pipe.sync(format="debezium").messages == 7
    assert pipe.rows() == [(1, None)]


def test_a_delete_applies_whatever_else_its_before_image_holds(pipe):
    pipe.create({"ts": pl.Int64}, precombine="ts")
    pipe.send(event("c", after={"id": 1, "ts": 5}), event("d", before={"id": 1, "ts": 0}))
    pipe.sync(format="debezium")
    assert pipe.rows() == []


def test_a_messages_own_schema_tells_its_encodings(pipe):
    pipe.create(TYPES)
    pipe.send(with_schema(event("c", after=SENT)))
    finer = [("ms", "int64", "io.debezium.time.NanoTimestamp")]
    pipe.send(with_schema(event("c", after={"id": 2, "ms": 1000}), finer))
    pipe.sync(format="debezium")
    assert pipe.rows()[0] == STORED
    assert pipe.rows()[1][2] == datetime(1970, 1, 1, 0, 0, 0, 1)


def test_with_no_schema_units_are_not_guessed(pipe):
    pipe.create(TYPES)
    pipe.send(event("c", after=SENT))
    with pytest.raises(lh.DataError, match=r"offset 0: .*ms"):
        pipe.sync(format="debezium")
    encodings = {"ms": "ms", "us": "us", "clock": "us", "price": "base64:2", "flags": "bits"}
    pipe.sync(format="debezium", encodings=encodings)
    assert pipe.rows() == [STORED]


UNAVAILABLE = "__debezium_unavailable_value"
# Type, a value, and what Debezium sends when an update leaves it as it is.
LARGE = [
    (pl.String, "text", UNAVAILABLE),
    (pl.String, '{"a":"hstore"}', f'{{"{UNAVAILABLE}":"{UNAVAILABLE}"}}'),
    (pl.Binary, "AP8=", "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="),
    (pl.List(pl.String), ["a"], [UNAVAILABLE]),
    (pl.List(pl.String), ["a uuid"], ["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]),
    (pl.List(pl.Int32), [1], list(UNAVAILABLE.encode())),
    (pl.Map(pl.String, pl.String), {"a": "b"}, {UNAVAILABLE: UNAVAILABLE}),
]


def test_a_value_that_postgres_left_out_is_kept(pipe):
    types, values, left_out = ({f"c{n}": row[at] for n, row in enumerate(LARGE)} for at in range(3))
    pipe.create({"n": pl.Int64, **types})
    pipe.send(event("c", after={"id": 1, "n": 1, **values}))
    pipe.sync(format="debezium")
    (stored,) = pipe.rows()
    pipe.send(
        event("u", after={"id": 1, "n": 2, **left_out}), event("c", after={"id": 2, **values})
    )
    pipe.sync(format="debezium")
    assert pipe.rows() == [(1, 2, *stored[2:]), (2, None, *stored[2:])]
    assert None not in stored


def test_bad_events_among_plain_and_wrapped_ones_are_set_aside_in_place(pipe):
    pipe.create({"day": pl.Date})
    wrapped = [with_schema(event("u", after={"id": 1, "day": day})) for day in (1, "x", 3)]
    pipe.send(wrapped[0], event("u", after={"id": 1, "day": 2}), b"", *wrapped[1:], event("t"))
    assert pipe.sync(format="debezium", dead_letter=pipe.letters).rejected == 3
    assert pipe.rows() == [(1, date(1970, 1, 4))]
    assert pl.read_ndjson(pipe.letters)["offset"].to_list() == [2, 3, 5]


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (event("t"), "truncate"),
        ({"id": 1}, "not a Debezium change event"),
        (event("c"), "no row in `after`"),
        (event("d", before={"v": "x"}), "key field 'id'"),
    ],
)
def test_an_event_that_cannot_be_applied_is_a_bad_message(pipe, message, reason):
    pipe.create()
    pipe.send(message)
    with pytest.raises(lh.DataError, match=reason):
        pipe.sync(format="debezium")
