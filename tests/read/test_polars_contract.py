"""What the table relies on in Polars, which may change in a new release."""

import io
import itertools
import subprocess
import sys
import threading

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lakehouse.read import unstable
from lakehouse.read.unstable import Node

ROWS = pl.DataFrame({"a": [1, 2, 3], "b": ["x", "y", None], "c": [1.0, 6.0, float("nan")]})
A, B = pl.col("a"), pl.col("b")


@pytest.fixture
def calls():
    return []


@pytest.fixture
def deferred(calls):
    def planner(columns, filters, limit):
        calls.append((columns, filters, limit))
        rows = ROWS.lazy().filter(True, *filters)
        rows = rows if limit is None else rows.head(limit)
        return rows.select(columns) if columns else rows.drop("*")

    return unstable.deferred(ROWS.schema, planner)


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_a_resolver_is_told_the_columns_and_each_filter_at_collection(deferred, calls, engine):
    query = deferred.filter((A > 1) & (A % 2 == 0)).select("b")
    assert query.collect_schema() == {"b": pl.String}
    assert calls == []
    assert query.collect(engine=engine).rows() == [("y",)]
    ((columns, filters, limit),) = calls
    assert "c" not in columns
    assert (len(filters), limit) == (2, None)


def test_a_limit_reaches_the_resolver_only_from_before_the_filter(deferred, calls):
    assert deferred.head(2).filter(A > 1).collect()["a"].to_list() == [2]
    assert calls.pop()[2] == 2
    assert deferred.filter(A > 1).head(1).collect()["a"].to_list() == [2]
    assert calls.pop()[2] is None


def test_one_frame_is_resolved_anew_for_each_query(deferred):
    assert deferred.filter(A == 1).collect().height == 1
    assert deferred.select(pl.len()).collect().item() == 3
    both = pl.concat([deferred.filter(A == 2), deferred.filter(A == 3)])
    assert both.collect()["a"].to_list() == [2, 3]


def test_filters_that_depend_on_other_rows_are_never_pushed_down():
    for predicate in (A.max() == A, A.shift() == 1, A.cum_sum() > 2, A.is_duplicated()):
        assert unstable.depends_on_other_rows(ROWS.schema, predicate)
        assert unstable.pushed_filters(ROWS.schema, predicate) == []
    assert not unstable.depends_on_other_rows(ROWS.schema, A.is_in([1]) | B.str.contains("x"))


@pytest.mark.parametrize(
    ("expr", "kind", "inputs"),
    [
        (A > 1, "Gt", ["Column", "Literal"]),
        (pl.lit(1) <= A, "LtEq", ["Literal", "Column"]),
        ((A == 1) | (A != 2), "Or", ["Eq", "NotEq"]),
        ((A < 1) & (A >= 2), "And", ["Lt", "GtEq"]),
        (~A.is_null(), "Not", ["IsNull"]),
        (A.is_not_null(), "IsNotNull", ["Column"]),
        (A.is_in([1]), "IsIn", ["Column", "Literal"]),
        (A.is_between(B, 2), "IsBetween", ["Column", "Column", "Literal"]),
        (B.str.starts_with("x"), "StartsWith", ["Column", "Literal"]),
        (A.cast(pl.Int8), "Cast", ["Column"]),
        (A.dt.year(), "Year", ["Column"]),
        (A.dt.date(), "Date", ["Column"]),
    ],
)
def test_expressions_are_spelled_as_the_pruner_expects(expr, kind, inputs):
    node = Node.of(expr)
    assert (node.kind, [each.kind for each in node.inputs]) == (kind, inputs)
    assert [Node.of(each.expr).body for each in node.inputs] == [each.body for each in node.inputs]


def test_options_are_spelled_as_the_pruner_expects():
    assert Node.of(A).options == "a"
    assert Node.of(A.is_between(1, 2, "left")).options["closed"] == "Left"
    assert Node.of(A.cast(pl.Int8, wrap_numerical=True)).options == "Overflowing"


