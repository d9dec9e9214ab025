"""A scan reads only the files and columns it needs, and loses no row by that."""

import random
from datetime import date, datetime
from pathlib import Path

import fsspec
import numpy as np
import polars as pl
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import lakehouse as lh
from tests.format.samples import ORDERED, act_large

ID, DAY, NAME = pl.col("id"), pl.col("day"), pl.col("name")
ORDERS = pl.select(id=pl.int_range(400)).with_columns(
    region=pl.Series(["eu", "us"]).gather([0, 1] * 200),
    day=pl.date(2024, ID // 100 + 1, 15),
    name=pl.format("n{}", ID + 1000),
    note=pl.when(ID < 100).then(pl.lit("early")),
)


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    """2 regions, 4 months and 2 buckets: 16 files."""
    levels = ["region", lh.Range("day", every="1mo"), lh.Bucket("id", 2)]
    table = lh.create_table(
        tmp_path_factory.mktemp("orders"), ORDERS.schema, "id", partition_by=levels
    )
    table.upsert(ORDERS)
    table.compact(full=True)
    assert table.files().height == 16
    return table


@pytest.mark.parametrize(
    ("condition", "files"),
    [
        (pl.col("region") == "eu", 8),
        (pl.col("region").str.to_uppercase() == "EU", 8),
        (pl.col("region") == "mars", 0),
        (date(2024, 4, 1) <= DAY, 4),
        (datetime(2024, 2, 1, 12) > DAY, 4),
        (DAY.dt.month() == 2, 4),
        (ID == 150, 2),
        (ID.is_in([150, 350]) & (pl.col("region") == "eu"), 2),
        (ID.is_between(100, 199), 4),
        (~(ID >= 100), 4),
        ((ID < 100) | (ID >= 300), 8),
        (NAME.str.starts_with("n12"), 4),
        (pl.col("note").is_not_null(), 4),
    ],
)
def test_a_filter_needs_only_the_files_that_can_match(orders, condition, files):
    needed = {
        file.path
        for task in orders.scan_tasks(where=condition)
        for file in task.snapshot.files.all()
    }
    assert len(needed) == files
    others = [Path(orders.uri, path) for path in orders.files()["path"] if path not in needed]
    for path in others:
        path.rename(path.with_suffix(".hidden"))
    try:
        rows = lh.scan(orders.uri).filter(condition).collect()
    finally:
        for path in others:
            path.with_suffix(".hidden").rename(path)
    assert rows.sort("id").equals(ORDERS.filter(condition))


class CountingFileSystem(MemoryFileSystem):
    protocol = "counting"
    fetched = 0

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("counting://"))

    def cat_file(self, path, start=None, end=None, **options):
        data = super().cat_file(path, start, end, **options)
        CountingFileSystem.fetched += len(data)
        return data

    def _open(self, path, mode="rb", **options):
        if mode != "rb":
            return super()._open(path, mode, **options)
        return fsspec.spec.AbstractBufferedFile(self, path, mode, **options)


def test_bytes_read_follow_the_columns_and_rows_asked_for(memory_location):
    fsspec.register_implementation("counting", CountingFileSystem, clobber=True)
    noise = np.random.default_rng(1).random((20, 60_000))
    rows = pl.DataFrame({f"c{i}": each for i, each in enumerate(noise)}).with_row_index("id")
    table = memory_location.create(rows.schema, partition_by=lh.Range("id", every=15_000))
    table.upsert(rows)
    uri, stored = memory_location.uri.replace("memory", "counting"), table.files()["bytes"].sum()

    def share_read(query):
        CountingFileSystem.fetched = 0
        assert query(lh.scan(uri)).collect().equals(query(rows))
        return CountingFileSystem.fetched / stored

    assert share_read(lambda scan: scan.sort("id")) > 0.95
    assert 0.04 < share_read(lambda scan: scan.select(pl.col("c3").max())) < 0.12
    assert 0.2 < share_read(lambda scan: scan.filter(ID == 7)) < 0.3


def random_filter(pick, depth=0):
    if depth < 2 and pick.random() < 0.45:
        left, right = (random_filter(pick, depth + 1) for _ in range(2))
        return pick.choice([left & right, left | right, ~left, ~(left | right), left ^ right])
    name = pick.choice([*ORDERED, "id"])
    values = ORDERED.get(name, pl.Series([0, 7, 20, 41, 59]))
    column, listed = pl.col(name), values.gather([pick.randrange(5) for _ in range(2)])
    one, other = (pl.select(pl.lit(listed[[i]])).to_series() for i in range(2))
    if name in ("nanoseconds", "duration"):
        one, other = (pl.lit(each.to_physical()[0]).cast(values.dtype) for each in (one, other))
    else:
        one, other = (pl.lit(each[0], values.dtype) for each in (one, other))
    tests = [
        *(column == one, column != one, column < one, column <= one, one < column, column >= one),
        *(column.is_null(), column.is_not_null(), column.eq_missing(one), column.ne_missing(one)),
        column.is_between(one, other, pick.choice(["both", "left", "right", "none"])),
    ]
    if name != "float16":
        tests.append(column.is_in(listed.implode()))
        tests.append(column.is_in(listed.extend_constant(None, 1).implode(), nulls_equal=True))
    if name == "string":
        tests += [column.str.starts_with(pick.choice(["", "a" * 50, "\U0010ffff"]))] * 4
    if values.dtype.is_float():
        tests += [column.is_nan(), column > 0, column.cast(pl.Int32, strict=False) > -1]
    if values.dtype.is_integer():
        tests += [column.cast(pl.Float64) > 6.5, column.cast(pl.Int8, wrap_numerical=True) < 0]
    if name in ("date", "milliseconds", "zoned"):
        tests += [column.dt.year() >= 1970, column.cast(pl.Date) == date(1970, 1, 1)]
    return pick.choice(tests)


