"""Writes, compactions and scans whose tasks run in other processes."""

import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import polars as pl
import pytest

import lakehouse as lh
from lakehouse.write import inputs
from tests.format.samples import assert_same_rows, rows_of

SCHEMA = {"id": pl.Int64, "v": pl.String}


@pytest.fixture(scope="module")
def workers():
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        yield pool


def batch(value, keys):
    return pl.DataFrame({"id": list(keys)}).with_columns(v=pl.lit(value))


@pytest.mark.parametrize("storage", ["local_location", "s3_location"])
def test_an_executor_writes_compacts_and_repartitions(request, storage, workers, monkeypatch):
    monkeypatch.setattr(inputs, "CHUNK_BYTES", 400)
    table = request.getfixturevalue(storage).create(SCHEMA, auto_compact=False)
    assert table.insert(batch("a", range(100)), executor=workers) == lh.WriteResult(1, 100)
    table.upsert(batch("b", range(50, 150)), executor=workers)
    assert table.compact(full=True, executor=workers)
    table.repartition(lh.Bucket("id", 2), executor=workers)
    assert table.files()["kind"].to_list() == ["base", "base"]
    assert_same_rows(table.scan(), pl.concat([batch("a", range(50)), batch("b", range(50, 150))]))
    with pytest.raises(lh.DataError, match=f"{table.uri}.*id=7 already exists"):
        table.insert(batch("c", [7]), executor=workers)


def test_workers_stage_and_one_process_commits(local_location, workers):
    table = local_location.create(SCHEMA)
    write = table.distributed_write()
    parts = list(workers.map(write.stage, [batch("a", [1, 2]), batch("b", [2, 3])]))
    table.upsert(batch("meanwhile", [3, 4]))
    assert len(rows_of(table)) == 2
    staged = [each for part in parts for each in part]
    assert write.commit(staged, batch_id=("job", 1)).rows == 4
    assert write.commit(staged, batch_id=("job", 1)).replayed
    assert rows_of(table) == [(1, "a"), (2, "b"), (3, "b"), (4, "meanwhile")]
    assert table.verify().ok


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("insert_ignore", [(1, "old"), (2, "old"), (3, "new")]),
        ("update_ignore", [(1, "old"), (2, "new")]),
        ("delete", [(1, "old")]),
        ("overwrite", [(2, "new"), (3, "new")]),
    ],
)
def test_each_mode_acts_as_the_write_of_its_name(memory_location, mode, expected):
    table = memory_location.create(SCHEMA)
    table.upsert(batch("old", [1, 2]))
    write = table.distributed_write(mode)
    staged = pickle.loads(pickle.dumps(write)).stage(batch("new", [2, 3]))
    write.commit(pickle.loads(pickle.dumps(staged)))
    assert rows_of(table) == expected


def test_a_strict_insert_is_refused_for_a_key_from_two_workers_or_a_racing_writer(memory_location):
    table = memory_location.create(SCHEMA)
    write = table.distributed_write("insert")
    one, other = write.stage(batch("a", [1])), write.stage(batch("b", [1]))
    with pytest.raises(lh.DataError, match="id=1"):
        write.commit(one + other)
    table.insert(batch("racer", [1]))
    with pytest.raises(lh.ConflictError):
        write.commit(one)
    assert rows_of(table) == [(1, "racer")]
