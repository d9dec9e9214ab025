from datetime import UTC, date, datetime
from pathlib import Path

import polars as pl
import pytest

import lakehouse as lh
from tests.format.samples import ORDERED, assert_same_rows, rows_of

ODD_VALUES = [
    *(None, "", " ", "null", "~null", "__HIVE_DEFAULT_PARTITION__", ".", "..", "../../out"),
    *("a/b", "a%2Fb", "a~2Fb", "a=b", "*", "[ab]", "?", "a::b", "#", "\0", "\n", "\\", "é", "日本"),
    *("x" * 300, "x" * 301),
]
ODD_NAMES = [
    *("a b", "a.b", "a/b", "../up", "ID", "日本", "'\"`", "a,b", "^a", "a*", "%41", "0", "\n"),
    *(
        "len",
        "literal",
        "index",
        "rows",
        "low",
        "path",
        "key",
        "value",
        "op",
        "id_right",
        "ts_right",
    ),
]


def tablet_rows(table):
    return dict(table.partitions().select("tablet", "rows").rows())


def test_odd_partition_values_get_a_tablet_each(location):
    rows = pl.DataFrame({"p": ODD_VALUES}).with_row_index("id")
    table = location.create(rows.schema, partition_by="p", table_type="cow")
    table.upsert(rows)
    assert table.files()["tablet"].n_unique() == len(ODD_VALUES)
    assert_same_rows(table.scan(), rows)
    for value in ("", "a/b", "x" * 300):
        assert table.scan().filter(p=value).collect()["p"].to_list() == [value]


def test_partition_values_stay_inside_the_table(local_location, tmp_path):
    rows = pl.DataFrame({"../p": ODD_VALUES}).with_row_index("id")
    local_location.create(rows.schema, partition_by="../p", table_type="cow").upsert(rows)
    assert {path.parent.parent for path in tmp_path.rglob("*.parquet")} == {
        Path(local_location.uri)
    }


def test_odd_column_names_serve_in_every_role(memory_location):
    names = ["id", *ODD_NAMES]
    rows = pl.DataFrame({name: [1, 2, 3] for name in names})
    table = memory_location.create(
        rows.schema,
        names[::2],
        precombine=names[1::2],
        partition_by=["rows", lh.Bucket(names, 2), lh.Range(["0", "low"], splits=[(2, 2)])],
    )
    table.upsert(rows)
    first = table.version
    table.update_where(pl.col("id") == 1, {names[1]: 9})
    table.delete(rows[2])
    table.compact(full=True)
    expected = rows[:2].with_columns(pl.Series(names[1], [9, 2]))
    assert_same_rows(table.get(rows), expected)
    assert_same_rows(table.scan().filter(pl.col("low") < 9, pl.col("path") > 0), expected)
    assert table.changes(first).collect().height == 3
    assert table.verify().ok


@pytest.mark.parametrize("name", [name for name in ORDERED if not name.startswith("float")])
def test_each_value_of_any_type_is_one_partition(memory_location, name):
    rows = pl.DataFrame({"p": ORDERED[name].clone().extend_constant(None, 1)}).with_row_index("id")
    table = memory_location.create(rows.schema, partition_by="p")
    table.upsert(rows)
    assert table.partitions().height == rows["p"].n_unique()
    table.compact(full=True)
    assert table.files().height == rows["p"].n_unique()
    assert_same_rows(table.scan(), rows)


def test_ranges_include_their_lower_bound_only(memory_location):
    table = memory_location.create(
        {"id": pl.Int64}, partition_by=lh.Range("id", bounds=[(20, None), (0, 10)])
    )
    table.upsert([{"id": key} for key in (0, 9, 20, 2**63 - 1)])
    assert tablet_rows(table) == {"id_from=0": 2, "id_from=20": 2}
    for key in (-1, 10, 19):
        with pytest.raises(lh.DataError, match=f"id={key} is in no range"):
            table.upsert([{"id": 1}, {"id": key}])


