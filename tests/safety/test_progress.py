"""Nobody starves beside a busy writer, and costs do not follow the size or age of a table."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from random import Random

import polars as pl
import pytest

import lakehouse as lh
from lakehouse.format import transaction
from tests.safety import hooks
from timeline import Storage

SCHEMA = {"id": pl.Int64, "v": pl.Int64}
LOST_RACES = 12


def load(keys, value=0):
    return pl.select(id=pl.int_range(keys.start, keys.stop), v=pl.lit(value, pl.Int64))


class BusyWriter:
    """Wins a race against each of the next attempts to commit, and counts the loser's files."""

    def __init__(self, patch, location, races):
        self.expected, self.data_files = {}, 0
        self._table, self._races, self._writing = location.open(), races, False
        self._random, self._values = Random(0), count(1)
        hooks.without_threads_or_pauses(patch)
        hooks.around_storage_calls(patch, self._call)

    @contextmanager
    def _call(self, verb, path):
        if not self._writing:
            self.data_files += verb == "write" and path.endswith(".parquet")
            if verb == "create" and self._races():
                key, value = self._random.randrange(1000), next(self._values)
                self._writing, self.expected[key] = True, value
                self._table.upsert([{"id": key, "v": value}])
                self._writing = False
        yield


def first(races):
    attempts = count()
    return lambda: next(attempts) < races


@pytest.fixture(params=["settled", "pending"])
def table(request, memory_location, monkeypatch):
    table = memory_location.create(SCHEMA, auto_compact=False)
    table.upsert(load(range(1000)))
    table.upsert(load(range(500)))
    if request.param == "pending":
        hooks.keep_logs_pending(monkeypatch)
    return table


def values(table):
    return dict(table.scan().collect().rows())


def test_compaction_rewrites_once_however_many_races_it_loses(table, memory_location, monkeypatch):
    writer = BusyWriter(monkeypatch, memory_location, first(LOST_RACES))
    before = set(table.files()["path"])
    assert table.compact(full=True).jobs
    assert (len(writer.expected), writer.data_files) == (LOST_RACES, 1)
    assert before.isdisjoint(table.files()["path"])
    assert values(table) == dict.fromkeys(range(1000), 0) | writer.expected
    assert table.verify().problems == ()


def test_a_strict_insert_is_staged_once_however_many_races_it_loses(
    table, memory_location, monkeypatch
):
    writer = BusyWriter(monkeypatch, memory_location, first(LOST_RACES))
    table.insert(load(range(1000, 2000)))
    assert (len(writer.expected), writer.data_files) == (LOST_RACES, 1)
    assert values(table) == dict.fromkeys(range(2000), 0) | writer.expected


def test_only_a_write_that_read_rows_can_run_out_of_retries(table, memory_location, monkeypatch):
    monkeypatch.setattr(transaction, "MAX_RACES", 3)
    writer = BusyWriter(monkeypatch, memory_location, first(4 + LOST_RACES))
    with pytest.raises(lh.ConflictError, match="nothing was written"):
        table.insert([{"id": -1, "v": 0}])
    table.upsert([{"id": -2, "v": 0}])
    assert values(table) == dict.fromkeys([-2, *range(1000)], 0) | writer.expected


def test_compaction_and_a_strict_insert_finish_beside_ten_commits_a_second(shared_location):
    table = shared_location.create(SCHEMA, auto_compact=False)
    table.upsert(load(range(200_000)))
    table.upsert(load(range(100_000)))
    other, expected = shared_location.open(), {}
    started, finished = threading.Event(), threading.Event()

    def write():
        random = Random(0)
        for value in range(1, 3000):
            other.upsert([{"id": (key := random.randrange(200_000)), "v": value}])
            expected[key] = value
            started.set()
            if finished.wait(0.1):
                return True
        return False

    with ThreadPoolExecutor(1) as pool:
        was_still_writing = pool.submit(write)
        try:
            assert started.wait(120)
            assert table.compact(full=True).jobs
            table.insert(load(range(200_000, 300_000)))
        finally:
            finished.set()
    assert was_still_writing.result()
    assert values(table) == dict.fromkeys(range(300_000), 0) | expected


def test_one_row_into_a_table_ten_times_as_large_moves_no_more_bytes(memory_location, monkeypatch):
    moved, read_range, write = [], Storage.read_range, Storage.write
    monkeypatch.setattr(
        Storage, "read_range", lambda s, p, a, b: moved.append(b - a) or read_range(s, p, a, b)
    )
    monkeypatch.setattr(Storage, "write", lambda s, p, d: moved.append(len(d)) or write(s, p, d))

    def cost(table_type, rows):
        place = memory_location.child(f"{table_type}{rows}")
        settings = {"table_type": table_type, "properties": {"target_file_bytes": 160_000}}
        place.create(SCHEMA, **settings).upsert(load(range(rows)))
        moved.clear()
        place.open().upsert([{"id": 7, "v": 1}])
        place.open().update([{"id": 8, "v": 1}])
        return sum(moved)

    for table_type in ("mor", "cow"):
        assert 0 < cost(table_type, 400_000) < 1.2 * cost(table_type, 40_000)
