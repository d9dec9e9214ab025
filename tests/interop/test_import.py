from datetime import date, datetime

import fsspec
import polars as pl
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from polars.testing import assert_frame_equal

import lakehouse as lh
from lakehouse.connectors.importing import import_table
from lakehouse.write import inputs
from tests.interop.faults import killed_at
from tests.interop.readers import delta_options

ORDERS = pl.DataFrame({"id": [1, 2, 3], "ts": [5, 6, 7], "region": ["eu", "us a/b", None]})
MOVED = pl.DataFrame({"id": [1, 1, 2], "ts": [9, 5, 1], "region": ["eu", "us", "eu"]})


def assert_holds(table, expected):
    assert_frame_equal(table.scan().collect(), expected, check_row_order=False)


def folder(path, files):
    for name, frame in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame(frame).write_parquet(path / name)
    return path


@pytest.mark.parametrize("place", ["local", "s3"])
def test_a_delta_table_comes_in_with_its_partitioning(request, tmp_path, place):
    source = request.getfixturevalue(f"{place}_location")
    options = delta_options(source.options) or None
    write_deltalake(source.uri, ORDERS, partition_by="region", storage_options=options)
    DeltaTable(source.uri, storage_options=options).delete("id = 1")
    result = import_table(source.uri, tmp_path / "new", key="id", source_options=source.options)
    assert (result.format, result.rows, result.dropped, result.version) == ("delta", 2, 0, 1)
    assert result.table.partition_by == ("region",)
    assert_holds(result.table, ORDERS[1:])


def test_deletion_vectors_are_applied(tmp_path):
    ours = lh.create_table(tmp_path / "a b", ORDERS.schema, "id", auto_compact=False)
    ours.upsert(ORDERS)
    ours.delete([1])
    assert_holds(import_table(ours.publish("delta"), tmp_path / "new", key="id").table, ORDERS[1:])


def test_a_parquet_folder_comes_in_from_any_storage(location, tmp_path):
    fs, root = fsspec.core.url_to_fs(location.uri, **location.options)
    for number, row in enumerate(ORDERS.iter_slices(1)):
        fs.makedirs(f"{root}/{number}", exist_ok=True)
        with fs.open(f"{root}/{number}/part.parquet", "wb") as file:
            row.write_parquet(file)
    result = import_table(location.uri, tmp_path / "new", key="id", source_options=location.options)
    assert_holds(result.table, ORDERS)


def test_folder_names_become_columns_without_changing_a_value(tmp_path):
    source = folder(
        tmp_path / "outer=1" / "s[1]",
        {
            "year=2024/zip=007/day=2024-01-31/city=a%2Fb/0.parquet": {"id": [1]},
            "year=-5/zip=8/day=__HIVE_DEFAULT_PARTITION__/city=c/0.parquet": {"id": [2]},
        },
    )
    table = import_table(source, tmp_path / "new", key="id").table
    assert table.partition_by == ("year", "zip", "day", "city")
    assert table.scan().collect().sort("id").rows() == [
        (1, 2024, "007", date(2024, 1, 31), "a/b"),
        (2, -5, "8", None, "c"),
    ]


def test_files_with_different_columns_are_united(tmp_path):
    files = {"a.parquet": {"id": [1], "x": [None]}, "b.parquet": {"y": ["b"], "x": [3], "id": [2]}}
    table = import_table(folder(tmp_path / "s", files), tmp_path / "new", key="id").table
    assert_holds(table, pl.DataFrame({"id": [1, 2], "x": [None, 3], "y": [None, "b"]}))


def test_files_with_narrower_types_are_widened(tmp_path):
    files = {"a.parquet": {"id": pl.Series([1], dtype=pl.Int8)}, "b.parquet": {"id": [2**40]}}
    table = import_table(folder(tmp_path / "s", files), tmp_path / "new", key="id").table
    assert_holds(table, pl.DataFrame({"id": [1, 2**40]}))


def test_sparks_int96_times_keep_their_year(location, tmp_path):
    times = [datetime(9999, 12, 31), datetime(1, 1, 1, 0, 0, 0, 5)]
    frame = pl.DataFrame({"id": [1, 2], "until": times, "all": [times, None]})
    fs, root = fsspec.core.url_to_fs(location.uri, **location.options)
    fs.makedirs(root, exist_ok=True)
    with fs.open(f"{root}/part.parquet", "wb") as file:
        pq.write_table(frame.to_arrow(), file, flavor="spark", store_schema=False)
    result = import_table(location.uri, tmp_path / "new", key="id", source_options=location.options)
    assert_holds(result.table, frame)


def test_files_left_out_are_reported_unless_hidden(tmp_path):
    names = ("a.parquet", "000000_0", "_temporary/b.parquet", ".c.parquet")
    source = folder(tmp_path / "s", {name: {"id": [id]} for id, name in enumerate(names)})
    result = import_table(source, tmp_path / "new", key="id")
    assert result.rows == 1
    assert result.notes == ("files left out, as they are not named *.parquet: 1, such as 000000_0",)