def test_splits_on_several_columns_cover_every_value(memory_location):
    spec = lh.Range(["a", "b"], splits=[("m", 0), ("m", 5)])
    table = memory_location.create(
        {"id": pl.Int64, "a": pl.String, "b": pl.Int8}, partition_by=spec
    )
    values = [(None, 9), ("l", 9), ("m", None), ("m", -1), ("m", 0), ("m", 4), ("m", 5), ("n", -9)]
    table.upsert([{"id": key, "a": a, "b": b} for key, (a, b) in enumerate(values)])
    assert sorted(tablet_rows(table).values()) == [2, 2, 4]
    assert table.partition_by == (spec,)


@pytest.mark.parametrize(
    ("dtype", "every", "values", "tablets"),
    [
        (pl.Int8, 100, [-128, -1, 0, 99, 127, None], ["-100", "-200", "0", "100", "~null"]),
        (
            pl.Date,
            "1mo",
            [date(2024, 2, 1), date(2024, 2, 29), date(1969, 12, 31)],
            ["1969-12-01", "2024-02-01"],
        ),
        (
            pl.Datetime("us", "Asia/Tokyo"),
            "1d",
            [datetime(2024, 1, 1, hour, tzinfo=UTC) for hour in (14, 15)],
            ["2024-01-01T00-00-00", "2024-01-02T00-00-00"],
        ),
    ],
)
def test_every_makes_ranges_as_rows_arrive(memory_location, dtype, every, values, tablets):
    table = memory_location.create(
        {"id": pl.Int64, "p": dtype}, partition_by=lh.Range("p", every=every)
    )
    table.upsert([{"id": key, "p": value} for key, value in enumerate(values)])
    assert list(tablet_rows(table)) == [f"p_from={text}" for text in tablets]


def test_levels_multiply(memory_location):
    levels = ["region", lh.Range("id", splits=[100]), lh.Bucket("id", 2), lh.Bucket("user", 3)]
    rows = pl.select(id=pl.int_range(200)).with_columns(
        region=(pl.col("id") % 2).cast(pl.String), user=pl.col("id") // 2
    )
    table = memory_location.create(rows.schema, partition_by=levels)
    table.upsert(rows)
    assert len(tablet_rows(table)) == 2 * 2 * 2 * 3
    assert table.partition_by == tuple(levels)
    assert rows_of(table) == rows.rows()


@pytest.mark.parametrize(
    "spec",
    [
        lambda: "absent",
        lambda: "x",
        lambda: 5,
        lambda: ["id", "id"],
        lambda: lh.Bucket("id", 0),
        lambda: lh.Bucket([], 2),
        lambda: lh.Range("id"),
        lambda: lh.Range("id", splits=[1], every=1),
        lambda: lh.Range("id", splits=[2, 1]),
        lambda: lh.Range("id", splits=["a"]),
        lambda: lh.Range("id", bounds=[(0, 10), (9, 20)]),
        lambda: lh.Range("id", bounds=[(1, 1)]),
        lambda: lh.Range("id", bounds=[1, 2]),
        lambda: lh.Range("id", every=0),
        lambda: lh.Range("id", every="1d"),
        lambda: lh.Range("day", every="1h"),
        lambda: lh.Range(["id", "day"], splits=[1]),
    ],
)
def test_bad_partitioning_is_refused(memory_location, spec):
    with pytest.raises(lh.DefinitionError):
        memory_location.create(
            {"id": pl.Int64, "x": pl.Float64, "day": pl.Date}, partition_by=spec()
        )
    assert not lh.table_exists(memory_location.uri)


@pytest.mark.parametrize("spec", ["p", lh.Range("p", every="1mo")])
@pytest.mark.parametrize(
    ("number", "dtype"), [(2**31 - 1, pl.Date), (2**63 - 1, pl.Datetime("us"))]
)
def test_a_time_that_can_name_no_folder_is_refused_before_compaction_meets_it(
    memory_location, spec, number, dtype
):
    table = memory_location.create({"id": pl.Int64, "p": dtype}, partition_by=spec)
    table.upsert([{"id": 0}])
    with pytest.raises(lh.DataError, match=r"\bp\b"):
        table.upsert(pl.DataFrame({"id": [1], "p": pl.Series([number]).cast(dtype)}))
    table.compact(full=True)
    assert rows_of(table) == [(0, None)]
