import random
import shutil
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import count
from pathlib import Path

import orjson
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from deltalake.exceptions import DeltaError
from pyiceberg.io.pyarrow import UnsupportedPyArrowTypeException
from pyiceberg.table import StaticTable

import lakehouse as lh
from lakehouse.services.publish import iceberg_manifests, publishing
from tests.interop import readers
from tests.interop.faults import at_call, killed_at
from tests.interop.readers import FORMATS, assert_reads, publish_and_check

each_format = pytest.mark.parametrize("format", FORMATS)
NOW = timedelta(0)
WRITES = {"write", "create", "delete"}


def rows(ids, value="a", ts=1):
    ids = pl.Series("id", ids, pl.Int64)
    return ids.to_frame().with_columns(ts=pl.lit(ts, pl.Int64), value=pl.lit(value))


def loaded(path, ids=range(20), **settings):
    settings = {"precombine": "ts", "auto_compact": False, **settings}
    table = lh.create_table(path, rows([]).schema, "id", **settings)
    table.upsert(rows(ids))
    return table


def files_in(path):
    return {file for file in Path(path).rglob("*") if file.is_file()}


def random_step(table, chance, step):
    names = [name for name in table.schema if name not in ("id", "ts", "part")]
    ids = chance.sample(range(60), chance.randint(1, 25))
    kind = chance.choice(
        ["upsert"] * 4 + ["delete", "changes", "compact", "alter", "alter", "restore"]
    )
    frame = pl.DataFrame(
        {
            "id": ids,
            "ts": [chance.randint(0, 9) for _ in ids],
            "part": [chance.choice(["a b", "ü/%20", None]) for _ in ids],
            **{name: [chance.choice([None, *range(99)]) for _ in ids] for name in names},
        },
        schema=table.schema,
    )
    if kind == "upsert":
        table.upsert(frame)
    elif kind == "delete":
        table.delete(ids[:5])
    elif kind == "changes":
        table.apply_changes(frame.with_columns(op=pl.Series([chance.choice("ud") for _ in ids])))
    elif kind == "compact":
        table.compact(full=chance.random() < 0.5)
    elif kind == "restore":
        table.restore(chance.randint(max(table.version - 9, 0), table.version))
    else:
        free = chance.choice([name for name in ("x", "y", "z", f"c{step}") if name not in names])
        with table.alter() as change:
            match chance.choice(["add", "drop", "rename", "widen"]) if names else "add":
                case "add":
                    change.add_column(free, pl.Int32, default=chance.choice([None, 7]))
                case "drop":
                    change.drop_column(chance.choice(names))
                case "rename":
                    change.rename_column(chance.choice(names), free)
                case "widen":
                    change.widen_column(chance.choice(names), pl.Int64)


@pytest.mark.parametrize(
    ("place", "table_type", "seed", "steps"),
    [("local", "mor", 1, 30), ("local", "cow", 2, 12), ("s3", "mor", 3, 6)],
)
def test_readers_return_our_rows_after_random_changes(request, place, table_type, seed, steps):
    location = request.getfixturevalue(f"{place}_location")
    schema = {"id": pl.Int64, "ts": pl.Int64, "part": pl.String, "x": pl.Int32}
    table = location.create(
        schema, precombine="ts", partition_by="part", table_type=table_type, auto_compact=False
    )
    chance = random.Random(seed)
    for step in range(steps):
        for _ in range(chance.randint(1, 2)):
            random_step(table, chance, step)
        for format in FORMATS:
            try:
                table.publish(format)
            except lh.DefinitionError as error:
                assert "compact --full" in str(error)
                table.compact(full=True)
            publish_and_check(table, format, location.options)


@each_format
def test_pending_logs_are_merged_without_a_copy(tmp_path, format):
    loaded(tmp_path, range(5000))
    table = lh.open_table(tmp_path)  # It holds no keys, so its small writes stay pending.
    table.upsert(rows([7, 4000], "new", ts=2))
    table.upsert(rows([8], "late", ts=0))
    table.delete([9])
    before = table.files()
    assert before["pending"].any()
    publish_and_check(table, format)
    assert table.files().equals(before)
    assert table.published == (format,)


