"""Every type goes through every path unchanged."""

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_series_equal

import lakehouse as lh
from tests.format.samples import COLUMNS, KEYS, ORDERED, act_large, assert_same_rows

EVERY_TYPE = pl.DataFrame(COLUMNS).with_row_index("id")
EVERY_TYPE = pl.concat([EVERY_TYPE, EVERY_TYPE.clear(1).with_columns(id=pl.lit(5, pl.UInt32))])
# Python's own times end at microseconds.
FROM_PYTHON = [name for name in COLUMNS if name not in ("nanoseconds", "duration")]


@pytest.mark.parametrize("table_type", ["mor", "cow"])
def test_every_column_type_survives_writes_and_compaction(location, table_type):
    table = location.create(EVERY_TYPE.schema, table_type=table_type, auto_compact=False)
    table.upsert(EVERY_TYPE)
    assert_same_rows(table.scan(), EVERY_TYPE)
    moved = EVERY_TYPE.with_columns(pl.col("id").reverse())
    table.upsert(moved[:4])
    expected = pl.concat([moved[:4], EVERY_TYPE[:2]])
    assert_same_rows(table.scan(), expected)
    table.compact(full=True)
    reopened = location.open()
    assert reopened.schema == EVERY_TYPE.schema
    assert_same_rows(reopened.scan(), expected)
    assert_same_rows(reopened.get(range(6)), expected)


def test_every_column_type_can_be_given_as_python_values(memory_location):
    rows = EVERY_TYPE.select("id", *FROM_PYTHON)
    table = memory_location.create(rows.schema)
    table.upsert(rows.to_dicts())
    assert_same_rows(table.scan(), rows)


def test_every_column_type_is_kept_by_a_partial_row(local_location):
    table = local_location.create({**EVERY_TYPE.schema, "n": pl.Int32})
    table.upsert(EVERY_TYPE)
    table.upsert(EVERY_TYPE.select("id", n=1))
    table.update_where(pl.col("id") >= 0, {"n": pl.col("n") + 1})
    table.upsert([{"id": 0, **EVERY_TYPE.select(FROM_PYTHON).row(0, named=True)}, {"id": 1}])
    assert_same_rows(table.scan(), EVERY_TYPE.with_columns(n=2))


def test_every_column_type_takes_a_default(local_location):
    row = EVERY_TYPE.select("id", *FROM_PYTHON)[3]
    defaults = row.drop("id").row(0, named=True)
    local_location.create(row.schema, defaults=defaults).insert([{"id": 3}])
    table = local_location.open()
    assert_same_rows(table.scan(), row)
    assert table.defaults == {name: value for name, value in defaults.items() if value is not None}
    table.upsert([{"id": 4}, {"id": 5, **defaults}])
    assert_same_rows(table.get([4]).with_columns(row["id"]), row)


def test_old_rows_read_the_default_of_an_added_column_of_every_type(local_location):
    table = local_location.create({"id": pl.UInt32})
    table.upsert([{"id": 1}, {"id": 2}])
    row = EVERY_TYPE.select(FROM_PYTHON)[3]
    with table.alter() as change:
        for name, value in row.row(0, named=True).items():
            change.add_column(name, row.schema[name], default=value)
    expected = pl.DataFrame({"id": [1, 2]}, {"id": pl.UInt32}).hstack(row[[0, 0]])
    assert_same_rows(table.scan(), expected)
    assert table.changes(1).collect().is_empty()
    table.compact(full=True)
    assert_same_rows(table.scan(), expected)


def test_changes_notice_a_difference_in_any_type_and_only_a_difference(local_location):
    table = local_location.create(EVERY_TYPE.schema, auto_compact=False)
    before = EVERY_TYPE[[1] * len(COLUMNS)].drop("id").with_row_index("id")
    first = table.upsert(pl.concat([before, EVERY_TYPE.with_columns(pl.col("id") + 100)])).version
    table.upsert(EVERY_TYPE.with_columns(pl.col("id") + 100))
    assert table.changes(first).collect().is_empty()
    after = before.with_columns(
        values.gather([2 if i == row else 1 for i in range(before.height)]).alias(name)
        for row, (name, values) in enumerate(COLUMNS.items())
    )
    table.upsert(after)
    changes = table.changes(first).collect().partition_by("_change_type", as_dict=True)
    changed = pl.col("id") != list(COLUMNS).index("null")
    for label, rows in (("update_preimage", before), ("update_postimage", after)):
        assert_same_rows(changes[label,].drop("_change_type"), rows.filter(changed))


