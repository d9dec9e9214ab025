"""Faults that users of other table formats have reported. Rows are (key, precombine, value)."""

import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest

import lakehouse as lh
from tests.format.samples import act_large, rows_of

SCHEMA = {"id": pl.Int64, "ts": pl.Int64, "v": pl.String}
X = pl.col("x")


def rows(*tuples):
    return pl.DataFrame(tuples, SCHEMA, orient="row")


@pytest.fixture(params=["mor", "mor with pending logs", "cow"])
def create(request, local_location, monkeypatch):
    if "pending" in request.param:
        act_large(monkeypatch)

    def create(schema=SCHEMA, **settings):
        precombine = "ts" if "ts" in schema else None
        return local_location.create(
            schema, precombine=precombine, table_type=request.param[:3], **settings
        )

    return create


def test_duplicates_in_a_batch_leave_one_row(create):
    table = create()
    table.upsert(rows((9, 7, "x"), (9, 6, "y")))
    assert rows_of(table) == [(9, 7, "x")]


def test_a_row_that_changes_partition_leaves_the_old_one(create):
    table = create(partition_by="v")
    for row in ((1, 1, "jan"), (1, 3, "feb"), (1, 2, "jan")):
        table.upsert(rows(row))
    assert table.scan().filter(v="jan").collect().is_empty()
    assert rows_of(table) == [(1, 3, "feb")]


def test_compaction_remembers_a_delete(create):
    table = create()
    table.upsert(rows((1, 2, "a")))
    table.apply_changes([{"id": 1, "ts": 9, "op": "d"}])
    table.compact(full=True)
    table.upsert(rows((1, 5, "late")))
    assert rows_of(table) == []


def test_compaction_keeps_the_winner_of_a_tie(create):
    table = create(auto_compact=False)
    table.upsert(rows((1, 1, "z")))
    table.upsert(rows((1, 1, "a")))
    assert rows_of(table) == [(1, 1, "a")]
    table.compact(full=True)
    assert rows_of(table) == [(1, 1, "a")]


def test_a_write_during_compaction_stays(local_location):
    table = local_location.create(SCHEMA, auto_compact=False)
    table.upsert(rows((1, 1, "a"), (2, 1, "a")))
    table.upsert(rows((1, 2, "b")))
    meanwhile = [rows((2, 2, "c"), (50, 1, "c"))]
    table.compact(full=True, progress=lambda *_: meanwhile and table.upsert(meanwhile.pop()))
    assert rows_of(table) == [(1, 2, "b"), (2, 2, "c"), (50, 1, "c")]


def test_clean_spares_the_files_of_a_slow_writer_and_of_a_compaction(create):
    table = create(partition_by="v", auto_compact=False)
    table.upsert(rows((1, 1, "a"), (2, 1, "a"), (3, 1, "b")))
    table.apply_changes([{"id": 3, "ts": 9, "op": "d"}, {"id": 1, "ts": 2, "v": "b", "op": "u"}])
    slow = table.distributed_write()
    staged = slow.stage(rows((3, 5, "late"), (4, 1, "c")))
    table.compact(full=True, progress=lambda *_: table.clean(timedelta(0)))
    table.clean(timedelta(0))
    slow.commit(staged)
    assert rows_of(lh.open_table(table.uri)) == [(1, 2, "b"), (2, 1, "a"), (4, 1, "c")]
    assert table.verify().ok


def test_a_change_reader_gets_a_commit_that_started_earlier_and_ended_later(create):
    table = create()
    feed, first = table.follow(0), table.distributed_write()
    staged = first.stage(rows((1, 1, "first")))
    table.upsert(rows((2, 1, "second")))
    assert next(feed)[1].collect().rows() == [(2, 1, "second", "insert")]
    first.commit(staged)
    assert next(feed)[1].collect().rows() == [(1, 1, "first", "insert")]


def test_a_replayed_batch_changes_nothing_even_after_clean(create, caplog):
    table = create()
    for number in (1, 2):
        table.upsert(rows((1, 1, str(number))), batch_id=("feed", number))
    table.compact(full=True)
    table.clean(timedelta(0))
    with caplog.at_level(logging.WARNING, "lakehouse"):
        assert lh.open_table(table.uri).upsert(rows((1, 1, "1")), batch_id=("feed", 1)).replayed
    assert "batch 1 of 'feed'" in caplog.text
    assert rows_of(table) == [(1, 1, "2")]


def test_of_two_handles_that_insert_one_key_exactly_one_fails(create):
    uri = create().uri
    with ThreadPoolExecutor(2) as pool:
        calls = [pool.submit(lh.open_table(uri).insert, rows((1, 1, "a"))) for _ in range(2)]
    assert {type(call.exception()) for call in calls} == {type(None), lh.DataError}
    assert lh.scan(uri).collect().height == 1


def test_a_null_key_is_named_and_nothing_is_committed(create):
    table = create()
    with pytest.raises(lh.DataError, match="'id'"):
        table.upsert(rows((1, 1, "a"), (None, 1, "b")))
    assert table.version == 0