@each_format
def test_an_empty_table_is_published(tmp_path, format):
    table = loaded(tmp_path, [])
    publish_and_check(table, format)
    table.upsert(rows([1]))
    publish_and_check(table, format)
    table.delete_where(pl.lit(True))
    publish_and_check(table, format)


@each_format
def test_publishing_again_with_no_change_writes_nothing(tmp_path, format):
    table = loaded(tmp_path)
    location = table.publish(format)
    table.savepoint("s")
    before = files_in(tmp_path)
    assert lh.open_table(tmp_path).publish(format.upper()) == location
    assert files_in(tmp_path) == before


def test_a_delta_commit_holds_only_what_changed(tmp_path):
    table = loaded(tmp_path, partition_by=lh.Range("id", every=5))
    table.compact(full=True)
    table.delete([0, 10])
    table.publish("delta")
    table.delete([1])
    table.publish("delta")
    commit = (tmp_path / "_delta_log" / f"{1:020}.json").read_bytes().splitlines()
    actions = [orjson.loads(line) for line in commit]
    assert [next(iter(action)) for action in actions] == ["commitInfo", "remove", "add"]
    assert actions[1]["remove"]["deletionVector"]["cardinality"] == 1
    assert actions[2]["add"]["deletionVector"]["cardinality"] == 2


def test_iceberg_keeps_unchanged_files_and_few_manifests(tmp_path, monkeypatch):
    monkeypatch.setattr(iceberg_manifests, "ENTRIES_PER_MANIFEST", 3)
    table = loaded(tmp_path, partition_by=lh.Range("id", every=5))
    table.compact(full=True)
    table.delete([0, 10])
    table.publish("iceberg")
    deletes = files_in(tmp_path / "_iceberg" / "data")
    for id in range(100, 112):
        table.upsert(rows([id]))
        location = table.publish("iceberg")
    assert files_in(tmp_path / "_iceberg" / "data") == deletes
    published = StaticTable.from_metadata(location)
    assert len(published.current_snapshot().manifests(published.io)) <= 10
    table.delete([1])
    publish_and_check(table, "iceberg")
    assert len(files_in(tmp_path / "_iceberg" / "data") - deletes) == 1


@each_format
def test_a_restore_to_a_mask_of_the_same_size_is_seen(tmp_path, format):
    table = loaded(tmp_path)
    version = table.version
    table.delete([1])
    table.publish(format)
    table.restore(version)
    table.delete([2])
    publish_and_check(table, format)


def typed():
    def series(values, dtype):
        return pl.Series([*values, None], dtype=dtype)

    times = [datetime(1, 1, 1), datetime(2020, 1, 1, 0, 0, 0, 900), datetime.max]
    pairs = pa.array([[("a", 1)], [], [("b", None)], None], pa.map_(pa.string(), pa.int64()))
    return pl.DataFrame(
        {
            "id": [1, 2, 3, 4],
            "i8": series([-128, 0, 127], pl.Int8),
            "i16": series([-1, 0, 1], pl.Int16),
            "u8": series([0, 1, 255], pl.UInt8),
            "u16": series([0, 1, 65535], pl.UInt16),
            "i64": series([-(2**63), 2**53 + 1, 2**63 - 1], pl.Int64),
            "f32": series([-0.0, 1.5, float("inf")], pl.Float32),
            "f64": series([-1.0, 1.5, float("nan")], pl.Float64),
            "flag": series([True, False, True], pl.Boolean),
            "a text, (odd)": series(["", "é" * 50, "\U0010ffff" * 40], pl.String),
            "category": series(["z", "a", "m"], pl.Categorical),
            "bytes": series([b"", b"\x00", b"\xff" * 40], pl.Binary),
            "price": series([Decimal("-1.25"), Decimal(0), Decimal("9.99")], pl.Decimal(5, 2)),
            "big": series([Decimal(-1), Decimal(10**20 + 1), Decimal(10**27)], pl.Decimal(38, 10)),
            "day": series([date.min, date(2020, 2, 29), date.max], pl.Date),
            "naive": series(times, pl.Datetime("us")),
            "millis": series(times, pl.Datetime("ms")),
            "zoned": series([t.replace(tzinfo=UTC) for t in times], pl.Datetime("us", "UTC")),
            "list": series([[1, None], [], [2]], pl.List(pl.Int64)),
            "map": pairs,
            "struct": [{"a": [1], "b": {"c": "x"}}, {"a": None, "b": None}, None, None],
        }
    )