def test_python_functions_and_random_numbers_are_not_inspected():
    assert Node.of(A.map_batches(abs, pl.Int64) > 1) is None
    assert Node.of(A.shuffle() > 1) is None


def test_an_io_source_is_lazy_and_applies_filter_projection_and_limit(calls):
    def frames():
        calls.append("read")
        yield from ROWS.iter_slices(1)

    source = unstable.from_frames(ROWS.schema, frames)
    assert calls == []
    assert source.filter(pl.col("c") > 5).select("a").collect().rows() == [(2,), (3,)]
    assert source.head(2).filter(A > 1).collect()["a"].to_list() == [2]
    assert source.filter(A > 1).head(1).collect()["a"].to_list() == [2]


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_a_filter_does_not_reach_behind_a_shield(engine):
    texts = pl.LazyFrame({"a": [1, 2], "b": ["1", "oops"]}).filter(A == 1)
    parsed = unstable.shielded(texts).filter(B.str.json_decode(pl.Int64) == 1)
    assert parsed.collect(engine=engine).height == 1


def test_batches_keep_the_order_of_the_query():
    rows = pl.select(a=pl.int_range(500_000))
    assert pl.concat(unstable.batches(rows.lazy())).equals(rows)


def test_batches_raise_if_the_query_panics():
    days = pl.LazyFrame({"a": [1, 2**31 - 1]}).select(A.cast(pl.Date).cast(pl.String))
    with pytest.raises(pl.exceptions.PanicException):
        list(unstable.batches(days))


def test_batches_stop_the_query_when_their_consumer_does():
    ended = threading.Event()

    def endless():
        try:
            yield from itertools.repeat(ROWS)
        finally:
            ended.set()

    stream = unstable.batches(unstable.from_frames(ROWS.schema, endless))
    assert next(stream).columns == ROWS.columns
    stream.close()
    assert ended.wait(60)


def test_a_row_index_counts_across_files_before_any_filter(tmp_path):
    paths = [tmp_path / name for name in ("z[1].parquet", "a%20.parquet")]
    for path in paths:
        ROWS.write_parquet(path, row_group_size=1)
    scan = pl.scan_parquet(paths, glob=False, schema=ROWS.schema).with_row_index()
    assert scan.filter(A == 3).collect()["index"].to_list() == [2, 5]


def test_nan_is_greatest_but_absent_from_max_and_still_found_in_parquet():
    assert (ROWS["c"].max(), (ROWS["c"] > 1e308).to_list()) == (6.0, [False, False, True])
    buffer = io.BytesIO()
    ROWS.write_parquet(buffer)
    assert pl.scan_parquet(buffer.getvalue()).filter(pl.col("c") > 7).collect().height == 1


def test_field_ids_are_written_through_an_arrow_schema():
    buffer, field = io.BytesIO(), pa.field("a", pa.int64(), metadata={"PARQUET:field_id": "7"})
    ROWS.select("a").write_parquet(buffer, arrow_schema=pa.schema([field]))
    assert "field_id=7" in str(pq.ParquetFile(buffer).schema)


def test_structs_sort_and_search_column_by_column_with_null_lowest():
    keys = pl.DataFrame({"a": [None, 1, 1, 2], "b": ["z", None, "a", ""]}).to_struct()
    assert keys.is_sorted()
    assert keys.search_sorted(keys, "left").to_list() == [0, 1, 2, 3]


def test_python_waits_at_exit_for_a_source_that_outlives_its_query():
    program = """
import contextlib, threading, time, polars as pl
from lakehouse.read.unstable import from_frames
second = threading.Event()
def frames():
    try:
        yield pl.DataFrame({"a": [1]})
        second.set()
        time.sleep(0.3)
    finally:
        print("ended")
def fail(_):
    second.wait(60)
    raise ValueError
with contextlib.suppress(Exception):
    from_frames({"a": pl.Int64}, frames).sink_batches(fail)
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (0, "ended\n")
