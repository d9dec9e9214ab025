"""A table touches its own files only, whatever its folder is called or shares with."""

from datetime import timedelta

import fsspec
import polars as pl
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import lakehouse as lh
from tests.safety import hooks
from timeline import connect

SCHEMA = {"id": pl.Int64, "part": pl.String}
ROWS = [(1, "a"), (2, "../*[x]%2F")]


def frame(rows):
    return pl.DataFrame(rows, SCHEMA, orient="row")


def rows(table):
    return table.scan().collect().sort("id").rows()


@pytest.mark.parametrize("name", ["t[1]", "t*", "t?", "t%31", "t1#x", "t1 +é=&{a,b}'"])
def test_odd_characters_in_a_location_are_literal(location, name):
    neighbour = location.child("t1").create(SCHEMA)
    neighbour.upsert(frame([(9, "z")]))
    odd = location.child(name)
    table = odd.create(SCHEMA, partition_by="part")
    table.upsert(frame([(1, "old")]))
    table.upsert(frame(ROWS))
    assert table.clean(timedelta(0)).files
    assert rows(odd.open()) == ROWS
    lh.drop_table(odd.uri, odd.options)
    assert connect(odd.uri, odd.options).files() == {}
    assert rows(location.child("t1").open()) == [(9, "z")]


def test_a_double_colon_is_literal_or_refused(location):
    odd = location.child("a::b")
    if location.uri.startswith("memory"):
        with pytest.raises(lh.StorageError, match="'::'"):
            odd.create(SCHEMA)
    else:
        odd.create(SCHEMA).upsert(frame(ROWS))
        assert rows(odd.open()) == ROWS


def test_clean_and_drop_spare_other_files_and_tables_in_the_folder(location, monkeypatch):
    clock, table = hooks.Clock(monkeypatch), location.create(SCHEMA)
    table.upsert(frame(ROWS))
    location.child("inner").create(SCHEMA).upsert(frame(ROWS))
    storage = connect(location.uri, location.options)
    for path in ("notes.txt", "_masks/export.parquet"):
        storage.write(path, b"mine")
    clock.skip(days=40)
    table.clean(timedelta(0))
    lh.drop_table(location.uri, location.options)
    left = {path for path in storage.files() if not path.startswith("inner/")}
    assert left == {"notes.txt", "_masks/export.parquet"}
    assert rows(location.child("inner").open()) == ROWS


@pytest.mark.parametrize("again", [False, True])
def test_a_handle_of_a_dropped_table_fails_clearly(location, again):
    stale = location.create(SCHEMA)
    stale.upsert(frame(ROWS))
    lh.drop_table(location.uri, location.options)
    if again:
        location.create(SCHEMA).upsert(frame([(9, "z")]))
    for action in (stale.scan, stale.compact, stale.clean, lambda: stale.upsert(frame(ROWS))):
        with pytest.raises(lh.NotFoundError, match="created again" if again else "no table"):
            action()
    if again:
        assert rows(location.open()) == [(9, "z")]


def test_a_write_that_races_a_drop_does_not_keep_the_table_alive(location, monkeypatch):
    stale = location.create(SCHEMA)
    hooks.before_next_commit(
        monkeypatch,
        lambda: (lh.drop_table(location.uri, location.options), location.create(SCHEMA)),
    )
    with pytest.raises(lh.NotFoundError):
        stale.upsert(frame(ROWS))  # It may count as the last write before the drop.
        stale.upsert(frame(ROWS))
    assert rows(location.open()) == []


@pytest.mark.parametrize("exist_ok", [False, True])
def test_of_two_racing_creators_one_wins(location, monkeypatch, exist_ok):
    hooks.before_next_commit(monkeypatch, lambda: location.create(SCHEMA).upsert(frame(ROWS)))
    if exist_ok:
        assert rows(location.create(SCHEMA, exist_ok=True)) == ROWS
    else:
        with pytest.raises(lh.AlreadyExistsError):
            location.create(SCHEMA)
    assert rows(location.open()) == ROWS


class Unchecked(MemoryFileSystem):
    """Stands for sftp, hdfs and the like, whose create is not known to be atomic."""

    protocol = "unchecked"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("unchecked://"))


def test_other_filesystems_are_read_freely_and_written_by_a_single_writer(memory_location):
    fsspec.register_implementation("unchecked", Unchecked, clobber=True)
    uri = memory_location.uri.replace("memory", "unchecked", 1)
    with pytest.raises(lh.StorageError, match="single_writer=True"):
        lh.create_table(uri, SCHEMA, "id")
    lh.create_table(uri, SCHEMA, "id", single_writer=True).upsert(frame(ROWS))
    table = lh.open_table(uri)
    for action in (lambda: table.delete([1]), table.clean, lambda: lh.drop_table(uri)):
        with pytest.raises(lh.StorageError, match="single_writer=True"):
            action()
    assert rows(table) == ROWS
