"""Large and small batches of awkward keys find their stored rows, in large and small files."""

import numpy as np
import polars as pl
import pytest

import lakehouse as lh
from tests.format.samples import assert_same_rows

N = pl.col("n")
KEY_SHAPES = {
    "long text": {"a": pl.format("tenant/{}/" + "x" * 70 + "/{}", N % 3, N * 7919 % 1000003)},
    "composite": {
        "a": (N % 5).cast(pl.String),
        "b": (N // 5 % 300).cast(pl.Date),
        "c": -(N // 1500),
    },
}
# Rows, and the settings that put them into one large file, many tiny ones, or buckets.
LAYOUTS = {
    "large": (140_000, {}),
    "tiny": (2_500, {"properties": {"target_file_bytes": 1_500}}),
    "buckets": (20_000, {"partition_by": lh.Bucket("a", 3)}),
}


@pytest.mark.parametrize("shape", KEY_SHAPES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_writes_and_lookups_agree_with_plain_polars(local_location, shape, layout):
    (height, settings), key = LAYOUTS[layout], list(KEY_SHAPES[shape])
    pick = np.random.default_rng(3)

    def batch(numbers):
        order = pick.integers(0, 4, len(numbers))
        rows = pl.DataFrame({"n": numbers, "ts": order, "v": pick.random(len(numbers))})
        return rows.with_columns(**KEY_SHAPES[shape])

    expected = batch(pick.permutation(height))
    table = local_location.create(expected.schema, key, precombine="ts", **settings)
    table.upsert(expected)
    table.compact(full=True)
    # A new handle has no keys cached, so it reads only the row groups that one key needs.
    assert local_location.open().insert(expected[:1], on_conflict="ignore").skipped == 1
    for size in (1, 40, height // 4, 3):
        rows = batch(pick.integers(0, height * 1.1, size))
        table.upsert(rows)
        expected = pl.concat([expected, rows]).sort("ts", maintain_order=True)
        expected = expected.unique("n", keep="last")
        stored = expected.join(rows, on="n", how="semi")
        assert_same_rows(table.get(rows.select(key)), stored, "n")
    doomed = expected.filter(N % 50 == 0)
    assert table.delete(doomed.select(key), missing="error").rows == doomed.height
    table.update(expected.filter(N % 50 == 1).select(*key, v=0.5))
    expected = expected.filter(N % 50 != 0).with_columns(
        v=pl.when(N % 50 == 1).then(0.5).otherwise("v")
    )
    assert_same_rows(table.scan(), expected, "n")


def test_get_keeps_the_order_of_the_keys_and_leaves_out_absent_ones(location):
    table = location.create({"id": pl.Int64, "v": pl.String})
    table.upsert([{"id": key, "v": str(key)} for key in range(5)])
    table.delete([2])
    assert table.get([4, 9, 2, 0, 4]).rows() == [(4, "4"), (0, "0")]
    assert table.get(2, as_of=1).rows() == [(2, "2")]
    assert table.get([]).schema == table.schema


def test_keys_come_in_many_forms(memory_location):
    single = memory_location.create({"id": pl.Int32})
    single.upsert([{"id": 1}, {"id": 2}])
    forms = [1, [1], (1,), [(1,)], {1}, {"id": 1}, [{"id": 1}], np.array([1]), np.int64(1)]
    for keys in [*forms, pl.Series([1]), pl.LazyFrame({"id": [1]}), pl.Series([1]).to_arrow()]:
        assert single.get(keys).rows() == [(1,)], keys


def test_a_composite_key_matches_as_a_whole(memory_location):
    table = memory_location.create({"a": pl.String, "b": pl.Int64}, ["a", "b"])
    table.upsert([{"a": a, "b": b} for a in "xy" for b in (1, 2)])
    assert table.get([("y", 1), ("x", 2)]).rows() == [("y", 1), ("x", 2)]
    assert table.get(("x", 1)).rows() == [("x", 1)]
    with pytest.raises(lh.DataError, match="each of"):
        table.get(["x"])


def test_keys_with_one_hash_are_told_apart(memory_location, monkeypatch):
    monkeypatch.setattr(
        pl.DataFrame, "hash_rows", lambda rows: pl.Series(np.zeros(len(rows), "u8"))
    )
    table = memory_location.create({"id": pl.String, "v": pl.Int64})
    for value, keys in enumerate(["abcd", "be", "ae", "f"]):
        table.upsert([{"id": key, "v": value} for key in keys])
    assert table.scan().sort("id").collect()["v"].to_list() == [2, 1, 0, 0, 2, 3]


@pytest.mark.parametrize("dtype", [pl.Int64, pl.String])
def test_a_writer_that_holds_the_keys_leaves_no_small_write_pending(local_location, dtype):
    frame = pl.DataFrame({"id": pl.arange(20_000, eager=True).cast(dtype), "v": 0})
    table = local_location.create(frame.schema)
    table.upsert(frame)
    for step in range(20):
        table.upsert(frame[step * 900].with_columns(v=1))
        assert not table.files()["pending"].any()
    local_location.open().upsert(frame[5].with_columns(v=1))
    assert table.files()["pending"].sum() == 1
    assert table.scan().select(pl.len(), pl.sum("v")).collect().row(0) == (20_000, 21)
