import io
import shutil
from datetime import timedelta
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest

import lakehouse as lh
from tests.format.samples import rows_of, stored_files

SCHEMA = {"id": pl.Int64, "ts": pl.Int64, "v": pl.String}
SETTINGS = {
    "precombine": "ts",
    "table_type": "cow",
    "partition_by": ["v", lh.Bucket("id", 2)],
    "defaults": {"v": "x"},
    "not_null": ["v"],
}


def test_a_table_remembers_its_definition(location):
    location.create(SCHEMA, **SETTINGS, properties={"owner": "me"})
    table = location.open()
    assert (table.uri, table.version, table.schema) == (location.uri, 0, SCHEMA)
    assert (table.primary_key, table.precombine, table.table_type) == (("id",), ("ts",), "cow")
    assert table.partition_by == ("v", lh.Bucket("id", 2))
    assert (table.defaults, table.not_null) == ({"v": "x"}, ("id", "v"))
    assert table.properties.items() >= {"owner": "me", "auto_compact": True}.items()


def test_exist_ok_opens_the_same_definition_and_refuses_another(memory_location):
    memory_location.create(SCHEMA, **SETTINGS).upsert([{"id": 1}])
    assert rows_of(memory_location.create(SCHEMA, **SETTINGS, exist_ok=True)) == [(1, None, "x")]
    with pytest.raises(lh.AlreadyExistsError):
        memory_location.create(SCHEMA, **SETTINGS)
    others = {
        "schema": {**SCHEMA, "ts": pl.Int32},
        "primary_key": ["id", "ts"],
        "table_type": "mor",
        "defaults": {},
        **dict.fromkeys(["precombine", "partition_by", "not_null"]),
    }
    for name, value in others.items():
        with pytest.raises(lh.AlreadyExistsError, match="another"):
            memory_location.create(**{"schema": SCHEMA, **SETTINGS, name: value}, exist_ok=True)


def test_drop_deletes_the_files_of_this_table_only(location):
    table, inner = location.create(SCHEMA, **SETTINGS), location.child("v=x")
    inner.create(SCHEMA).upsert([{"id": 2}])
    kept = {f"v=x/{path}" for path in stored_files(inner)}
    table.upsert([{"id": 1}])
    lh.drop_table(location.uri, location.options)
    assert stored_files(location).keys() == kept
    with pytest.raises(lh.NotFoundError):
        table.upsert([{"id": 1}])
    assert rows_of(location.create(SCHEMA)) == []


def test_a_handle_of_a_dropped_table_does_not_write_into_its_successor(memory_location):
    old = memory_location.create(SCHEMA)
    lh.drop_table(memory_location.uri)
    new = memory_location.create(SCHEMA)
    with pytest.raises(lh.NotFoundError):
        old.upsert([{"id": 1}])
    assert rows_of(new) == []


@pytest.mark.parametrize("name", ["t[1]", "a b%20c", "a::b", "é#?*"])
def test_a_table_works_in_an_odd_folder_and_opens_when_copied(tmp_path, name):
    table = lh.create_table(tmp_path / name, SCHEMA, "id", **SETTINGS)
    table.upsert([{"id": 1}])
    assert rows_of(table) == [(1, None, "x")]
    shutil.copytree(tmp_path / name, tmp_path / "t1")
    lh.drop_table(tmp_path / name)
    assert rows_of(lh.open_table(tmp_path / "t1")) == [(1, None, "x")]
    assert not (tmp_path / name).exists()


def test_a_relative_path_is_fixed_when_the_table_is_opened(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = lh.create_table("relative", SCHEMA, "id")
    monkeypatch.chdir(tmp_path.parent)
    table.upsert([{"id": 1}])
    assert Path(table.uri) == tmp_path / "relative"


def test_restore_brings_back_rows_schema_tombstones_and_batch_ids(location):
    table = location.create(SCHEMA, precombine="ts")
    feed = [{"id": 1, "ts": 1, "v": "a", "op": "c"}, {"id": 2, "ts": 9, "op": "d"}]
    good = table.apply_changes(feed, batch_id=("feed", 1)).version
    assert table.savepoint("good") == good
    with table.alter() as change:
        change.drop_column("v")
    table.overwrite([{"id": 3}], batch_id=("feed", 2))
    bad = table.savepoint("bad")
    table.clean(retain=timedelta(0))
    assert table.restore("good").version > bad
    assert not table.upsert([{"id": 2, "ts": 8}], batch_id=("feed", 2)).replayed
    assert rows_of(table) == [(1, 1, "a")]
    assert rows_of(table, as_of="bad") == [(3, None)]
    assert table.savepoints().rows() == [("good", good), ("bad", bad)]


def test_savepoint_names_are_unique_and_can_be_deleted(memory_location):
    table = memory_location.create(SCHEMA)
    table.upsert([{"id": 1}])
    assert table.savepoint("../a name", as_of=0) == 0
    with pytest.raises(lh.AlreadyExistsError):
        table.savepoint("../a name")
    table.delete_savepoint("../a name")
    for call in (table.delete_savepoint, table.scan, table.restore):
        with pytest.raises(lh.NotFoundError, match="savepoint"):
            call("../a name")


def test_the_codec_follows_the_storage_unless_one_is_chosen(local_location, s3_location):
    def codec(location, **properties):
        table = location.create({"id": pl.Int64}, properties=properties)
        table.upsert([{"id": 1}])
        data = table._store.storage.read(table.files()["path"].item())
        return pq.read_metadata(io.BytesIO(data)).row_group(0).column(0).compression

    assert (codec(local_location.child("a")), codec(s3_location)) == ("SNAPPY", "ZSTD")
    assert codec(local_location.child("b"), parquet_compression="zstd") == "ZSTD"
    with pytest.raises(lh.DefinitionError, match="one of auto, zstd"):
        codec(local_location.child("c"), parquet_compression="zip")
