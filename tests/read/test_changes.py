from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

import lakehouse as lh

SCHEMA = {"id": pl.Int64, "v": pl.String}


def changes(table, *versions):
    return table.changes(*versions).collect().sort("id", "_change_type").rows()


@pytest.mark.parametrize("table_type", ["mor", "cow"])
def test_changes_are_net_for_each_key(location, table_type):
    table = location.create(SCHEMA, table_type=table_type)
    start = table.upsert([{"id": key, "v": "a"} for key in range(1, 5)]).version
    table.upsert([{"id": key, "v": "b"} for key in (1, 2, 5, 6)])
    table.upsert([{"id": 1, "v": "c"}, {"id": 2, "v": "a"}])
    end = table.delete([3, 6]).version
    table.compact(full=True)
    assert changes(table, start) == [
        (1, "c", "update_postimage"),
        (1, "a", "update_preimage"),
        (3, "a", "delete"),
        (5, "b", "insert"),
    ]
    assert changes(table, end) == changes(table, start, start) == []
    inserted = table.changes(start).filter(_change_type="insert").select("id")
    assert inserted.collect().rows() == [(5,)]


def test_changes_have_the_schema_of_until(memory_location):
    table = memory_location.create({**SCHEMA, "gone": pl.Int8})
    start = table.upsert([{"id": 1, "v": "a", "gone": 1}, {"id": 2, "v": "a", "gone": 1}]).version
    with table.alter() as change:
        change.rename_column("v", "value")
        change.drop_column("gone")
        change.add_column("n", pl.Int8, default=7)
    table.delete([1])
    assert table.changes(start).collect().to_dicts() == [
        {"id": 1, "value": "a", "n": 7, "_change_type": "delete"}
    ]
    assert table.changes(0, start).collect().columns == ["id", "v", "gone", "_change_type"]


def test_changes_do_not_read_untouched_files(local_location):
    table = local_location.create(SCHEMA, partition_by=lh.Range("id", every=10), table_type="cow")
    start = table.upsert([{"id": key, "v": "a"} for key in range(30)]).version
    table.upsert([{"id": 15, "v": "b"}])
    for path in table.files().filter(pl.col("tablet") != "id_from=10")["path"]:
        Path(table.uri, path).unlink()
    assert len(changes(local_location.open(), start)) == 2


def test_changes_refuse_a_backward_or_cleaned_span(memory_location):
    table = memory_location.create(SCHEMA)
    for value in "abc":
        table.upsert([{"id": 1, "v": value}])
    with pytest.raises(lh.DefinitionError, match="since"):
        table.changes(2, 1)
    table.clean(retain=timedelta(0))
    with pytest.raises(lh.NotFoundError, match="cleaned"):
        table.changes(1)


def test_follow_gives_each_change_once_and_resumes_from_a_stored_version(memory_location):
    table = memory_location.create(SCHEMA)
    table.upsert([{"id": 1, "v": "a"}])
    feed = table.follow(0, interval=0.01)
    stored, first = next(feed)
    table.compact(full=True)
    table.upsert([{"id": 2, "v": "b"}])
    assert first.collect().rows() == [(1, "a", "insert")]
    for follower in (feed, memory_location.open().follow(stored)):
        version, second = next(follower)
        assert (version, second.collect().rows()) == (table.version, [(2, "b", "insert")])