@pytest.mark.parametrize("name", KEYS)
def test_every_key_type_identifies_rows(local_location, monkeypatch, name):
    act_large(monkeypatch)
    rows = pl.DataFrame({"id": KEYS[name], "n": range(5)})
    table = local_location.create(rows.schema, partition_by=lh.Bucket("id", 2), auto_compact=False)
    table.upsert(rows.reverse())
    table.compact(full=True)
    loaded = table.version
    table.upsert(rows[[0, 4]].with_columns(pl.col("n") + 10))
    table.delete(rows["id"][2:3])
    expected = rows.with_columns(n=pl.Series([10, 1, 2, 3, 14]))[[0, 1, 3, 4]]
    table = local_location.open()
    assert_same_rows(table.scan(), expected)
    assert table.files()["pending"].any()
    assert_same_rows(table.get(rows["id"]), expected)
    for index in (0, 4):
        assert table.get(rows["id"][[index]])["n"].to_list() == [index + 10]
    assert table.changes(loaded).collect().height == 5
    assert table.insert(rows, on_conflict="ignore").skipped == 4
    table.compact(full=True)
    assert table.scan().select(pl.len()).collect().item() == 5
    assert table.verify().problems == ()


def test_all_key_types_make_one_composite_key(local_location):
    keys = pl.DataFrame({"flag": [True] * 5, **KEYS})
    table = local_location.create({**keys.schema, "n": pl.Int32}, keys.columns)
    table.upsert(keys.with_columns(n=1))
    table.upsert(keys[3:].with_columns(n=2))
    table.upsert(keys[:1].with_columns(flag=False, n=3))
    table.compact(full=True, memory_bytes=300)
    assert table.get(keys)["n"].to_list() == [1, 1, 1, 2, 2]
    assert table.scan().collect().height == 6
    assert table.verify().problems == ()


@pytest.mark.parametrize("name", sorted(ORDERED.keys() - {"int8", "int32", "uint16", "time"}))
def test_every_ordered_type_can_be_the_precombine_column(memory_location, monkeypatch, name):
    act_large(monkeypatch)
    low, high = (ORDERED[name][[index]] for index in (1, 3))
    table = memory_location.create({"id": pl.Int32, "ts": low.dtype}, precombine="ts")
    table.upsert(pl.DataFrame({"id": [1, 2, 3, 3], "ts": pl.concat([low, high, high, low])}))
    table.upsert(pl.DataFrame({"id": [1, 2], "ts": pl.concat([high, low])}))
    assert_series_equal(table.scan().collect()["ts"], high[[0, 0, 0]], check_names=False)


@pytest.mark.parametrize(
    "dtype", [pl.Float32, pl.Float64, pl.List(pl.Int8), pl.Struct({"a": pl.Int8}), pl.Null]
)
def test_float_and_nested_keys_are_refused(local_location, dtype):
    with pytest.raises(lh.DefinitionError, match="'id'"):
        local_location.create({"id": dtype})
    assert not lh.table_exists(local_location.uri)


def test_an_arrow_schema_defines_a_table(local_location):
    fields = {
        "id": pa.large_string(),
        "at": pa.timestamp("s", "+05:30"),
        "tags": pa.list_(pa.int16()),
        "price": pa.decimal256(10, 2),
    }
    assert local_location.create(pa.schema(fields)).schema == {
        "id": pl.String,
        "at": pl.Datetime("ms", "UTC"),
        "tags": pl.List(pl.Int16),
        "price": pl.Decimal(10, 2),
    }


def test_files_are_plain_sorted_parquet_with_names_and_field_ids(local_location):
    table = local_location.create({"id": pl.Int64, "region": pl.String}, partition_by="region")
    table.upsert([{"id": key, "region": "eu"} for key in (3, 1, 2)])
    table.compact(full=True)
    (path,) = table.files()["path"]
    stored = pq.ParquetFile(f"{local_location.uri}/{path}").read()
    assert path.startswith("region=eu/")
    assert stored.to_pydict() == {"id": [1, 2, 3], "region": ["eu"] * 3}
    assert [field.metadata[b"PARQUET:field_id"] for field in stored.schema] == [b"1", b"2"]
