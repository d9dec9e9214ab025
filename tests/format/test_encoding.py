"""Large local files, whose columns each have an encoding of their own."""

import errno
import io

import duckdb
import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest

import lakehouse as lh
from lakehouse.format import encoding
from lakehouse.format.datafile import Content
from tests.format.samples import COLUMNS, NAN, assert_same_rows

ROWS = 70_000
NOT_TUNED = {"int128", "uint128", "duration", "float16", "categorical", "enum", "null"}
TUNED = [n for n, each in COLUMNS.items() if n not in NOT_TUNED and not each.dtype.is_nested()]


def compacted(location, rows, **settings):
    table = location.create(rows.schema, **settings)
    table.upsert(rows[::2])
    table.upsert(rows[1::2])
    table.compact(full=True)
    return table


def only_path(table):
    return f"{table.uri}/{table.files()['path'].item()}"


def chunks(table):
    group = pq.read_metadata(only_path(table)).row_group(0)
    return {each.path_in_schema: each for each in map(group.column, range(group.num_columns))}


def orders(rows=ROWS):
    number = pl.int_range(rows)
    return pl.select(
        id=number,
        price=(number * 7919 % 100_003).cast(pl.Decimal(12, 2)),
        hash=number.hash().reinterpret(signed=True),
        status=(number % 3).cast(pl.String),
        note="note " + number.cast(pl.String),
    )


def test_each_column_is_encoded_by_its_values(local_location):
    table = compacted(local_location, orders())
    found = {
        name: (set(each.encodings) - {"RLE"}, each.compression)
        for name, each in chunks(table).items()
    }
    assert found == {
        "id": ({"DELTA_BINARY_PACKED"}, "UNCOMPRESSED"),
        "price": ({"DELTA_BINARY_PACKED"}, "UNCOMPRESSED"),
        "hash": ({"PLAIN"}, "LZ4"),
        "status": ({"PLAIN", "RLE_DICTIONARY"}, "LZ4"),
        "note": ({"PLAIN"}, "LZ4"),
    }
    path = only_path(table)
    assert_same_rows(duckdb.read_parquet(path).pl(), orders())
    assert_same_rows(pl.from_arrow(pq.read_table(path)), orders())
    assert [field.metadata[b"PARQUET:field_id"] for field in pq.read_schema(path)] == [
        str(number).encode() for number in range(1, 6)
    ]


@pytest.mark.parametrize(
    ("rows", "properties"),
    [
        (orders(), {"parquet_compression": "snappy"}),
        (orders().with_columns(tags=pl.concat_list("id")), {}),
        (orders(1000), {}),
    ],
    ids=["a chosen codec", "a nested column", "few rows"],
)
def test_other_files_have_only_the_oldest_encodings(local_location, rows, properties):
    for each in chunks(compacted(local_location, rows, properties=properties)).values():
        assert each.compression == "SNAPPY"
        assert set(each.encodings) <= {"PLAIN", "RLE", "RLE_DICTIONARY"}


@pytest.mark.parametrize("way", ["dictionary", "deltas", "plain"])
@pytest.mark.parametrize("with_nulls", [False, True])
def test_extremes_of_each_type_are_read_back_whole_and_row_by_row(
    local_location, monkeypatch, way, with_nulls
):
    monkeypatch.setattr(encoding, "_repeats", lambda _: way == "dictionary")
    monkeypatch.setattr(encoding, "_WIDEST_DELTA", 2**65 if way == "deltas" else 0)
    random = np.random.default_rng(0)
    values = pl.DataFrame({name: COLUMNS[name] for name in TUNED})
    values = pl.concat([values, values.clear(int(with_nulls))])
    rows = values[random.integers(0, values.height, ROWS)].with_row_index("id")
    table = compacted(local_location, rows)
    assert chunks(table)["string"].compression == "LZ4"
    assert_same_rows(table.scan(), rows)
    assert_same_rows(pl.read_parquet(only_path(table)), rows)

    some = rows.sample(40, seed=0)
    assert_same_rows(table.get(some["id"].to_list()), some)
    since = table.version
    table.delete(some["id"].to_list())
    assert_same_rows(table.changes(since).drop("_change_type"), some)


@pytest.mark.parametrize("name", TUNED)
def test_statistics_skip_no_row_group_that_has_a_match(local_location, name):
    # Each row group has few of the values, and the NaN shares one with the smallest.
    values = COLUMNS[name][[0, 4, 1, 2, 3]].gather(np.arange(ROWS) * 5 // ROWS)
    rows = values.to_frame("value").with_row_index("id")
    table = compacted(local_location, rows)
    value = pl.col("value")
    for index in range(5):
        bound = pl.lit(COLUMNS[name][index : index + 1]).first()
        plain = bound if values.dtype.is_temporal() else pl.lit(COLUMNS[name][index], values.dtype)
        for test in (value == plain, value > plain, value <= plain, value != plain):
            assert table.scan().filter(test).collect().height == rows.filter(test).height


def test_scattered_text_has_no_bounds_unless_it_partitions_the_table(local_location):
    rows = orders(4 * ROWS).with_columns(region="status")
    by_region = lh.Range("region", splits=["5"])
    table = compacted(local_location, rows, partition_by=[by_region])
    bounded = {name for name, each in chunks(table).items() if each.is_stats_set}
    assert bounded == {"id", "price", "hash", "note", "region"}
    assert table.scan().filter(status="1").collect().height == rows.filter(status="1").height
    assert table.scan().filter(pl.col("region") > "5").collect().is_empty()


def test_a_nan_among_small_numbers_passes_a_filter_for_large_ones(local_location):
    rows = pl.select(
        id=pl.int_range(ROWS), x=pl.when(pl.int_range(ROWS) == 9).then(NAN).otherwise(1)
    )
    found = compacted(local_location, rows).scan().filter(pl.col("x") > 5).collect()
    assert found["id"].to_list() == [9]


def test_files_with_and_without_nulls_are_read_together_and_published(local_location):
    rows = orders(2 * ROWS).with_columns(pl.when(pl.col("id") != 5).then("price"))
    table = local_location.create(rows.schema, partition_by=[lh.Range("id", every=ROWS)])
    table.upsert(rows)
    files = [pq.read_schema(f"{table.uri}/{path}") for path in table.files()["path"]]
    assert sorted(each.field("price").nullable for each in files) == [False, True]
    table.delete([7])
    expected = rows.remove(id=7)
    assert_same_rows(table.scan(), expected)
    assert_same_rows(pl.scan_delta(table.publish("delta")), expected)
    assert_same_rows(pl.scan_iceberg(table.publish("iceberg")), expected)


def test_a_full_disk_is_reported_as_one(local_location):
    class Full(io.BytesIO):
        def write(self, data):
            if self.tell() > 1000:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    definition = local_location.create(orders().schema)._store.latest().definition
    with pytest.raises(OSError, match="No space left"):
        encoding.write_tuned(Content(orders(), definition), Full())
