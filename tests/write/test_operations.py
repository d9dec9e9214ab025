"""Each write, on each storage and table type."""

import polars as pl
import pytest

import lakehouse as lh
from tests.format.samples import rows_of

SCHEMA = {"id": pl.Int64, "ts": pl.Int64, "v": pl.String}
ID, V = pl.col("id"), pl.col("v")


def rows(*tuples):
    return pl.DataFrame(tuples, SCHEMA, orient="row")


@pytest.fixture(params=["mor", "cow"])
def table(memory_location, request):
    table = memory_location.create(
        SCHEMA, precombine="ts", defaults={"v": "new"}, table_type=request.param
    )
    table.upsert(rows((1, 5, "a"), (2, 5, "b")))
    return table


@pytest.mark.parametrize("table_type", ["mor", "cow"])
def test_every_write_is_one_commit_that_counts_its_rows(location, table_type):
    table = location.create(
        SCHEMA, precombine="ts", table_type=table_type, partition_by="v", auto_compact=False
    )
    results = [
        table.insert(rows((1, 1, "a"), (2, 1, "a"))),
        table.insert(rows((2, 9, "b"), (3, 1, "b")), on_conflict="ignore"),
        table.upsert(rows((1, 0, "late"), (4, 1, "c"), (5, 1, "c"))),
        table.update([{"id": 2, "v": "b"}, {"id": 9, "v": "b"}], missing="ignore"),
        table.delete([5, 9]),
        table.update_where(V == "b", {"ts": pl.col("ts") + ID}),
        table.delete_where(ID == 3),
        table.overwrite(rows((6, 1, "c")), where=V == "c"),
    ]
    assert [each.version for each in results] == list(range(1, 9))
    assert [each.rows for each in results] == [2, 2, 3, 2, 2, 2, 1, 1]
    assert [each.skipped for each in results] == [0, 1, 0, 1, 0, 0, 0, 0]
    assert rows_of(location.open()) == [(1, 1, "a"), (2, 3, "b"), (6, 1, "c")]
    assert table.verify().ok


def test_a_column_left_out_is_kept_or_defaults_and_a_given_null_is_stored(table):
    table.upsert([{"id": 1, "ts": 6}, {"id": 2, "v": None}, {"id": 3}, {"id": 4, "v": None}])
    assert rows_of(table) == [(1, 6, "a"), (2, 5, None), (3, None, "new"), (4, None, None)]


def test_direct_writes_may_lower_the_precombine_value(table):
    table.update([{"id": 1, "ts": 0}])
    table.delete([2])
    table.upsert(rows((1, 1, "x"), (2, None, "y")))
    assert rows_of(table) == [(1, 1, "x"), (2, None, "y")]


def test_operation_names_are_read_in_any_case(table):
    names = ["c", "R", "i", "U", "Insert", "UPDATE", "upsert", "D", "Delete"]
    keys = [*range(10, 17), 1, 2]
    feed = pl.DataFrame({"id": keys, "kind": names}).with_columns(ts=9)
    table.apply_changes(feed.cast({"kind": pl.Categorical}), op_column="kind")
    assert [row[0] for row in rows_of(table)] == keys[:7]


def test_several_precombine_columns_compare_in_order(memory_location):
    table = memory_location.create(SCHEMA, precombine=["v", "ts"])
    table.upsert(rows((1, 5, "b"), (2, 5, "b"), (3, 5, "b"), (4, 5, "b")))
    table.upsert(rows((1, 9, "a"), (2, 0, "c"), (3, 6, "b"), (4, None, "b")))
    assert rows_of(table) == [(1, 5, "b"), (2, 0, "c"), (3, 6, "b"), (4, 5, "b")]


def test_update_where_computes_every_value_from_the_old_row(table):
    table.update_where(ID.max() == ID, {"v": pl.col("ts").cast(pl.String), "ts": V.str.len_chars()})
    table.update_where(V == "a", {"v": "id"})
    assert rows_of(table) == [(1, 5, "id"), (2, 1, "5")]


def test_a_write_that_matches_nothing_commits_nothing(table):
    before = table.version
    assert table.delete_where(ID > 9) == lh.WriteResult(before)
    assert table.update_where(ID > 9, {"v": "x"}) == lh.WriteResult(before)


def test_overwrite_moves_a_key_that_is_stored_outside_its_condition(table):
    table.overwrite(rows((2, 0, "a")), where=V == "a")
    assert rows_of(table) == [(2, 0, "a")]
    table.overwrite([])
    assert rows_of(table) == []


def test_schema_merge_adds_columns_in_the_commit_of_the_rows(table):
    before = table.version
    result = table.upsert([{"id": 1, "tags": ["x"], "later": None}], schema_mode="merge")
    table.update_where(ID == 2, {"later": 1.5}, schema_mode="merge")
    assert result.version == before + 1
    assert rows_of(table) == [(1, 5, "a", ["x"], None), (2, 5, "b", None, 1.5)]
    with pytest.raises(lh.DataError):
        table.upsert([{"id": None, "more": 1}], schema_mode="merge")
    assert "more" not in table.schema


def test_modify_reads_and_writes_in_one_commit(table):
    def rekey(stored):
        return stored.with_columns(ID + 10), stored.select("id")

    before = table.version
    assert table.modify(rekey, keys=[1, 7]).version == before + 1
    assert rows_of(table) == [(2, 5, "b"), (11, 5, "a")]
    table.modify(lambda stored: (None, stored.filter(V == "b")))
    assert rows_of(table) == [(11, 5, "a")]


def test_every_write_skips_a_replayed_batch(table):
    writes = [
        lambda **id: table.insert(rows((3, 1, "c")), **id),
        lambda **id: table.update([{"id": 3, "v": "d"}], **id),
        lambda **id: table.update_where(ID == 3, {"ts": pl.col("ts") + 1}, **id),
        lambda **id: table.apply_changes([{"id": 2, "op": "d"}], **id),
        lambda **id: table.delete([1], missing="error", **id),
        lambda **id: table.delete_where(ID == 1, **id),
        lambda **id: table.overwrite(table.scan(), **id),
        lambda **id: table.upsert([], **id),
    ]
    for number, write in enumerate(writes):
        first, again = (write(batch_id=("feed", number, f"offset {number}")) for _ in range(2))
        assert not first.replayed
        assert again == lh.WriteResult(table.version, replayed=True)
    assert rows_of(table) == [(3, 2, "d")]
    assert (table.last_batch("feed").number, table.last_batch("feed").note) == (7, "offset 7")
    assert table.last_batch("other") is None
