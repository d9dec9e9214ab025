"""A handle keeps the columns of a condition, and still finds what a fresh one would."""

import polars as pl
import pytest

from lakehouse.read import matching
from lakehouse.read.filescan import FileScan
from tests.format.samples import rows_of

GROUP = pl.col("group")


@pytest.fixture
def table(location):
    rows = pl.select(
        id=pl.int_range(1000), group=pl.int_range(1000, dtype=pl.Int32) % 10, name=pl.lit("x")
    )
    table = location.create(rows.schema, auto_compact=False)
    table.upsert(rows)
    return table


@pytest.fixture
def files_read(monkeypatch):
    paths, stored = [], FileScan.stored

    def recorded(self, files, types):
        paths.extend(file.path for file in files)
        return stored(self, files, types)

    monkeypatch.setattr(FileScan, "stored", recorded)
    return paths


def test_a_later_condition_reads_only_the_files_that_are_new(table, files_read):
    assert table.delete_where(GROUP == 1).rows == 100
    (first,) = files_read
    table.upsert([{"id": 1, "group": 2, "name": "y"}])
    files_read.clear()
    assert table.delete_where(GROUP == 2).rows == 101
    assert files_read
    assert first not in files_read


@pytest.mark.parametrize("condition", [GROUP == 1, pl.col("id") == 1, pl.col("name") == "x"])
def test_keys_text_and_too_many_values_are_not_kept(table, files_read, monkeypatch, condition):
    if "group" in condition.meta.root_names():
        monkeypatch.setattr(matching, "_MOST_VALUES_KEPT", 999)
    before = table.version
    for _ in range(2):
        files_read.clear()
        assert table.delete_where(condition).rows
        assert files_read
        table.restore(before)


def test_kept_columns_follow_updates_deletes_and_changes_of_schema(table, location):
    assert table.delete_where(GROUP == 0).rows == 100
    other = location.open()
    other.update([{"id": 1, "group": 2}, {"id": 2, "group": 3}])
    other.delete([12])
    assert table.delete_where(GROUP == 2).rows == 99
    assert table.get([1, 2])["id"].to_list() == [2]

    with other.alter() as change:
        change.rename_column("group", "old")
        change.add_column("group", pl.Int64, default=4)
    assert table.delete_where(pl.col("old") == 4).rows == 100
    assert table.delete_where(GROUP == 5).rows == 0
    assert table.delete_where(GROUP + 1 == 5).rows == 700
    assert rows_of(table) == []


def test_deletes_by_condition_still_lead_to_a_rewrite(local_location):
    rows = pl.select(id=pl.int_range(10_000), group=pl.int_range(10_000) % 10)
    table = local_location.create(rows.schema)
    table.upsert(rows)
    table.compact(full=True)
    for group in range(4):
        table.delete_where(GROUP.eq(group))
    assert table.files().select("rows", "dead_rows").rows() == [(6000, 0)]