@each_format
def test_types_survive_and_statistics_hide_no_row(tmp_path, format):
    frame = typed()
    table = lh.create_table(tmp_path, frame.schema, "id", auto_compact=False)
    for row in frame.iter_slices(1):
        table.upsert(row)
    location = table.publish(format)
    assert_reads(format, location, frame)
    scan = readers.READERS[format][1](location, {})
    whole = scan.collect()
    for name in (name for name, dtype in frame.schema.items() if not dtype.is_nested()):
        column = pl.col(name)
        value = pl.lit(whole[name][1], whole[name].dtype)
        for condition in (column == value, column > value, column.is_null()):
            found = scan.filter(condition).select("id").collect()
            assert sorted(found["id"]) == sorted(whole.filter(condition)["id"]), condition


def test_statistics_let_readers_skip_files(tmp_path):
    table = loaded(tmp_path, partition_by=lh.Range("id", every=5))
    table.compact(full=True)
    iceberg = StaticTable.from_metadata(table.publish("iceberg"))
    assert len(list(iceberg.scan(row_filter="id = 7").plan_files())) == 1
    adds = pl.DataFrame(DeltaTable(table.publish("delta")).get_add_actions(flatten=True))
    assert sorted(adds["min.id", "max.id"].rows()) == [(i, i + 4) for i in range(0, 20, 5)]


def test_iceberg_field_ids_are_those_in_the_files_at_every_level(tmp_path):
    frame = typed()["id", "list", "map", "struct"]
    table = lh.create_table(tmp_path, frame.schema, "id")
    table.upsert(frame)
    schema = StaticTable.from_metadata(table.publish("iceberg")).schema()
    stored = pq.read_schema(tmp_path / table.files()["path"][0])
    inner = stored.field("struct").type.field("b").type.field("c")
    assert int(inner.metadata[b"PARQUET:field_id"]) == schema.find_field("struct.b.c").field_id


@pytest.mark.parametrize(
    ("values", "able"),
    [
        (pl.Series(["b", "a"], dtype=pl.Enum(["b", "a"])), ("deltalake", "pyiceberg")),
        (pl.Series([[1], [2]], dtype=pl.Array(pl.Int64, 1)), ("deltalake", "pyiceberg")),
        (
            pl.Series([0, 1]).cast(pl.Datetime("us", "Asia/Tokyo")),
            ("deltalake", "scan_delta", "scan_iceberg"),
        ),
        (
            pl.Series([{"a": {"b": 1}}] * 2, dtype=pl.Map(pl.String, pl.Struct({"b": pl.Int64}))),
            ("scan_delta", "pyiceberg", "scan_iceberg"),
        ),
    ],
    ids=["enum", "array", "zone", "map of structs"],
)
def test_a_reader_that_cannot_read_a_type_says_so(tmp_path, values, able):
    frame = pl.DataFrame({"id": [1, 2], "x": values})
    table = lh.create_table(tmp_path, frame.schema, "id")
    table.upsert(frame)
    for format in FORMATS:
        location = table.publish(format)
        for read in readers.READERS[format]:
            if read.__name__ in able:
                assert_reads(format, location, frame, readers=[read])
            else:
                with pytest.raises(
                    (pl.exceptions.PolarsError, UnsupportedPyArrowTypeException, pa.ArrowInvalid)
                ):
                    read(location, {}).collect()


