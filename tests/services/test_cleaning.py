import io
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

import lakehouse as lh
from tests.format.samples import act_large, rows_of, stored_files
from timeline import clock

SCHEMA = {"id": pl.String, "ts": pl.Int64, "v": pl.String}
NOTHING = timedelta(0)


@pytest.fixture
def pass_days(monkeypatch):
    def advance(days):
        now = clock.now
        monkeypatch.setattr(clock, "now", lambda: now() + days * clock.DAY)

    return advance


def put(table, value):
    return table.upsert([{"id": "k", "v": value}]).version


def test_clean_deletes_what_its_dry_run_names_and_writes_never_clean(location):
    table = location.create(SCHEMA, table_type="cow")
    for value in "abc":
        put(table, value)
    assert table.clean().files == ()
    before = stored_files(location)
    planned = table.clean(NOTHING, dry_run=True)
    assert stored_files(location) == before
    result = table.clean(NOTHING)
    assert result.files == planned.files
    assert len(result.files) == 2
    assert result.bytes == sum(before[path] for path in result.files)
    assert not stored_files(location).keys() & set(result.files)
    assert rows_of(location.open()) == [("k", None, "c")]
    assert table.verify().ok


def test_retention_counts_from_when_a_version_was_superseded(memory_location, pass_days):
    table = memory_location.create(SCHEMA, table_type="cow")
    old = put(table, "old")
    pass_days(100)
    put(table, "new")
    pass_days(6)
    assert table.clean().oldest_version == old
    assert rows_of(table, as_of=old) == [("k", None, "old")]
    pass_days(2)
    assert len(table.clean().files) == 1
    with pytest.raises(lh.NotFoundError, match="cleaned"):
        table.scan(as_of=old)


def test_a_savepoint_is_spared_until_it_is_deleted(memory_location, pass_days):
    table = memory_location.create(SCHEMA, table_type="cow")
    put(table, "kept")
    table.savepoint("keep")
    put(table, "new")
    pass_days(100)
    assert table.clean().files == ()
    assert rows_of(memory_location.open(), as_of="keep") == [("k", None, "kept")]
    table.delete_savepoint("keep")
    assert len(table.clean(NOTHING).files) == 1


def test_cleaning_an_idle_table_adds_no_commit(memory_location):
    table = memory_location.create(SCHEMA)
    put(table, "a")
    assert table.clean(NOTHING).version == table.clean(NOTHING).version


def test_strays_get_a_day_and_foreign_files_stay(local_location, pass_days):
    table, inner = local_location.create(SCHEMA), local_location.child("inner").create(SCHEMA)
    put(inner, "theirs")
    foreign = Path(table.uri, "export.parquet")
    foreign.write_bytes(b"not ours")
    abandoned = table.distributed_write()
    staged = abandoned.stage([{"id": "k", "ts": 1, "v": "never committed"}])
    assert table.clean(NOTHING).files == ()
    pass_days(2)
    assert len(table.clean(NOTHING).files) == 1
    with pytest.raises(lh.ConflictError):
        abandoned.commit(staged)
    assert foreign.exists()
    assert rows_of(inner) == [("k", None, "theirs")]


def files_that_mention(table, text):
    def content(path):
        data = path.read_bytes()
        read = {".parquet": pl.read_parquet, ".arrow": pl.read_ipc}.get(path.suffix)
        return str(read(io.BytesIO(data)).rows()) if read else data.decode("latin-1")

    files = (path for path in Path(table.uri).rglob("*") if path.is_file())
    return [path.name for path in files if text in content(path)]


@pytest.mark.parametrize("table_type", ["mor", "cow"])
def test_a_deleted_key_can_be_erased_from_every_file(local_location, monkeypatch, table_type):
    """The steps of docs/operations.md."""
    act_large(monkeypatch)
    table = local_location.create(SCHEMA, precombine="ts", table_type=table_type)
    for ts in range(12):
        table.upsert([{"id": key, "ts": ts, "v": key} for key in ("ann", "zz-secret")])
    table.apply_changes([{"id": "zz-secret", "ts": 99, "op": "d"}])
    assert files_that_mention(table, "secret")
    table.delete(["zz-secret"])
    table.compact(full=True)
    table.clean(NOTHING)
    assert files_that_mention(table, "secret") == []
    assert rows_of(table) == [("ann", 11, "ann")]
