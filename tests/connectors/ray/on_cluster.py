"""Run by test_ray.py, with no network but loopback."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import Executor
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pytest
import ray
from polars.testing import assert_frame_equal

import lakehouse as lh
from lakehouse.connectors.ray import ray_executor, read_lakehouse, write_lakehouse
from lakehouse.write import inputs
from tests.connectors.isolation import require_isolation
from tests.connectors.ray import faults

SCHEMA = {"id": pl.Int64, "ts": pl.Int64, "name": pl.String}


@pytest.fixture(scope="module", autouse=True)
def address():
    require_isolation()
    assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        ray.init(
            "local",
            num_cpus=2,
            include_dashboard=False,
            object_store_memory=200 * 2**20,
            _temp_dir=folder,
        )
        ray.data.DataContext.get_current().enable_progress_bars = False
        yield ray.get_runtime_context().gcs_address
        ray.shutdown()


def create(location):
    return location.create(
        SCHEMA, precombine="ts", partition_by=lh.Bucket("id", 4), auto_compact=False
    )


@pytest.fixture
def table(local_location):
    return create(local_location)


def rows(ids, ts=1):
    frame = pl.DataFrame({"id": ids}, schema={"id": pl.Int64})
    return frame.with_columns(ts=pl.lit(ts, pl.Int64), name=pl.format("{}@{}", "id", pl.lit(ts)))


def dataset(*frames):
    return ray.data.from_arrow([frame.to_arrow() for frame in frames])


def collected(data):
    return pl.concat(map(pl.DataFrame, data.iter_batches(batch_size=None, batch_format="pyarrow")))


def assert_holds(table, *frames):
    assert_frame_equal(table.scan().collect(), pl.concat(frames), check_row_order=False)


class Killing(Executor):
    def __init__(self, executor, marker):
        self.executor, self.marker, self.tasks = executor, marker, 0

    def submit(self, function, *args):
        self.tasks += 1
        return self.executor.submit(faults.die_once_after, self.marker, function, *args)


def test_a_load_survives_a_killed_worker_and_commits_once(table, tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "CHUNK_BYTES", 50_000)
    with ray_executor() as executor:
        killing = Killing(executor, tmp_path / "killed")
        data = pl.concat([rows(range(5000), 2), rows(range(4000, 9000))])
        result = table.upsert(data, executor=killing)
    assert killing.marker.exists() and killing.tasks > 2
    assert (result.version, result.rows) == (1, 10_000)
    assert_holds(table, rows(range(5000), 2), rows(range(5000, 9000)))
    assert table.verify().ok


def test_compaction_and_repartitioning_survive_killed_workers(table, tmp_path):
    table.upsert(rows(range(3000)))
    table.upsert(rows(range(1000), 2))
    table.delete(list(range(2000, 3000)))
    with ray_executor() as executor:
        assert table.compact(full=True, executor=Killing(executor, tmp_path / "first"))
        assert table.files()["dead_rows"].sum() == 0
        table.repartition(lh.Bucket("id", 3), executor=Killing(executor, tmp_path / "second"))
    assert (tmp_path / "first").exists() and (tmp_path / "second").exists()
    assert table.partitions().height == 3
    assert_holds(table, rows(range(1000), 2), rows(range(1000, 2000)))


def test_a_worker_that_is_not_replaced_fails_the_write_whole(table, tmp_path):
    with (
        ray_executor(max_retries=0) as executor,
        pytest.raises(lh.LakehouseError, match="Ray could not finish a task"),
    ):
        table.upsert(rows([1]), executor=Killing(executor, tmp_path / "killed"))
    assert table.version == 0


def test_a_task_s_own_error_arrives_as_it_was_raised(table):
    with ray_executor() as executor, pytest.raises(lh.DataError, match="'id' is null") as caught:
        table.upsert(rows([1, None]), executor=executor)
    assert type(caught.value) is lh.DataError


def test_the_executor_leaves_a_connection_that_it_did_not_make(address):
    with ray_executor(address) as executor:
        assert list(executor.map(pow, [2, 3], [3, 2])) == [8, 9]
    assert ray.is_initialized()
    with pytest.raises(RuntimeError, match="after shutdown"):
        executor.submit(abs, 1)
    with pytest.raises(lh.DefinitionError, match="another Ray cluster"), ray_executor("local"):
        pass


def test_the_command_line_compacts_on_the_cluster(table, address):
    table.upsert(rows(range(100)))
    table.upsert(rows(range(50), 2))
    command = [sys.executable, "-m", "lakehouse", "compact", table.uri, "--full", "--json"]
    output = subprocess.check_output([*command, "--ray", address], text=True)
    assert [json.loads(line) for line in output.splitlines()]
    assert set(table.files()["kind"]) == {"base"}
    assert_holds(table, rows(range(50), 2), rows(range(50, 100)))


def test_a_dataset_holds_one_version_in_many_blocks(table):
    table.upsert(rows(range(1000)))
    table.delete(list(range(100)))
    data = read_lakehouse(table, task_bytes=1)
    table.upsert(rows(range(2000), 2))
    assert data.count() == 900
    assert data.materialize().num_blocks() >= 4
    assert collected(data.sort("name")).equals(rows(range(100, 1000)).sort("name"))


def test_a_read_takes_columns_a_condition_and_a_version(table):
    table.upsert(rows(range(100)))
    table.upsert(rows(range(100), 2))
    data = read_lakehouse(table, ["name"], pl.col("id") < 2, as_of=1)
    assert data.count() == 2
    assert sorted(collected(data).rows()) == [("0@1",), ("1@1",)]
    empty = read_lakehouse(table, ["name", "id"], as_of=0)
    assert (empty.count(), empty.schema().names) == (0, ["name", "id"])


def test_values_of_every_kind_pass_through_ray_unchanged(local_location):
    frame = pl.DataFrame(
        {
            "id": [1, 2],
            "big": [2**63 - 1, None],
            "price": [Decimal("1.25"), None],
            "day": [date(9999, 12, 31), None],
            "at": [datetime(2024, 1, 1, tzinfo=UTC), None],
            "blob": [b"\0\xff", None],
            "tags": [["a", None], None],
            "point": [{"x": float("nan")}, None],
            "kind": pl.Series(["a", None], dtype=pl.Enum(["a", "b"])),
        }
    )
    source, copy = (local_location.child(name).create(frame.schema) for name in "ab")
    source.upsert(frame)
    write_lakehouse(read_lakehouse(source), copy)
    assert_holds(copy, frame)


def test_each_mode_is_one_commit(table):
    def write(mode, *frames, where=None):
        before = table.version
        result = write_lakehouse(dataset(*frames), table, mode, where, rows_per_task=1)
        assert result.version == before + 1
        return result

    write("insert", rows([1, 2]), rows([3]))
    write("upsert", rows([1], 3), rows([1, 2], 2))
    assert write("insert_ignore", rows([3], 9), rows([4])).skipped == 1
    write("update", rows([4], 0))
    write("delete", rows([2]).select("id"))
    assert_holds(table, rows([1], 3), rows([3]), rows([4], 0))
    write("overwrite", rows([5]), where=pl.col("id") > 1)
    assert_holds(table, rows([1], 3), rows([5]))
    write("overwrite", rows([]))
    assert_holds(table, rows([]))


def test_a_refused_block_refuses_the_dataset(table):
    table.upsert(rows([1]))
    with pytest.raises(lh.DataError, match="already exists"):
        write_lakehouse(dataset(rows([2]), rows([1])), table, "insert", rows_per_task=1)
    with pytest.raises(lh.DataError, match="only some blocks have the column 'name'"):
        write_lakehouse(dataset(rows([2]), rows([2]).drop("name")), table)
    assert table.version == 1


def test_blocks_may_type_their_nulls_differently(table):
    blocks = [pa.table({"id": [1], "name": [None]}), pa.table({"id": [2], "name": ["b"]})]
    write_lakehouse(ray.data.from_arrow(blocks), table)
    assert table.scan().sort("id").collect().rows() == [(1, None, None), (2, None, "b")]


def test_a_repeated_batch_is_skipped(table):
    for replayed in (False, True):
        result = write_lakehouse(dataset(rows([1])), table, "insert", batch_id=("load", 1))
        assert (result.version, result.replayed) == (1, replayed)


def test_a_dataset_reaches_s3_though_a_worker_is_killed(s3_location, tmp_path):
    table, marker = create(s3_location), tmp_path / "killed"

    def fill(batch):
        if 500 in batch["id"]:
            faults.die_once(marker)
        return rows(batch["id"]).to_arrow()

    data = ray.data.range(1000, override_num_blocks=4).map_batches(fill, batch_size=None)
    assert write_lakehouse(data, table, "insert", rows_per_task=250).version == 1
    assert marker.exists()
    assert collected(read_lakehouse(table)).sort("id").equals(rows(range(1000)))


def test_a_table_that_the_workers_cannot_see_is_refused(memory_location):
    table = create(memory_location)
    with pytest.raises(lh.LakehouseError, match="worker"):
        write_lakehouse(dataset(rows([1])), table)
    assert table.version == 0


def test_the_example_runs(address, tmp_path):
    command = [sys.executable, "examples/ray_load.py", tmp_path / "readings", "--address", address]
    assert "20000 rows, 1000 of them corrected" in subprocess.check_output(command, text=True)