@pytest.mark.parametrize(
    ("value", "dtype", "encodings"),
    [
        ("a", pl.String, [pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())]),
        (1, pl.Int64, [pa.int32(), pa.int64(), pa.uint8()]),
    ],
)
def test_a_key_is_one_key_in_every_encoding(create, value, dtype, encodings):
    table = create({"id": dtype}, partition_by=lh.Bucket("id", 64))
    for encoding in encodings:
        table.upsert(pa.table({"id": pa.array([value], encoding)}))
    assert rows_of(table) == [(value,)]
    assert table.partitions().height == 1


@pytest.mark.parametrize("year", [2024, 9999])
def test_statistics_are_not_rounded_in_a_checkpoint(create, year):
    table = create({"id": pl.Int64, "x": pl.Datetime("us")})
    table.upsert([{"id": 1, "x": datetime(year, 1, 1, microsecond=900)}])
    table.repartition("id")
    assert list(Path(table.uri).glob("_checkpoints/*"))
    assert (
        lh.scan(table.uri).filter(datetime(year, 1, 1, microsecond=500) < X).collect().height == 1
    )


def test_null_and_nan_are_not_hidden_by_statistics(create):
    table = create({"id": pl.Int64, "x": pl.Float64})
    table.upsert([{"id": 1, "x": 5}, {"id": 2, "x": None}])
    assert table.delete_where(X != 5).rows == 0
    table.upsert([{"id": 3, "x": float("nan")}])
    table.compact(full=True)
    everything = table.scan().collect()
    assert everything.height == 3
    for condition in (X > 5, X != 5, X <= 5, ~(X <= 5), float("nan") == X, X.is_nan()):
        assert table.scan().filter(condition).collect().equals(everything.filter(condition))


def test_a_filter_applies_after_the_merge(create):
    table = create(auto_compact=False)
    table.upsert(rows((1, 1, "a"), (2, 1, "c")))
    table.compact(full=True)
    table.upsert(rows((1, 1, "b")))
    assert [table.scan().filter(v=value).collect().height for value in "ab"] == [0, 1]


def test_an_upsert_after_alter_updates(create):
    table = create()
    table.upsert(rows((1, 1, "a")))
    with table.alter() as change:
        change.add_column("w", pl.String)
    table.upsert([{"id": 1, "ts": 1, "v": "a", "w": "new"}])
    assert rows_of(table) == [(1, 1, "a", "new")]


@pytest.mark.parametrize("table_type", ["mor", "cow"])
def test_one_row_into_a_large_table_needs_one_of_its_files(local_location, table_type):
    table = local_location.create(
        SCHEMA, precombine="ts", table_type=table_type, properties={"target_file_bytes": 20_000}
    )
    table.upsert(pl.select(id=pl.int_range(20_000), ts=1, v=pl.lit("a")))
    table.compact(full=True)
    paths = [Path(table.uri, path) for path in table.files()["path"]]
    others = [path for path in paths if 12_345 not in pl.read_parquet(path)["id"]]
    for path in others:
        path.unlink()
    table = lh.open_table(table.uri)
    table.upsert([{"id": 12_345, "ts": 2}])
    assert len(others) > 10
    assert table.get(12_345).rows() == [(12_345, 2, "a")]


def test_opening_costs_the_same_after_many_commits(memory_location, monkeypatch):
    table = memory_location.create(SCHEMA)
    storage, reads = type(table._store.storage), []
    read = storage.read
    monkeypatch.setattr(storage, "read", lambda *call: reads.append(call) or read(*call))

    def reads_to_open_at(version):
        for number in range(table.version, version):
            table.upsert([], batch_id=("feed", number))
        reads.clear()
        assert memory_location.open().version == version
        return len(reads)

    assert 0 < reads_to_open_at(10) == reads_to_open_at(300)


def test_a_forked_child_is_told_to_use_spawn(local_location):
    program = """
import os, sys, polars as pl, lakehouse as lh
table = lh.create_table(sys.argv[1], {"id": pl.Int64}, "id")
table.upsert([{"id": 1}])
if os.fork():
    os.wait()
else:
    try:
        table.upsert([{"id": 2}])
    except lh.LakehouseError as error:
        print(error, flush=True)
    os._exit(0)
"""
    command = [sys.executable, "-c", program, local_location.uri]
    assert "spawn" in subprocess.check_output(command, text=True, timeout=120)


def test_a_duplicate_insert_is_noticed(create):
    table = create()
    table.insert(rows((1, 1, "old")))
    with pytest.raises(lh.DataError, match="id=1"):
        table.insert(rows((1, 2, "new"), (2, 2, "new")))
    assert rows_of(table) == [(1, 1, "old")]
    assert table.insert(rows((1, 2, "new"), (2, 2, "new")), on_conflict="ignore").skipped == 1
    assert rows_of(table) == [(1, 1, "old"), (2, 2, "new")]
