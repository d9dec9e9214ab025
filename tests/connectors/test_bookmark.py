import polars as pl
import pytest

import lakehouse as lh
from lakehouse.connectors.bookmark import Bookmark


@pytest.fixture
def table(memory_location):
    return memory_location.create({"id": pl.Int64})


def put(table, key):
    return lambda batch: table.upsert([{"id": key}], batch_id=batch)


def test_of_two_syncs_that_start_from_one_note_only_one_goes_on(table):
    first, second = Bookmark(table, "sync"), Bookmark(table, "sync")
    first.commit("a", put(table, 1))
    with pytest.raises(lh.ConflictError, match="another sync"):
        second.commit("b", put(table, 2))
    assert (Bookmark(table, "sync").note, table.scan().collect().rows()) == ("a", [(1,)])


def test_a_restore_during_a_commit_leaves_no_gap_before_the_position(table):
    bookmark = Bookmark(table, "sync")
    first = bookmark.commit(1, put(table, 1)).version
    bookmark.commit(2, put(table, 2))

    def overtaken(batch):
        table.restore(first)
        put(table, 3)(batch)

    with pytest.raises(lh.ConflictError, match="restored"):
        bookmark.commit(3, overtaken)
    assert (Bookmark(table, "sync").note, table.scan().collect().rows()) == (1, [(1,)])
