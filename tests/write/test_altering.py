from datetime import date
from decimal import Decimal

import polars as pl
import pytest

import lakehouse as lh
from tests.format.samples import rows_of

SCHEMA = {"id": pl.Int32, "ts": pl.Int32, "p": pl.Int32, "v": pl.String}


def make(location, **settings):
    levels = [lh.Range("p", bounds=[(0, 10), (10, 20)]), lh.Bucket("id", 2)]
    table = location.create(SCHEMA, precombine="ts", partition_by=levels, **settings)
    table.upsert([{"id": 1, "ts": 5, "p": 1, "v": "a"}, {"id": 2, "ts": 5, "p": 11, "v": "b"}])
    return table


def test_alter_is_one_commit_and_rewrites_no_file(location):
    table = make(location)
    version, files = table.version, table.files()
    with table.alter() as change:
        change.rename_column("id", "key")
        change.rename_column("ts", "id")
        change.rename_column("p", "ts")
        change.widen_column("key", pl.Int64)
        change.drop_column("v")
        change.add_column("v", pl.Float64, default=0.5, not_null=True)
        change.set_default("v", 1.5)
        change.set_property("owner", "me")
    assert change.result.version == table.version == version + 1
    assert table.files().equals(files)
    table.upsert([{"key": 1, "id": 4, "ts": 1}, {"key": 2**40, "id": 1, "ts": 2}])
    expected = [(1, 5, 1, 0.5), (2, 5, 11, 0.5), (2**40, 1, 2, 1.5)]
    assert rows_of(location.open()) == expected
    assert table.scan().filter(key=2, ts=11, v=0.5).collect().height == 1
    assert table.scan(as_of=version).collect().schema == SCHEMA
    table.compact(full=True)
    assert rows_of(table) == expected


@pytest.mark.parametrize(
    ("old", "new", "value"),
    [
        (pl.UInt8, pl.Int16, 255),
        (pl.Int64, pl.Int128, -(2**63)),
        (pl.Int32, pl.Float64, 2**31 - 1),
        (pl.Int16, pl.Decimal(7, 2), -32768),
        (pl.Float32, pl.Float64, 0.10000000149011612),
        (pl.Decimal(3, 1), pl.Decimal(6, 3), Decimal("99.9")),
        (pl.Categorical, pl.String, "a"),
    ],
)
def test_widening_keeps_values_defaults_and_statistics(memory_location, old, new, value):
    table = memory_location.create({"id": pl.Int8})
    table.upsert([{"id": 1}])
    with table.alter() as change:
        change.add_column("v", old, default=value)
    table.upsert([{"id": 2, "v": value}])
    table.savepoint("narrow")
    with table.alter() as change:
        change.widen_column("v", new)
    table.upsert([{"id": 3}])
    assert table.schema["v"] == new
    found = table.scan().filter(pl.col("v") == pl.lit(value, new)).collect()
    assert found["v"].to_list() == [value] * 3
    assert table.changes("narrow").collect()["id"].to_list() == [3]


@pytest.mark.parametrize(
    ("cause", "method", "arguments"),
    [
        ("key", "drop_column", ["id"]),
        ("precombine", "drop_column", ["ts"]),
        ("partition", "drop_column", ["p"]),
        ("absent", "drop_column", ["absent"]),
        ("already", "rename_column", ["v", "ts"]),
        ("already", "add_column", ["v", pl.String]),
        ("needs a default", "add_column", ["n", pl.Int8, None, True]),
        ("default", "add_column", ["n", pl.Int8, 300]),
        ("every value", "widen_column", ["ts", pl.UInt64]),
        ("every value", "widen_column", ["ts", pl.Float32]),
        ("key", "widen_column", ["id", pl.Float64]),
        ("overlaps", "add_range", [15, 30]),
        ("exactly", "drop_range", [0, 20]),
        ("auto_compact", "set_property", ["auto_compact", 3]),
    ],
)
def test_a_bad_change_refuses_the_whole_alteration(memory_location, cause, method, arguments):
    table = make(memory_location)
    with pytest.raises(lh.DefinitionError, match=cause), table.alter() as change:
        change.add_column("fine", pl.Int8)
        getattr(change, method)(*arguments)
    assert table.schema == SCHEMA


@pytest.mark.parametrize("table_type", ["mor", "cow"])
def test_a_dropped_range_loses_its_rows_and_comes_back_empty(memory_location, table_type):
    table = make(memory_location, table_type=table_type)
    with table.alter() as change:
        change.drop_range(0, 10)
        change.add_range(20, None)
    with pytest.raises(lh.DataError, match="no range"):
        table.upsert([{"id": 3, "p": 1}])
    with table.alter() as change:
        change.add_range(0, 5)
    table.upsert([{"id": 3, "p": 99}])
    assert rows_of(table) == [(2, 5, 11, "b"), (3, None, 99, None)]


def test_one_interval_of_every_can_be_dropped(memory_location):
    table = memory_location.create({"id": pl.Date}, partition_by=lh.Range("id", every="1mo"))
    table.upsert([{"id": date(2024, 1, 31)}, {"id": date(2024, 2, 1)}])
    with table.alter() as change:
        change.drop_range(date(2024, 1, 1), date(2024, 2, 1))
    assert rows_of(table) == [(date(2024, 2, 1),)]


def test_a_replayed_alteration_is_skipped(memory_location):
    table = make(memory_location)
    for replayed in (False, True):
        with table.alter(batch_id=("migrations", 1)) as change:
            change.rename_column("v", "value")
        assert change.result.replayed == replayed


@pytest.mark.parametrize("table_type", ["mor", "cow"])
def test_repartition_keeps_rows_tombstones_and_old_versions(location, table_type):
    table = make(location, table_type=table_type)
    version = table.apply_changes([{"id": 3, "ts": 9, "op": "d"}]).version
    before = rows_of(table)
    table.repartition("v")
    assert sorted(table.files().filter(kind="base")["tablet"]) == ["v=a", "v=b"]
    table.upsert([{"id": 3, "ts": 8, "p": 99, "v": "c"}])
    assert rows_of(table) == rows_of(table, as_of=version) == before
    assert table.changes(version).collect().is_empty()
    assert table.verify().ok


def test_repartition_refuses_ranges_that_miss_a_row_and_can_remove_all_levels(memory_location):
    table = make(memory_location)
    with pytest.raises(lh.DataError, match="p=11"):
        table.repartition(lh.Range("p", bounds=[(0, 5)]))
    assert len(table.partition_by) == 2
    table.repartition(None)
    assert (table.partition_by, table.files().height, len(rows_of(table))) == ((), 1, 2)