@each_format
@pytest.mark.parametrize(
    "dtype",
    [pl.UInt32, pl.UInt64, pl.Int128, pl.Float16, pl.Time, pl.Duration("us"), pl.Null,
     pl.Datetime("ns"), pl.List(pl.Struct({"deep": pl.UInt64}))],
    ids=str,
)  # fmt: skip
def test_a_type_that_the_format_lacks_is_refused_by_name(tmp_path, format, dtype):
    table = lh.create_table(tmp_path, {"id": pl.Int64, "odd": dtype}, "id")
    before = files_in(tmp_path)
    with pytest.raises(lh.DefinitionError, match=f"column 'odd': {format.title()} has no type"):
        table.publish(format)
    assert files_in(tmp_path) == before


def test_delta_refuses_names_that_differ_in_case_only(tmp_path):
    table = lh.create_table(tmp_path, {"id": pl.Int64, "ID": pl.Int64}, "id")
    with pytest.raises(lh.DefinitionError, match="'id' from 'ID'"):
        table.publish("delta")


def test_iceberg_refuses_a_name_that_is_also_a_path(tmp_path):
    schema = {"id": pl.Int64, "a": pl.Struct({"b": pl.Int64}), "a.b": pl.Int64}
    with pytest.raises(lh.DefinitionError, match=r"a\.b"):
        lh.create_table(tmp_path, schema, "id").publish("iceberg")


CHANGES = {
    "add": ([("add_column", "y", pl.String)], ()),
    "drop": ([("drop_column", "x")], ()),
    "default": ([("add_column", "y", pl.String, "d")], FORMATS),
    "rename": ([("rename_column", "x", "y")], ("delta",)),
    "reuse": ([("drop_column", "x"), ("add_column", "x", pl.String)], ("delta",)),
    "reuse in capitals": ([("drop_column", "x"), ("add_column", "X", pl.Int32)], ("delta",)),
    "promote": ([("widen_column", "x", pl.Int64)], ("delta",)),
    "convert": ([("widen_column", "x", pl.Float64)], FORMATS),
}


@each_format
@pytest.mark.parametrize("name", CHANGES)
def test_a_schema_change_is_published_or_refused_until_a_rewrite(tmp_path, format, name):
    steps, refused_by = CHANGES[name]
    table = lh.create_table(tmp_path, {"id": pl.Int64, "x": pl.Int32}, "id")
    table.upsert([{"id": 1, "x": 5}, {"id": 2, "x": 6}])
    before, location = table.scan().collect(), table.publish(format)
    with table.alter() as change:
        for method, *arguments in steps:
            getattr(change, method)(*arguments)
    table.upsert([{"id": 2}, {"id": 3}])
    if format in refused_by:
        with pytest.raises(lh.DefinitionError, match=r"column '[xXy]' .* compact --full"):
            table.publish(format)
        table.compact(full=True)
        table.clean(NOW)
        assert_reads(format, location, before)
    publish_and_check(table, format)


@pytest.mark.parametrize("dtype", [pl.Int128, pl.Duration("us")], ids=str)
def test_iceberg_refuses_files_with_a_dropped_column_that_it_cannot_read(tmp_path, dtype):
    table = lh.create_table(tmp_path, {"id": pl.Int64, "odd": dtype}, "id")
    table.upsert([{"id": 1}])
    with table.alter() as change:
        change.drop_column("odd")
    with pytest.raises(lh.DefinitionError, match="compact --full"):
        table.publish("iceberg")
    table.compact(full=True)
    publish_and_check(table, "iceberg")


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(lh.DefinitionError, match="'delta' or 'iceberg', not 'orc'"):
        loaded(tmp_path).publish("orc")


