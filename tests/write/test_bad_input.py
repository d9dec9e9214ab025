"""Bad input gets an error that names the table and the cause, and changes nothing."""

from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest

import lakehouse as lh
from tests.format.samples import rows_of, stored_files

SCHEMA = {"id": pl.Int64, "ts": pl.Float64, "n": pl.Int8, "status": pl.String}
GOOD = {"id": 2, "ts": 1.0, "n": 1, "status": "ok"}
ID = pl.col("id")

BAD_ROWS = [
    ("'id' is null", [GOOD, {**GOOD, "id": None}]),
    ("'id' is missing", pl.DataFrame([GOOD]).drop("id")),
    ("'n'.*300", [GOOD, {**GOOD, "id": 3, "n": 300}]),
    ("'colour'", [{**GOOD, "colour": "red"}]),
    ("'colour'", pl.DataFrame(schema={"id": pl.Int64, "colour": pl.String})),
    ("id=100 is in no range", [GOOD, {**GOOD, "id": 100}]),
    ("status.*not-null", [{**GOOD, "status": None}]),
    ("status.*not-null", [{"id": 2}]),
    ("'ts'.*NaN", [{**GOOD, "ts": float("nan")}]),
    ("'id' is given twice", pa.table([[1], [2]], names=["id", "id"])),
    ("cannot read the rows", pl.LazyFrame({"id": ["x"]}).cast(pl.Int64)),
    ("not as NoneType", None),
    ("not as str", "rows.csv"),
    ("not tuple", [(2, 1.0, 1, "ok")]),
]
BAD_CALLS = [
    (lh.DataError, "id=1 already exists", lambda t: t.insert([GOOD, {**GOOD, "id": 1}])),
    (lh.DataError, "id=2", lambda t: t.insert([GOOD, GOOD])),
    (lh.DataError, "id=2 does not exist", lambda t: t.update([{"id": 1, "n": 5}, GOOD])),
    (lh.DataError, "id=2 does not exist", lambda t: t.delete([1, 2], missing="error")),
    (lh.DataError, "'id' is null", lambda t: t.delete([None])),
    (lh.DataError, "'id'", lambda t: t.get(["one"])),
    (lh.DataError, "'op'", lambda t: t.apply_changes([GOOD])),
    (lh.DataError, "'truncate'", lambda t: t.apply_changes([{**GOOD, "op": "truncate"}])),
    (lh.DataError, "'op'", lambda t: t.apply_changes([{**GOOD, "op": None}])),
    (lh.DataError, "'id'", lambda t: t.update_where(ID == 1, {"id": 5})),
    (lh.DataError, "'n'", lambda t: t.update_where(ID == 1, {"n": ID * 1000})),
    (lh.DataError, "status", lambda t: t.update_where(ID == 1, {"status": None})),
    (lh.DataError, "'colour'", lambda t: t.update_where(ID == 1, {"colour": 1})),
    (lh.DataError, "id=2", lambda t: t.overwrite([GOOD], where=ID == 1)),
    (lh.DefinitionError, "colour", lambda t: t.delete_where(pl.col("colour") == 1)),
    (lh.DefinitionError, "expression", lambda t: t.delete_where("id = 1")),
    (lh.DefinitionError, "expression", lambda t: t.delete_where(None)),
    (lh.DefinitionError, "condition", lambda t: t.delete_where(ID)),
    (lh.DefinitionError, "on_conflict", lambda t: t.insert([GOOD], on_conflict="replace")),
    (lh.DefinitionError, "schema_mode", lambda t: t.upsert([GOOD], schema_mode="overwrite")),
    (lh.DefinitionError, "batch_id", lambda t: t.upsert([GOOD], batch_id=17)),
    (lh.DefinitionError, "flush", lambda t: t.session(flush="auto")),
    (lh.DefinitionError, "retain", lambda t: t.clean(retain=7)),
    (lh.DefinitionError, "expire_tombstones", lambda t: t.compact(expire_tombstones=7)),
    (lh.NotFoundError, "'never'", lambda t: t.restore("never")),
    (lh.DefinitionError, "None", lambda t: t.changes(None)),
]


@pytest.fixture
def table(location):
    table = location.create(
        SCHEMA, precombine="ts", not_null="status", partition_by=lh.Range("id", bounds=[(0, 100)])
    )
    table.upsert([{**GOOD, "id": 1}])
    before = stored_files(location)
    yield table
    assert stored_files(location) == before
    assert rows_of(table) == [(1, 1.0, 1, "ok")]


