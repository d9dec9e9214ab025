"""What `clean` lets go of: a key's last traces, and after a month, commit files."""

import io
from contextlib import contextmanager
from datetime import timedelta

import polars as pl
import pyarrow as pa
import pytest

import lakehouse as lh
from tests.safety import hooks
from timeline import connect

SCHEMA = {"id": pl.String, "region": pl.Int64, "ts": pl.Int64, "note": pl.String}
# They sort last, so statistics and key ranges hold them too.
KEY, NOTE = "zz-forget-me", "zz-diagnosis"


def row(key, ts=1):
    return {"id": key, "region": ts % 2, "ts": ts, "note": NOTE if key == KEY else "a"}


def traces(location):
    """The files that hold the key or its note: in their name, their bytes, or unpacked."""
    storage, found = connect(location.uri, location.options), set()
    for path in storage.files():
        text = path.encode() + (data := storage.read(path))
        if path.endswith(".parquet"):
            text += str(pl.read_parquet(io.BytesIO(data)).rows()).encode()
        elif path.endswith(".arrow"):
            text += str(pa.ipc.open_file(data).read_all().to_pylist()).encode()
        if KEY.encode() in text or NOTE.encode() in text:
            found.add(path)
    return found


@pytest.mark.parametrize("last_write", ["row", "pending row", "tombstone"])
@pytest.mark.parametrize(
    "settings",
    [{}, {"table_type": "cow"}, {"partition_by": "region"}, {"partition_by": "id"}],
    ids=str,
)
def test_a_key_can_be_erased_from_every_byte(memory_location, monkeypatch, settings, last_write):
    hooks.checkpoint_early(monkeypatch)
    hooks.small_shards(monkeypatch, 4)
    table = memory_location.create(SCHEMA, precombine="ts", **settings)
    table.upsert([row(key) for key in (*"abcdef", KEY)])
    table.savepoint("old")
    for ts in (2, 3, 4):
        table.upsert([row(KEY, ts), row(f"g{ts}", ts)])
    table.clean(timedelta(0))
    if last_write == "pending row":
        hooks.keep_logs_pending(monkeypatch)
    table.apply_changes([row(KEY, 5) | {"op": "d" if last_write == "tombstone" else "u"}])
    assert {path.rpartition(".")[2] for path in traces(memory_location)} >= {"json", "parquet"}

    table.delete([KEY])
    table.delete_savepoint("old")
    table.compact(full=True)
    table.clean(timedelta(0))
    assert traces(memory_location) == set()
    assert (table.scan().collect().height, table.verify().problems) == (9, ())


def commit_files(location):
    names = connect(location.uri, location.options).files()
    return sorted(int(name.rpartition("-v")[2][:-5]) for name in names if "/commits/" in name)


@pytest.fixture
def clock(monkeypatch):
    hooks.small_shards(monkeypatch, 4)
    return hooks.Clock(monkeypatch)


def write_and_expire(location, clock):
    table = location.open()
    for ts in range(9):
        table.upsert([row("a", ts)])
    clock.skip(days=31)
    table.clean()


def test_commit_files_outlive_their_versions_by_a_month(location, clock):
    table = location.create(SCHEMA, auto_compact=False)
    for ts in range(8):
        table.upsert([row("a", ts)])
    table.savepoint("early", 2)
    clock.skip(days=29)
    table.clean()
    assert commit_files(location) == list(range(11))
    with pytest.raises(lh.NotFoundError, match="cleaned"):
        table.scan(3)

    clock.skip(days=2)
    table.clean()
    table = location.open()
    assert commit_files(location) == list(range(8, table.version + 1))
    assert table.history()["version"].to_list() == list(range(table.version + 1))
    assert table.scan("early").collect().to_dicts() == [row("a", 1)]
    assert table.verify().problems == ()


def test_a_handle_that_slept_for_a_month_does_not_win_an_old_number(location, clock):
    sleeper = location.create(SCHEMA)
    write_and_expire(location, clock)
    assert sleeper.upsert([row("b")]).version > 9
    assert location.open().get(["a", "b"]).height == 2


def test_a_write_that_stalled_for_a_month_does_not_win_an_old_number(location, clock):
    stalls = [lambda: write_and_expire(location, clock)]

    def plan(rows):
        if stalls:
            stalls.pop()()
        return [row("b")], None

    assert location.create(SCHEMA).modify(plan, keys=["b"]).version > 9
    assert location.open().get(["a", "b"]).height == 2


def test_a_frame_of_a_cleaned_version_fails_and_gives_no_part_of_its_rows(location):
    table = location.create(SCHEMA, partition_by="region")
    table.upsert([row("a", 1), row("b", 2)])
    frame = table.scan()
    table.delete(["a"])
    table.clean(timedelta(0))
    with pytest.raises((lh.LakehouseError, pl.exceptions.PolarsError, OSError)):
        frame.collect()


def test_a_restore_whose_target_is_cleaned_under_it_reports_no_damage(memory_location, monkeypatch):
    hooks.checkpoint_early(monkeypatch)
    table = memory_location.create({"id": pl.Int64})
    table.upsert([{"id": key} for key in range(4)])
    target = table.delete([1]).version
    table.compact(full=True)
    waiting = [lambda: table.clean(timedelta(0))]

    @contextmanager
    def clean_first(verb, path):
        if verb == "read" and path.startswith("_masks") and waiting:
            waiting.pop()()
        yield

    hooks.around_storage_calls(monkeypatch, clean_first)
    with pytest.raises(lh.NotFoundError, match="was cleaned"):
        memory_location.open().restore(target)
