"""Other libraries read a table directly, and a handle prints and pickles."""

import pickle

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lakehouse as lh
from tests.format.samples import COLUMNS, assert_same_rows, rows_of

ROWS = pl.DataFrame({"id": [1, 2], "name": ["<script>", "new"]})


@pytest.fixture
def people(location):
    table = location.create(ROWS.schema, partition_by=lh.Bucket("id", 2), auto_compact=False)
    table.upsert([{"id": key, "name": "old"} for key in (1, 2, 3)])
    table.upsert(ROWS)
    table.delete([3])
    return table


def test_arrow_readers_see_the_merged_rows(people, location):
    assert pa.table(people).sort_by("id").to_pylist() == ROWS.to_dicts()
    assert pd.DataFrame.from_arrow(people).sort_values("id").to_dict("records") == ROWS.to_dicts()
    assert duckdb.sql("select name from people where id = 2").fetchall() == [("new",)]
    assert duckdb.sql("select count(*) from people a, people b").fetchall() == [(4,)]
    assert_same_rows(pl.DataFrame(people), ROWS)
    assert_same_rows(lh.scan(location.uri, storage_options=location.options), ROWS)


def test_the_arrow_stream_carries_every_type_that_arrow_has(memory_location):
    rows = pl.DataFrame(COLUMNS).drop("int128", "uint128").with_row_index("id")
    table = memory_location.create(rows.schema)
    assert pa.table(table).column_names == rows.columns
    table.upsert(rows)
    assert_same_rows(pl.DataFrame(pa.table(table)), rows)


def test_a_type_that_arrow_lacks_is_named(memory_location):
    table = memory_location.create({"id": pl.Int64, "huge": pl.Int128})
    with pytest.raises(lh.LakehouseError, match="huge"):
        pa.table(table)


def test_a_pickled_handle_reads_and_writes(people):
    copy = pickle.loads(pickle.dumps(people))
    people.delete([1])
    copy.upsert([{"id": 4}])
    assert rows_of(copy) == rows_of(people) == [(2, "new"), (4, None)]


def test_repr_describes_the_table_and_shows_no_secret_or_markup(people):
    text, page = repr(people), people._repr_html_()
    for fact in (people.uri, "mor", "version 3", "key (id)", "bucket(id; 2)", "name String"):
        assert fact in text
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "testing-secret" not in text + page


def test_every_exported_name_can_be_imported():
    assert all(getattr(lh, name).__name__ == name for name in lh.__all__)
    assert lh.__version__[0].isdigit()