def test_bad_rows_refuse_the_whole_batch(table):
    for cause, data in BAD_ROWS:
        for write in (table.upsert, table.insert, table.overwrite):
            with pytest.raises(lh.DataError, match=cause) as caught:
                write(data)
            assert table.uri in str(caught.value)


def test_bad_calls_change_nothing(table):
    for kind, cause, call in BAD_CALLS:
        with pytest.raises(kind, match=cause) as caught:
            call(table)
        assert table.uri in str(caught.value)


@pytest.mark.parametrize(
    ("cause", "settings"),
    [
        ("absent", {"primary_key": "absent"}),
        ("primary key", {"primary_key": []}),
        ("primary_key", {"primary_key": ["id", "id"]}),
        ("absent", {"precombine": "absent"}),
        ("table_type", {"table_type": "fast"}),
        ("absent", {"defaults": {"absent": 1}}),
        ("'n'", {"defaults": {"n": 300}}),
        ("'id'", {"defaults": {"id": 1}}),
        ("absent", {"not_null": ["absent"]}),
        ("target_file_bytes", {"properties": {"target_file_bytes": 0}}),
        ("schema", {"schema": ["id"]}),
        ("defaults", {"defaults": ["n"]}),
        ("property.*64-bit", {"properties": {"big": 2**70}}),
        ("'v'", {"schema": {"id": pl.Int64, "v": pl.Object}}),
        ("'v'", {"schema": {"id": pl.Int64, "v": "text"}}),
        ("'v'", {"schema": {"id": pl.Int64, "v": pl.List}}),
        ("reserved", {"schema": {"id": pl.Int64, "_change_type": pl.String}}),
        ("pattern", {"schema": {"id": pl.Int64, "^.*$": pl.String}}),
    ],
)
def test_a_bad_definition_creates_nothing(local_location, cause, settings):
    with pytest.raises(lh.DefinitionError, match=cause) as caught:
        local_location.create(**{"schema": SCHEMA, **settings})
    assert local_location.uri in str(caught.value)
    assert not Path(local_location.uri).exists()


def test_a_folder_that_is_no_table_is_not_found(location):
    location.child("inner").create(SCHEMA)
    before = stored_files(location)
    assert not lh.table_exists(location.uri, location.options)
    for call in (lh.open_table, lh.drop_table):
        with pytest.raises(lh.NotFoundError, match="no table") as caught:
            call(location.uri, location.options)
        assert location.uri in str(caught.value)
    assert stored_files(location) == before


def test_a_missing_bucket_is_named(s3_options):
    with pytest.raises(lh.StorageError, match=r"s3://absent/t.*bucket"):
        lh.create_table("s3://absent/t", SCHEMA, "id", storage_options=s3_options)
    with pytest.raises((lh.StorageError, lh.NotFoundError), match="s3://absent/t"):
        lh.open_table("s3://absent/t", s3_options)


def test_wrong_credentials_are_a_storage_error_that_does_not_show_them(s3_location, monkeypatch):
    s3_location.create(SCHEMA)
    monkeypatch.setattr("moto.settings.INITIAL_NO_AUTH_ACTION_COUNT", 0)
    wrong = {**s3_location.options, "key": "wrong-key", "secret": "wrong-secret"}
    for call in (lh.open_table, lh.table_exists):
        with pytest.raises(lh.StorageError, match=s3_location.uri) as caught:
            call(s3_location.uri, wrong)
        assert "wrong-secret" not in str(caught.value)


def test_an_unknown_filesystem_is_named():
    with pytest.raises(lh.LakehouseError, match="nowhere"):
        lh.open_table("nowhere://lake/t")


@pytest.mark.parametrize("write", ["upsert", "overwrite"])
def test_a_query_that_panics_halfway_writes_nothing(memory_location, write):
    table = memory_location.create({"id": pl.Int64, "v": pl.String})
    table.upsert([{"id": 9, "v": "old"}])
    days = pl.LazyFrame({"id": [1, 2], "v": [1, 2**31 - 1]})
    with pytest.raises(lh.DataError, match="cannot read the rows"):
        getattr(table, write)(days.with_columns(pl.col("v").cast(pl.Date).cast(pl.String)))
    assert table.scan().collect().rows() == [(9, "old")]
