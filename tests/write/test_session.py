import random
import subprocess
import sys
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

import lakehouse as lh
from tests.format.samples import rows_of
from timeline import Timeline

SCHEMA = {"id": pl.Int64, "v": pl.String}
NEVER = 3600  # As an interval: only a full buffer or a call flushes.
PATIENCE = 60


@pytest.fixture
def table(memory_location):
    return memory_location.create(SCHEMA, auto_compact=False)


@pytest.fixture
def before_commit(monkeypatch):
    """Takes a function, and calls it in the writer's thread before each commit."""
    append = Timeline.append

    def install(hook):
        def hooked(*arguments, **options):
            hook()
            return append(*arguments, **options)

        monkeypatch.setattr(Timeline, "append", hooked)

    return install


@pytest.mark.parametrize("mode", ["background", "manual", "sync"])
def test_mixed_operations_apply_in_order(location, mode):
    table = location.create(SCHEMA, auto_compact=False)
    with table.session(flush=mode, interval=NEVER) as session:
        session.insert({"id": 1, "v": "a"})
        session.delete(1)
        session.insert({"id": 1})
        session.upsert({"id": 2, "v": "b"})
        session.update({"id": 2, "v": "c"})
        assert table.version == (5 if mode == "sync" else 0)
    assert rows_of(table) == [(1, None), (2, "c")]
    assert table.version == (5 if mode == "sync" else 1)


def test_a_refused_row_is_named_and_the_others_apply(table):
    with table.session(flush="manual") as session:
        session.insert({"id": 1, "v": "a"})
        session.insert({"id": 1, "v": "again"})
        session.update({"id": 2, "v": "absent"})
        session.upsert({"id": None})
        session.upsert({"id": 3, "colour": "red"})
        session.upsert({"id": "four"})
        session.delete(5, missing="error")
        session.delete(6)
        session.upsert({"id": 7})
        result, errors = session.flush(), session.errors()
        assert session.errors() == []
    assert (result.rows, result.skipped) == (9, 6)
    causes = ["already exists", "does not exist", "null", "colour", "four", "does not exist"]
    assert [each.row["id"] for each in errors] == [1, 2, None, 3, "four", 5]
    assert [each.operation for each in errors[:3]] == ["insert", "update", "upsert"]
    assert all(cause in each.message for cause, each in zip(causes, errors, strict=True))
    assert rows_of(table) == [(1, "a"), (7, None)]


@pytest.mark.parametrize("seed", range(20))
def test_rows_of_any_shape_keep_their_order_and_their_errors(memory_location, seed):
    chance, names = random.Random(seed), ["a", "b", "c"]
    table = memory_location.create(dict.fromkeys(["id", *names], pl.Int64))
    model, refused, reused = {}, [], {}
    with table.session(flush="manual") as session:
        for value in range(60):
            key, kind = chance.randrange(8), chance.random()
            if kind < 0.15:
                session.delete(key)
                model.pop(key, None)
                continue
            cells = [("id", key), *((name, value) for name in chance.sample(names, 1 + value % 2))]
            row = dict(chance.sample(cells, len(cells)))
            if kind > 0.95:
                row[chance.choice(["a", "unknown"])] = "text"
                refused.append(row)
            else:
                model[key] = model.get(key, dict.fromkeys(["id", *names])) | row
            reused.update(row)
            session.upsert(defaultdict(int, row) if value % 7 == 0 else reused)
            reused.clear()
        session.flush()
        assert [error.row for error in session.errors()] == refused
    assert rows_of(table) == sorted(tuple(row.values()) for row in model.values())


def test_close_raises_for_errors_that_nobody_collected(table):
    with pytest.raises(lh.DataError, match="id=2 does not exist"), table.session() as session:
        session.upsert({"id": 1})
        session.update({"id": 2})
    assert rows_of(table) == [(1, None)]
    with pytest.raises(lh.LakehouseError, match="closed"):
        session.upsert({"id": 3})


def test_a_sync_session_raises_at_the_row(table):
    with table.session(flush="sync") as session:
        with pytest.raises(lh.DataError, match="id=1 does not exist"):
            session.update({"id": 1})
        session.insert({"id": 1})
    assert rows_of(table) == [(1, None)]


def test_a_full_manual_buffer_refuses_the_row(table):
    with table.session(flush="manual", buffer_rows=2) as session:
        row = {}
        for row["id"] in (1, 2):  # The session must copy the dict.
            session.upsert(row)
        with pytest.raises(lh.DataError, match="full"):
            session.upsert({"id": 3})
        session.flush()
        session.upsert({"id": 4})
    assert rows_of(table) == [(1, None), (2, None), (4, None)]


def test_rows_taken_before_an_exception_are_stored(table):
    with pytest.raises(KeyError), table.session() as session:
        session.upsert({"id": 1})
        raise KeyError
    assert rows_of(table) == [(1, None)]


def test_the_background_flushes_with_no_further_call(table):
    with table.session(interval=0.01) as session:
        session.upsert({"id": 1})
        version, changes = next(table.follow(0, interval=0.01))
    assert (version, changes.collect().height) == (1, 1)


def test_a_writer_waits_while_the_buffer_is_full(table, before_commit):
    taken, full, release = [], threading.Event(), threading.Event()
    before_commit(lambda: release.wait(PATIENCE))

    def write(session):
        for key in range(20):
            session.upsert({"id": key})
            taken.append(key)
            if len(taken) == 8:
                full.set()

    with table.session(buffer_rows=8, interval=NEVER) as session:
        writer = threading.Thread(target=write, args=[session])
        writer.start()
        assert full.wait(PATIENCE)
        writer.join(0.1)
        held = len(taken)
        release.set()
        writer.join()
    assert held == 8
    assert len(rows_of(table)) == 20


def test_threads_share_a_session_and_keep_their_own_order(table):
    def write(first):
        for key in range(first, first + 300):
            session.insert({"id": key, "v": "first"})
            session.update({"id": key, "v": "second"})
        session.flush()

    with table.session(buffer_rows=400) as session, ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(0, 1200, 300)))
    assert rows_of(table) == [(key, "second") for key in range(1200)]


def test_a_failed_background_flush_surfaces_and_loses_no_row(table, before_commit):
    healed = threading.Event()

    def fail():
        if not healed.is_set():
            raise OSError("the disk is full")

    before_commit(fail)
    session, taken = table.session(buffer_rows=8, interval=NEVER), []
    with pytest.raises(lh.StorageError, match="the disk is full"):
        for key in range(9):
            session.insert({"id": key})
            taken.append((key, None))
    with pytest.raises(lh.StorageError, match="the disk is full"):
        session.close()
    healed.set()
    session.close()
    assert len(taken) >= 2
    assert rows_of(table) == taken


def test_a_session_can_be_closed_at_exit(local_location):
    table = local_location.create(SCHEMA)
    table.upsert([{"id": -1}])
    program = f"""
import atexit, lakehouse as lh
session = lh.open_table({local_location.uri!r}).session("manual")
atexit.register(session.close)
for n in range(50_000):
    session.upsert(dict(id=n, v="a row of some length"))
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert table.scan().collect().height == 50_001
