"""Every kind of input gives the same rows, also when it is streamed in chunks."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lakehouse as lh
from lakehouse.write import inputs
from tests.format.samples import assert_same_rows, rows_of, stored_files

SCHEMA = {"id": pl.Int64, "ts": pl.Int32, "v": pl.String}
ROWS = pl.DataFrame({"v": ["a", None, "c", "late"], "ts": [1, 2, 3, 0], "id": [1, 2, 3, 1]})


class BareStream:
    def __init__(self, rows):
        self.__arrow_c_stream__ = rows.to_arrow().__arrow_c_stream__


KINDS = {
    "polars": lambda rows: rows,
    "lazy": lambda rows: rows.lazy(),
    "arrow table": lambda rows: rows.to_arrow(),
    "arrow batch": lambda rows: pa.RecordBatch.from_struct_array(rows.to_struct().to_arrow()),
    "arrow reader": lambda rows: rows.to_arrow().to_reader(max_chunksize=1),
    "any stream": BareStream,
    "duckdb": lambda rows: duckdb.from_arrow(rows.to_arrow()),
    "pandas": lambda rows: rows.to_pandas(),
    "pandas with a named index": lambda rows: rows.to_pandas().set_index("id"),
    "pandas on arrow": lambda rows: rows.to_pandas(use_pyarrow_extension_array=True),
    "dicts": lambda rows: rows.to_dicts(),
    "generated dicts": lambda rows: rows.iter_rows(named=True),
    "frames": lambda rows: [rows[:1], rows[1:].lazy()],
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_write_takes_each_kind_of_input(memory_location, kind):
    table, given = memory_location.create(SCHEMA, precombine="ts"), KINDS[kind]
    assert table.upsert(given(ROWS.clear())) == lh.WriteResult(0)
    assert table.upsert(given(ROWS)).rows == 4
    assert rows_of(table) == [(1, 1, "a"), (2, 2, None), (3, 3, "c")]
    table.update(given(pl.DataFrame({"id": [2], "v": ["b"]})))
    table.delete(given(ROWS[:1]))
    table.apply_changes(given(ROWS[2].with_columns(op=pl.lit("d"))))
    assert rows_of(table) == [(2, 2, "b")]


def test_missing_values_in_pandas_are_null(memory_location):
    table = memory_location.create({"id": pl.Int64, "n": pl.Int64, "at": pl.Datetime("us")})
    table.upsert(pd.DataFrame({"id": [1, 2], "n": [5, None], "at": pd.to_datetime([0, None])}))
    assert table.get(2).rows() == [(2, None, None)]


def test_the_caller_may_reuse_its_array_after_a_write(local_location):
    table, keys = local_location.create({"id": pl.Int64}), np.arange(5_000)
    for _ in range(2):
        table.upsert(pl.DataFrame({"id": keys}))
        keys += 2_500
    assert rows_of(table) == [(key,) for key in range(7_500)]


def test_frames_with_different_columns_apply_in_order_in_one_commit(memory_location):
    table = memory_location.create(SCHEMA)
    frames = [pl.DataFrame({"id": [1], "v": ["a"]}), pl.DataFrame({"id": [1, 2], "ts": [5, 6]})]
    assert table.upsert(frames) == lh.WriteResult(1, rows=3)
    assert rows_of(table) == [(1, 5, "a"), (2, 6, None)]


def test_a_table_can_be_written_from_its_own_scan_or_from_another_table(location):
    table, copy = (location.child(name).create(SCHEMA) for name in "ab")
    table.upsert(ROWS[:3])
    table.overwrite(table.scan().with_columns(pl.col("ts") * 10))
    copy.upsert(table)
    assert rows_of(copy) == [(1, 10, "a"), (2, 20, None), (3, 30, "c")]


@pytest.fixture
def stream(monkeypatch):
    """Makes a stream in which every two rows are a chunk of their own."""
    monkeypatch.setattr(inputs, "CHUNK_BYTES", 1)
    return lambda rows: rows.to_arrow().to_reader(max_chunksize=2)


@pytest.mark.parametrize("table_type", ["mor", "cow"])
def test_a_stream_in_chunks_equals_the_same_rows_at_once(memory_location, stream, table_type):
    rows = pl.DataFrame({"id": [1, 2, 1, 3, 2, 1], "ts": [5, 1, 4, 1, 1, 5], "v": list("abcdef")})
    whole, chunked = (
        memory_location.child(name).create(SCHEMA, precombine="ts", table_type=table_type)
        for name in "ab"
    )
    for write, data in (
        (lambda table, data: table.insert(data, "ignore"), rows),
        (lh.Table.apply_changes, rows.with_columns(op=pl.Series(list("udduuu"))).drop("v")),
        (lh.Table.upsert, rows),
        (lh.Table.update, rows.select("id", "ts").reverse()),
        (lh.Table.overwrite, rows),
        (lh.Table.delete, rows[:3]),
    ):
        at_once, in_chunks = write(whole, data), write(chunked, stream(data))
        assert (in_chunks.rows, in_chunks.skipped) == (at_once.rows, at_once.skipped)
        assert_same_rows(chunked.scan(), whole.scan())


def test_strict_insert_finds_a_duplicate_in_another_chunk(memory_location, stream):
    table = memory_location.create(SCHEMA)
    with pytest.raises(lh.DataError, match="id=1"):
        table.insert(stream(ROWS))
    assert table.version == 0


def test_a_stream_that_fails_late_leaves_nothing_behind(local_location, stream):
    table = local_location.create(SCHEMA)
    before = stored_files(local_location)

    def batches():
        yield from stream(ROWS)
        raise RuntimeError("the source broke")

    with pytest.raises(RuntimeError, match="the source broke"):
        table.upsert(pa.RecordBatchReader.from_batches(ROWS.to_arrow().schema, batches()))
    with pytest.raises(lh.DataError, match="'id' is null"):
        table.upsert(stream(ROWS.with_columns(id=pl.Series([1, 2, 3, None]))))
    assert stored_files(local_location) == before
