from contextlib import contextmanager
from datetime import timedelta
from itertools import count

import polars as pl
import pytest

import lakehouse as lh
from tests.format.samples import assert_same_rows, rows_of, stored_files
from tests.safety import hooks
from timeline import clock

SCHEMA = {"id": pl.Int64, "ts": pl.Int64}


def batch(keys, ts):
    return pl.DataFrame({"id": list(keys)}).with_columns(ts=pl.lit(ts, pl.Int64))


def untidy(location, **settings):
    table = location.create(SCHEMA, precombine="ts", auto_compact=False, **settings)
    for ts in range(3):
        table.upsert(batch(range(ts, 400, ts + 1), ts))
    table.delete(range(0, 400, 50))
    return table


def test_full_compaction_leaves_only_live_rows_in_base_files(location):
    table = untidy(location, partition_by=lh.Bucket("id", 2))
    version, before = table.version, rows_of(table)
    assert table.compact(full=True).version == table.version > version
    files = table.files().select("kind", "pending", "dead_rows")
    assert files.rows() == [("base", False, 0)] * 2
    assert rows_of(table) == rows_of(table, as_of=version) == before
    assert set(table.history()["action"][version + 1 :]) == {"compaction"}
    assert table.verify().ok


def test_with_no_work_there_is_no_commit(memory_location):
    assert not memory_location.child("empty").create(SCHEMA).compact(full=True)
    table = untidy(memory_location.child("full"))
    version = table.compact(full=True).version
    assert not table.compact(full=True)
    assert table.version == version


def test_a_dry_run_reports_work_and_writes_nothing(memory_location):
    table = untidy(memory_location)
    before = stored_files(memory_location)
    planned = table.compact(dry_run=True)
    assert stored_files(memory_location) == before
    assert planned.jobs
    assert table.compact().jobs == planned.jobs


def test_a_budget_slows_compaction_but_does_not_stop_it(memory_location):
    table = untidy(memory_location, partition_by=lh.Bucket("id", 3))
    before, rounds = rows_of(table), []
    while result := table.compact(full=True, budget_bytes=1):
        rounds.append(len(result.jobs))
    assert max(rounds) == 1 < len(rounds)
    assert table.files()["kind"].to_list() == ["base"] * 3
    assert rows_of(table) == before


def test_little_memory_means_more_tasks_and_the_same_rows(memory_location):
    table, calls = untidy(memory_location), []
    before = rows_of(table)
    table.compact(full=True, memory_bytes=4_000, progress=lambda *call: calls.append(call))
    assert calls == [(done + 1, len(calls)) for done in range(len(calls))]
    assert len(calls) > 1
    assert rows_of(table) == before
    assert table.verify().ok


@pytest.mark.parametrize("table_type", ["mor", "cow"])
def test_base_files_split_as_they_grow_and_cold_ones_are_left_alone(memory_location, table_type):
    table = memory_location.create(
        SCHEMA, table_type=table_type, properties={"target_file_bytes": 1_600}
    )
    table.upsert(batch(range(1_000), 0))
    table.compact(full=True)
    before = set(table.files()["path"])
    table.upsert(batch([555], 1))
    table.compact(full=True)
    assert len(before) >= 8
    assert len(before - set(table.files()["path"])) == 1


def test_inline_maintenance_keeps_the_number_of_files_small(memory_location):
    table = memory_location.create(SCHEMA)
    for key in range(40):
        table.upsert(batch([key], 0))
        assert table.files().height <= 18
    assert_same_rows(table.scan(), batch(range(40), 0))


@pytest.mark.parametrize("table_type", ["mor", "cow"])
def test_only_old_tombstones_expire(memory_location, monkeypatch, table_type):
    table = memory_location.create(SCHEMA, precombine="ts", table_type=table_type)
    table.apply_changes([{"id": 1, "ts": 9, "op": "d"}])
    later = clock.now
    monkeypatch.setattr(clock, "now", lambda: later() + 2 * clock.DAY)
    table.apply_changes([{"id": 2, "ts": 9, "op": "d"}])
    table.upsert(batch([1, 2], 4))
    assert table.compact(expire_tombstones=timedelta(days=1)).expired_tombstones == 1
    assert rows_of(table) == []
    table.upsert(batch([1, 2], 5))
    assert rows_of(table) == [(1, 5)]


def test_a_compaction_that_fills_the_disk_gives_the_space_back(local_location, monkeypatch):
    table = local_location.create(SCHEMA, partition_by=lh.Bucket("id", 4), auto_compact=False)
    table.upsert(batch(range(100), 0))
    table.delete(list(range(30)))
    before, written = table._store.storage.files(), count()

    @contextmanager
    def fill(verb, path):
        yield
        if verb == "write" and next(written) == 0:
            raise OSError("No space left on device")

    hooks.around_storage_calls(monkeypatch, fill)
    with pytest.raises(lh.StorageError, match="No space"):
        table.compact(full=True)
    assert table._store.storage.files() == before
