"""A table that is created with its rows appears whole, or leaves nothing for long."""

import polars as pl
import pytest

import lakehouse as lh
from lakehouse.format.definition import define
from lakehouse.tables import storage_at
from lakehouse.write import inputs
from lakehouse.write.first_load import create_with_rows
from lakehouse.write.staging import Operation
from tests.format.samples import rows_of, stored_files
from timeline import Timeline, clock, connect

SCHEMA = {"id": pl.Int64}


def load(location, frames):
    definition = define(SCHEMA, "id", None, "mor", None, {}, None, {})
    with storage_at(location.uri, location.options) as storage:
        return create_with_rows(storage, definition, Operation("upsert"), inputs.Frames(frames))


def ids(*values):
    return pl.DataFrame({"id": values}, SCHEMA)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(inputs, "CHUNK_BYTES", 1)


@pytest.fixture
def left_by_a_crash(location, monkeypatch):
    with monkeypatch.context() as dying, pytest.raises(lh.DataError):
        dying.setattr(type(connect(location.uri, location.options)), "delete", lambda *_: None)
        load(location, lambda: iter([ids(1), ids(2), ids(None)]))
    assert not lh.table_exists(location.uri, location.options)
    left = set(stored_files(location))
    assert len(left) == 3
    return left


def a_day_later(monkeypatch):
    now = clock.now
    monkeypatch.setattr(clock, "now", lambda: now() + clock.DAY + 1)


def test_files_are_stored_before_the_table_can_be_seen(location):
    seen = []

    def frames():
        yield from (ids(2), ids(1, 2))
        seen.append((lh.table_exists(location.uri, location.options), len(stored_files(location))))

    assert load(location, frames) == lh.WriteResult(1, rows=3)
    assert seen == [(False, 3)]
    assert rows_of(location.open()) == [(1,), (2,)]


def test_a_refused_row_leaves_nothing(location):
    with pytest.raises(lh.DataError, match="null"):
        load(location, lambda: iter([ids(1), ids(None)]))
    assert not stored_files(location)


def test_a_commit_that_gets_in_first_is_kept(location, monkeypatch):
    start = Timeline.start

    def start_and_write(*given):
        start(*given)
        location.open().upsert(ids(9))

    monkeypatch.setattr(Timeline, "start", start_and_write)
    load(location, lambda: iter([ids(1), ids(2)]))
    assert rows_of(location.open()) == [(1,), (2,), (9,)]
    assert not location.open().verify().problems


def test_clean_deletes_what_a_crash_left_after_a_day(location, left_by_a_crash, monkeypatch):
    load(location, lambda: iter([ids(7)]))
    table = location.open()
    assert not table.clean().files
    a_day_later(monkeypatch)
    assert set(table.clean().files) == left_by_a_crash
    assert left_by_a_crash.isdisjoint(stored_files(location))
    assert rows_of(table) == [(7,)]


def test_drop_deletes_it_too(location, left_by_a_crash, monkeypatch):
    location.create(SCHEMA)
    lh.drop_table(location.uri, location.options)
    assert set(stored_files(location)) == left_by_a_crash
    location.create(SCHEMA)
    a_day_later(monkeypatch)
    lh.drop_table(location.uri, location.options)
    assert not stored_files(location)


def test_a_crash_before_any_data_file_is_cleaned_too(location, monkeypatch):
    table = location.create(SCHEMA)
    storage = connect(location.uri, location.options)
    dead, first = Timeline.draft(storage, "create", {}, {})
    storage.write(dead.paths.commit(0), first.encode())
    assert not table.clean().files
    a_day_later(monkeypatch)
    assert table.clean().files == (dead.paths.commit(0),)


def test_a_table_within_keeps_its_files_though_its_first_commit_strayed(tmp_path, monkeypatch):
    outer, inner = (lh.create_table(at, SCHEMA, "id") for at in (tmp_path, tmp_path / "inner"))
    inner.upsert(ids(1))
    (first,) = (tmp_path / "inner").rglob("*-v0.json")
    stray = tmp_path / first.relative_to(tmp_path / "inner")
    stray.parent.mkdir(parents=True)
    stray.write_bytes(first.read_bytes())
    a_day_later(monkeypatch)
    outer.clean()
    lh.drop_table(tmp_path)
    assert rows_of(inner) == [(1,)]


def test_a_load_whose_files_a_clean_took_stores_them_again(location, monkeypatch):
    start = Timeline.start

    def start_and_clean(*given):
        start(*given)
        a_day_later(monkeypatch)
        assert len(location.open().clean().files) == 2

    monkeypatch.setattr(Timeline, "start", start_and_clean)
    load(location, lambda: iter([ids(1), ids(2)]))
    assert rows_of(location.open()) == [(1,), (2,)]