@pytest.mark.parametrize("large", [False, True])
def test_a_pruned_scan_equals_an_unpruned_one_for_random_filters(
    local_location, monkeypatch, large
):
    pick = random.Random(7)

    def batch(keys):
        """Each column draws on two values, so that the files' statistics differ."""
        columns = {
            name: values.gather(pick.choices(pick.choices([*range(5), None], k=2), k=len(keys)))
            for name, values in ORDERED.items()
        }
        return pl.DataFrame({"id": list(keys), **columns})

    levels = ["enum", lh.Bucket("decimal", 2)] if large else None
    table = local_location.create(batch([0]).schema, partition_by=levels, auto_compact=False)
    for start in range(0, 60, 10):
        table.upsert(batch(range(start, start + 10)))
    if large:
        act_large(monkeypatch)
        monkeypatch.setattr("lakehouse.read.settle.ENTRIES_PER_STEP", 1000)
        table.compact(full=True)
    table.delete(pick.sample(range(60), 8))
    table.upsert(batch(pick.sample(range(60), 8)))
    scan = local_location.open().scan()
    everything = scan.collect()
    assert table.files()["pending"].any() == large
    for _ in range(150):
        condition = random_filter(pick)
        found = scan.filter(condition).select("id").collect()["id"]
        assert sorted(found) == sorted(everything.filter(condition)["id"]), str(condition)


@pytest.mark.parametrize("pending", [False, True])
def test_a_filter_never_sees_a_row_that_is_gone(location, monkeypatch, pending):
    if pending:
        act_large(monkeypatch)
    table = location.create({"id": pl.Int64, "text": pl.String})
    table.upsert([{"id": key, "text": text} for key, text in enumerate(["1", "oops", "3", "bad"])])
    table.delete([1])
    table.upsert([{"id": 3, "text": "4"}])
    number = pl.col("text").cast(pl.Int64)
    parsed = pl.col("text").map_elements(lambda text: int(text, 10), pl.Int64)
    for condition in (number > 1, parsed > 1, pl.col("text").str.json_decode(pl.Int64) > 1):
        for engine in ("in-memory", "streaming"):
            assert sorted(table.scan().filter(condition).collect(engine=engine)["id"]) == [2, 3]
    for rows in (table.changes(0), table.scan_tasks()[0].scan()):
        assert sorted(rows.filter(parsed > 1).collect()["id"]) == [2, 3]
    assert table.update_where(number == 4, {"text": "5"}).rows == 1
    assert table.delete_where(number > 1).rows == 2


def test_a_filter_guarded_by_an_earlier_one_does_not_raise(local_location):
    rows = pl.DataFrame({"id": [1, 2], "kind": ["number", "word"], "text": ["1", "one"]})
    table = local_location.create(rows.schema)
    table.upsert(rows)
    numbers = table.scan().filter(kind="number").filter(pl.col("text").cast(pl.Int64) > 0)
    assert numbers.collect()["id"].to_list() == [1]


@pytest.mark.parametrize("seed", range(6))
def test_text_bounds_taken_from_the_footer_hold_and_prune(memory_location, monkeypatch, seed):
    monkeypatch.setattr("lakehouse.format.statistics.FOOTER_FROM_ROWS", 1)
    pick = random.Random(seed)
    schema = {"id": pl.Int64, "s": pl.Struct({"v": pl.String}), "v": pl.String}
    schema["n"] = pl.Int64 if seed else pl.Int128
    table = memory_location.create(schema, auto_compact=False)
    texts = [
        lead + "".join(pick.choices("aé\U0010ffff", k=pick.choice([0, 5, 20, 40, 90])))
        for lead in "aabbcc"
    ]
    for start in range(0, 6, 2):
        values = [*texts[start : start + 2], None]
        table.upsert([{"id": 9 * start + i, "v": v, "s": {"v": "z"}} for i, v in enumerate(values)])
    for text in texts:
        matching = pl.col("v") == text
        assert table.scan().filter(matching).collect().height == texts.count(text)
        assert len(table.scan_tasks(where=matching, task_bytes=1)) == 1