def test_other_engines_are_told_not_to_write(tmp_path):
    table = loaded(tmp_path)
    location = table.publish("delta")
    with pytest.raises(DeltaError, match="lakehouseReadOnly"):
        write_deltalake(location, rows([99]), mode="append")
    table.compact(full=True)
    assert DeltaTable(location).vacuum(full=True) == []
    assert StaticTable.from_metadata(table.publish("iceberg")).properties["gc.enabled"] == "false"


def test_a_foreign_delta_log_is_neither_extended_nor_dropped(tmp_path):
    write_deltalake(tmp_path, rows([99]))
    table = loaded(tmp_path)
    with pytest.raises(lh.DefinitionError, match="not published from this table"):
        table.publish("delta")
    lh.drop_table(tmp_path)
    assert pl.read_delta(tmp_path)["id"].to_list() == [99]


def test_another_engines_iceberg_commit_is_refused(tmp_path):
    table = loaded(tmp_path)
    folder = Path(table.publish("iceberg")) / "metadata"
    shutil.copy(folder / "v1.metadata.json", folder / "v2.metadata.json")
    with pytest.raises(lh.DefinitionError, match="delete _iceberg"):
        table.publish("iceberg")
    table.clean(NOW)
    shutil.rmtree(folder.parent)
    table.clean(NOW)
    publish_and_check(table, "iceberg")


@each_format
def test_a_moved_table_is_published_at_its_new_place(tmp_path, format):
    table = loaded(tmp_path / "old")
    table.delete([1])
    table.publish(format)
    (tmp_path / "old").rename(tmp_path / "new")
    publish_and_check(lh.open_table(tmp_path / "new"), format)


def test_under_an_odd_path_no_reader_gives_deleted_rows(tmp_path):
    table = loaded(tmp_path / "my tablé")
    table.delete([1])
    publish_and_check(table, "iceberg")
    location = table.publish("delta")
    assert_reads("delta", location, table.scan().collect(), readers=[readers.deltalake])
    with pytest.raises(DeltaError, match="vacuumProtocolCheck"):
        pl.read_delta(location)


def test_drop_table_removes_what_was_published(location):
    table = location.create(rows([]).schema)
    table.upsert(rows(range(9)))
    table.delete([1])
    for format in FORMATS:
        table.publish(format)
    storage = table._store.storage
    for path in storage.files():
        assert b"testing-secret" not in storage.read(path)
    lh.drop_table(location.uri, location.options)
    assert storage.files() == {}


@each_format
def test_clean_spares_the_published_version_until_the_next(tmp_path, format):
    table = loaded(tmp_path)
    table.delete([3])
    expected, location = table.scan().collect(), table.publish(format)
    table.overwrite(rows([1], "new"))
    table.clean(NOW)
    assert_reads(format, location, expected)
    table.publish(format)
    assert table.clean(NOW).files
    assert_reads(format, location, table.scan().collect())
    assert table.verify().ok


@each_format
def test_clean_leaves_no_erased_value_in_the_metadata(tmp_path, format):
    table = loaded(tmp_path, partition_by="value")
    table.upsert(rows([99], "zz-secret"))
    table.compact(full=True)
    for id in range(11):  # Past a Delta checkpoint.
        table.delete([id])
        table.publish(format)
    table.delete([99])
    table.compact(full=True)
    location = table.publish(format)
    table.clean(NOW)
    for file in files_in(tmp_path):
        text = file.read_bytes()
        if file.suffix == ".parquet":
            text += str(pq.ParquetFile(file).read().to_pylist()).encode()
        assert b"zz-secret" not in text, file
    assert_reads(format, location, table.scan().collect())
    table.delete([15])
    publish_and_check(table, format)


@each_format
def test_superseded_metadata_lasts_as_long_as_its_version(tmp_path, format):
    table = loaded(tmp_path)
    table.delete([1])
    expected = table.scan().collect()
    scan = readers.READERS[format][1](table.publish(format), {})
    scan.collect_schema()
    table.overwrite(rows([1]))
    table.publish(format)
    table.clean()
    assert scan.collect().sort("id").equals(expected.sort("id"))


