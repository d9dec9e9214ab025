import pickle
from datetime import timedelta, timezone

import polars as pl
import pytest

import lakehouse as lh
from tests.format.samples import act_large, rows_of

SCHEMA = {"id": pl.Int64, "v": pl.String}
ID = pl.col("id")


def put(table, value, keys):
    return table.upsert([{"id": key, "v": value} for key in keys]).version


@pytest.mark.parametrize("pending", [False, True])
def test_queries_over_masked_files_equal_those_over_a_frame(location, monkeypatch, pending):
    if pending:
        act_large(monkeypatch)
    table = location.create(SCHEMA)
    assert table.scan().collect().schema == SCHEMA
    put(table, "a", range(10))
    put(table, "b", range(0, 12, 3))
    table.delete([1, 3])
    scan = table.scan()
    rows = scan.collect().lazy()
    for query in (
        lambda frame: frame.select(pl.len()),
        lambda frame: frame.select(one=pl.lit(1), n=pl.len()),
        lambda frame: frame.head(3).select(pl.len()),
        lambda frame: frame.slice(6, 5).select(pl.len()),
        lambda frame: frame.tail(2).select(pl.len()),
        lambda frame: frame.filter(v="b").select(pl.len()),
        lambda frame: frame.filter(ID.max() == ID),
        lambda frame: frame.with_row_index().filter(ID >= 0).select(pl.col("index").max()),
        lambda frame: frame.group_by("v").agg(ID.sum()).sort("v"),
        lambda frame: frame.join(frame.filter(v="b"), on="v").select(ID.sum()),
    ):
        for engine in ("in-memory", "streaming"):
            assert query(scan).collect(engine=engine).equals(query(rows).collect())


def test_a_handle_sees_new_commits_and_a_lazy_frame_does_not(location):
    table = location.create(SCHEMA)
    put(table, "old", [1])
    pinned = table.scan()
    put(location.open(), "new", [1, 2])
    table.compact(full=True)
    assert rows_of(table) == [(1, "new"), (2, "new")]
    assert pinned.collect().rows() == [(1, "old")]


def test_collecting_a_cleaned_version_fails(location):
    table = location.create(SCHEMA, table_type="cow")
    put(table, "old", [1])
    pinned = location.open().scan()
    put(table, "new", [1])
    table.clean(retain=timedelta(0))
    with pytest.raises((lh.NotFoundError, OSError)):
        pinned.collect()
    with pytest.raises(lh.NotFoundError, match="version 1 was cleaned"):
        table.scan(as_of=1)


def test_as_of_takes_a_version_a_time_or_a_savepoint(memory_location):
    table = memory_location.create(SCHEMA)
    version = put(table, "old", [1])
    table.savepoint("then")
    put(table, "new", [1])
    time = table.history()["time"][version]
    elsewhere = time.astimezone(timezone(timedelta(hours=9)))
    for as_of in (version, "then", time, time.replace(tzinfo=None), elsewhere):
        assert rows_of(table, as_of=as_of) == [(1, "old")]
    assert table.version_at(time + timedelta(days=1)) == table.version
    assert lh.scan(table.uri, as_of=0).collect().is_empty()
    for as_of in (-1, 99, "never", time - timedelta(days=1)):
        with pytest.raises(lh.NotFoundError):
            table.scan(as_of)
    with pytest.raises(lh.DefinitionError):
        table.scan(1.5)


def test_read_optimized_gives_the_newest_version_with_no_pending_log(memory_location, monkeypatch):
    table = memory_location.create(SCHEMA, auto_compact=False)
    put(table, "old", [1, 2, 3])
    act_large(monkeypatch)
    put(table, "new", [1, 4])
    table.delete([2])
    assert rows_of(table, read_optimized=True) == [(1, "old"), (2, "old"), (3, "old")]
    assert table.compact().settled_logs == 2
    assert rows_of(table, read_optimized=True) == [(1, "new"), (3, "old"), (4, "new")]


def test_read_optimized_never_sees_half_an_overwrite(memory_location, monkeypatch):
    table = memory_location.create(SCHEMA, auto_compact=False)
    put(table, "old", [1, 2, 3])
    act_large(monkeypatch)
    table.overwrite([{"id": 1, "v": "new"}], where=ID < 3)
    assert rows_of(table, read_optimized=True) == [(1, "new"), (3, "old")]


def test_scan_tasks_share_out_one_version(location):
    table = location.create(SCHEMA, partition_by=lh.Bucket("id", 3), auto_compact=False)
    put(table, "a", range(30))
    table.compact(full=True)
    put(table, "b", range(0, 30, 2))
    tasks = table.scan_tasks(["id"], where=pl.col("v") == "a", task_bytes=1)
    put(table, "c", range(30))
    assert len(tasks) == 3
    rows = pl.concat(pickle.loads(pickle.dumps(task)).scan() for task in tasks).collect()
    assert rows.sort("id").to_dict(as_series=False) == {"id": list(range(1, 30, 2))}
    for bad in ({"where": ID.max() == ID}, {"columns": ["absent"]}, {"where": pl.col("absent")}):
        with pytest.raises(lh.DefinitionError):
            table.scan_tasks(**bad)


def test_history_files_and_partitions_describe_the_table(location):
    table = location.create(SCHEMA, partition_by="v", auto_compact=False)
    put(table, "a", range(4))
    put(table, "b", [0])
    history = table.history()
    assert history.drop("time").rows() == [
        (0, "create", "create", None),
        (1, "deltacommit", "upsert", 4),
        (2, "deltacommit", "upsert", 1),
    ]
    assert history["time"].is_sorted()
    assert table.history(limit=1)["version"].to_list() == [2]
    assert table.files().select(pl.col("rows").sum()).item() == 5
    assert table.partitions().select("tablet", "rows").rows() == [("v=a", 3), ("v=b", 1)]
    table.compact(full=True)
    files = table.files().sort("tablet").select("kind", "tablet", "pending", "rows", "dead_rows")
    assert files.rows() == [("base", "v=a", False, 3, 0), ("base", "v=b", False, 1, 0)]


def test_a_large_file_with_128_bit_integers_is_read(location):
    table = location.create({"id": pl.Int64, "big": pl.Int128})
    rows = pl.select(id=pl.int_range(9000)).with_columns(big=ID.hash().cast(pl.Int128) * 9)
    table.upsert(rows)
    assert location.open().scan().collect().sort("id").equals(rows)