def test_options_replace_what_the_source_says(tmp_path):
    ORDERS.write_delta(tmp_path / "s", delta_write_options={"partition_by": "region"})
    table = import_table(
        tmp_path / "s", tmp_path / "t", key="id", precombine="ts", partition_by=(), table_type="cow"
    ).table
    assert (table.precombine, table.partition_by, table.table_type) == (("ts",), (), "cow")


@pytest.mark.parametrize("chunk_bytes", [1, 2**20])
def test_keys_repeated_across_partitions_are_explained(tmp_path, monkeypatch, chunk_bytes):
    monkeypatch.setattr(inputs, "CHUNK_BYTES", chunk_bytes)
    source, uri = tmp_path / "s", tmp_path / "new"
    MOVED.write_parquet(source, partition_by="region")
    with pytest.raises(lh.DataError) as error:
        import_table(source, uri, key="id", precombine="ts")
    assert str(error.value).endswith(
        "1 key is there more than once, each time in another partition, such as id=1 with 2 rows. "
        "Nothing was imported. --key id,region keeps every row; "
        "--deduplicate keeps one row of each key (the greatest ts) and drops 1"
    )
    assert not uri.exists()

    assert_holds(import_table(source, uri, key=["id", "region"]).table, MOVED)
    result = import_table(source, tmp_path / "newest", key="id", precombine="ts", deduplicate=True)
    assert (result.rows, result.dropped) == (2, 1)
    assert_holds(result.table, MOVED[[0, 2]])


@pytest.mark.parametrize(
    ("files", "error", "text"),
    [
        ({}, lh.NotFoundError, "no Hudi table, Delta table or folder"),
        ({"a.parquet": {"id": [1, None]}}, lh.DataError, "'id'"),
        ({"a.parquet": {"id": [1, 1]}}, lh.DataError, "1 key is there more than once, such as"),
        ({"a.parquet": {"key": [1]}}, lh.DefinitionError, "no column 'id'"),
        ({"a.parquet": {"id": [1]}, "b.parquet": {"id": ["1"]}}, lh.DataError, "String in b.parq"),
        ({"metadata/v1.metadata.json": {"id": [1]}}, lh.DataError, "Iceberg"),
        ({"t/a.parquet": ORDERS, "t/_delta_log/0.json": ORDERS}, lh.DataError, "t/_delta_log"),
        ({"t/a.parquet": ORDERS, "t/_timeline/table.json": ORDERS}, lh.DataError, "not all live"),
        ({"a.parquet": ORDERS, ".hoodie_partition_metadata": ORDERS}, lh.DataError, "not all live"),
        ({"_timeline/table.json": {"id": [1]}}, lh.DefinitionError, "lakehouse replicate"),
        ({"_delta_log/00000000000000000000.json": {"id": [1]}}, lh.DataError, "cannot read"),
    ],
)
def test_a_bad_source_is_named_and_leaves_no_table(tmp_path, files, error, text):
    with pytest.raises(error, match=text):
        import_table(folder(tmp_path / "s", files), tmp_path / "new", key="id")
    assert not (tmp_path / "new").exists()


def test_a_file_that_fails_midway_leaves_no_table(tmp_path):
    ORDERS.write_delta(tmp_path / "s", delta_write_options={"partition_by": "region"})
    next((tmp_path / "s" / "region=eu").iterdir()).unlink()
    with pytest.raises(lh.DataError, match="cannot read"):
        import_table(tmp_path / "s", tmp_path / "new", key="id")
    assert not (tmp_path / "new").exists()


def test_a_key_is_asked_for(tmp_path):
    with pytest.raises(lh.DefinitionError, match="give one with --key"):
        import_table(folder(tmp_path / "s", {"a.parquet": ORDERS}), tmp_path / "new")


@pytest.mark.parametrize("target", ["s/new", "link/new"])
def test_the_table_cannot_lie_in_its_source(tmp_path, target):
    (tmp_path / "link").symlink_to(source := folder(tmp_path / "s", {"a.parquet": ORDERS}))
    with pytest.raises(lh.DefinitionError, match="outside its source"):
        import_table(source, tmp_path / target, key="id")


def test_a_killed_import_runs_again_and_a_finished_one_does_not(tmp_path):
    source, uri = folder(tmp_path / "s", {"a.parquet": ORDERS}), tmp_path / "new"
    assert killed_at(1, lambda: import_table(source, uri, key="id"), {"create"})
    assert lh.open_table(uri).version == 0
    assert_holds(import_table(source, uri, key="id").table, ORDERS)
    with pytest.raises(lh.AlreadyExistsError):
        import_table(source, uri, key="id")
    assert_holds(lh.open_table(uri), ORDERS)