@each_format
def test_metadata_stays_bounded_with_no_cleaning(tmp_path, format, monkeypatch):
    monkeypatch.setattr(publishing, "MOST_PUBLICATIONS", 4)
    table = loaded(tmp_path, range(30))
    for id in range(22):
        table.delete([id])
        location = table.publish(format)
    folders = ["_iceberg"] if format == "iceberg" else ["_delta_log", "_delta_vectors"]
    assert sum(len(files_in(tmp_path / folder)) for folder in folders) <= 4 * 5 + 2
    assert_reads(format, location, table.scan().collect())


def changed_since_publishing(path, format):
    """The table, and its rows as published and as they are. The two share no file."""
    table = loaded(path)
    table.delete([1])
    old = table.scan().collect()
    table.publish(format)
    table.overwrite(rows(range(5), "new"))
    table.delete([2])
    return table, old, table.scan().collect()


@each_format
def test_a_publisher_killed_anywhere_leaves_a_version_that_clean_spares(tmp_path, format):
    read = readers.READERS[format][1]
    for number in count():
        path = tmp_path / str(number)
        table, old, new = changed_since_publishing(path, format)
        location = str(path / "_iceberg" if format == "iceberg" else path)
        if not killed_at(number, lambda path=path: lh.open_table(path).publish(format), WRITES):
            break
        table.overwrite(rows([7], "newest"))
        table.clean(NOW)
        shown = read(location, {}).collect().sort("id")
        assert shown.equals(old.sort("id")) or shown.equals(new.sort("id"))
        table.publish(format)
        table.clean(NOW)
        assert read(location, {}).collect().equals(rows([7], "newest"))
        assert len(table._store.latest().pinned) == 1
    assert number >= 4


@each_format
@pytest.mark.parametrize("rival_publishes", [True, False])
def test_a_publisher_overtaken_anywhere_never_sets_readers_back(tmp_path, format, rival_publishes):
    read = readers.READERS[format][1]
    for number in count():
        path = tmp_path / str(number)
        table, _, new = changed_since_publishing(path, format)

        def overtake(table=table):
            for value in ("rival", "newest"):
                table.overwrite(rows([7], value))
                if rival_publishes:
                    table.publish(format)
            table.clean(NOW)

        slow = lh.open_table(path)
        with at_call(number, overtake, WRITES) as reached:
            location = slow.publish(format)
        if not reached:
            break
        table.clean(NOW)
        shown = read(location, {}).collect().sort("id")
        assert shown.equals(rows([7], "newest")) or (
            not rival_publishes and shown.equals(new.sort("id"))
        ), reached
    assert number >= 4


@each_format
def test_a_publisher_that_stalls_until_its_number_expired_does_no_harm(
    tmp_path, format, monkeypatch
):
    monkeypatch.setattr(publishing, "MOST_PUBLICATIONS", 4)
    table = loaded(tmp_path)
    table.delete([1])

    def overtake():
        for id in range(100, 105):
            table.upsert(rows([id]))
            table.publish(format)

    with at_call(1, overtake, {"create"}) as reached:
        location = lh.open_table(tmp_path).publish(format)
    assert format in reached[0]
    table.clean()
    assert_reads(format, location, table.scan().collect())


@each_format
def test_patched_values_are_published(tmp_path, format):
    table = loaded(tmp_path, partition_by=lh.Bucket("id", 2))
    table.upsert(rows([3, 4], "b"))
    patched = table.update(rows([1, 3], "patched").drop("ts")).version
    assert table._store.known.patch_objects
    publish_and_check(table, format)
    table.update(rows([2], "later").drop("ts"))
    assert not table._store.known.patch_objects
    publish_and_check(table, format)
    table.restore(patched)
    publish_and_check(table, format)
