"""A failure at any storage call leaves the old or the new state, and the next write works."""

import itertools
import shutil
from contextlib import contextmanager, suppress
from datetime import timedelta

import polars as pl
import pyarrow as pa
import pytest

import lakehouse as lh
from tests.safety import hooks
from tests.safety.steps import SCHEMA
from timeline.storage import local

PART_1 = pl.col("part") == 1


def row(key, ts=5, part=1):
    return {"id": key, "part": part, "ts": ts, "v": 10 * key + ts}


def alter(table):
    with table.alter() as change:
        change.add_column("note", pl.String, "none")
        change.drop_range(1, 2)


def session(table):
    rows = table.session("manual")
    rows.upsert(row(1))
    rows.insert(row(9))
    rows.delete(2)
    rows.flush()


def distributed(table):
    write = table.distributed_write()
    write.commit([*write.stage([row(1)]), *write.stage([row(9)])])


def clean_after_a_month(table):
    with pytest.MonkeyPatch.context() as patch:
        hooks.Clock(patch).skip(days=31)
        table.clean()


OPERATIONS = {
    "upsert": lambda t: t.upsert([row(1, part=0), row(9)], batch_id=("feed", 1)),
    "chunked upsert": lambda t: t.upsert([pl.DataFrame([row(1)]), pl.DataFrame([row(9)])]),
    "partial upsert": lambda t: t.upsert([{"id": 1, "new": 1}], schema_mode="merge"),
    "apply_changes": lambda t: t.apply_changes([row(1) | {"op": "d"}, row(9) | {"op": "c"}]),
    "insert": lambda t: t.insert([row(9)]),
    "update": lambda t: t.update([{"id": 1, "v": 0}]),
    "delete": lambda t: t.delete([1]),
    "update_where": lambda t: t.update_where(PART_1, {"v": pl.col("v") + 1}),
    "delete_where": lambda t: t.delete_where(PART_1),
    "overwrite": lambda t: t.overwrite([row(9)]),
    "overwrite where": lambda t: t.overwrite([row(9)], PART_1),
    "modify": lambda t: t.modify(lambda rows: (rows.with_columns(v=0), [2]), keys=[1]),
    "session": session,
    "distributed": distributed,
    "alter": alter,
    "repartition": lambda t: t.repartition(lh.Bucket("id", 2)),
    "savepoint": lambda t: t.savepoint("another"),
    "delete_savepoint": lambda t: t.delete_savepoint("loaded"),
    "restore": lambda t: t.restore("loaded"),
    "compact": lambda t: t.compact(full=True, expire_tombstones=timedelta(0)),
    "clean": clean_after_a_month,
}
ON_COW_TOO = ("upsert", "apply_changes", "delete_where", "overwrite where")


class Fault:
    """Strikes the call with that number. After a crash, every later call fails too."""

    def __init__(self, patch):
        self.arm(None, None, False)
        hooks.around_storage_calls(patch, self._call)
        write = local._write_synced

        def write_or_tear(path, data):
            write(path, data[: len(data) // 2] if self._tearing else data)
            if self._tearing:
                raise OSError("the disk is full")

        patch.setattr(local, "_write_synced", write_or_tear)
        # A killed process does not remove its temporary file.
        unlink = local.os.unlink
        patch.setattr(local.os, "unlink", lambda *a, **k: self._dead or unlink(*a, **k))

    def arm(self, number, moment, crash):
        self._number, self._moment, self._crash = number, moment, crash
        self._dead = self._tearing = False
        self.verbs = []

    @contextmanager
    def _call(self, verb, path):
        struck = len(self.verbs) == self._number
        self.verbs.append(verb)
        if self._dead:
            raise ConnectionError("the process is dead")
        self._dead, self._tearing = struck and self._crash, struck and self._moment == "torn"
        if struck and self._moment == "before":
            raise ConnectionError("refused")
        yield
        if struck:
            raise TimeoutError("no reply")


def faults(verbs):
    for number, verb in enumerate(verbs):
        if verb in ("write", "create"):
            yield from itertools.product([number], ["before", "torn", "after"], [False, True])
        elif verb == "delete":
            yield from [(number, "before", False), (number, "after", True)]
        else:  # A crash at a read leaves what a crash after the call before it does.
            yield number, "before", False


def state(table):
    rows = table.scan().collect().sort("id").to_dicts()
    return rows, table.savepoints().rows(), table.last_batch("feed"), table.partition_by


@pytest.fixture
def fault(monkeypatch):
    hooks.without_threads_or_pauses(monkeypatch)
    hooks.checkpoint_early(monkeypatch)
    hooks.small_shards(monkeypatch, 2)
    monkeypatch.setattr(local.os, "fsync", lambda _: None)
    return Fault(monkeypatch)


def build(folder, table_type):
    """With base files, a tombstone, a mask, a checkpoint, a savepoint and a pending log."""
    table = lh.create_table(
        folder,
        SCHEMA,
        "id",
        precombine="ts",
        table_type=table_type,
        partition_by=lh.Range("part", every=1),
    )
    table.upsert([row(key, ts=1, part=key % 2) for key in range(6)])
    table.savepoint("loaded")
    table.apply_changes([row(4, ts=2) | {"op": "d"}, row(5, ts=2) | {"op": "u"}])
    with pytest.MonkeyPatch.context() as patch:
        hooks.keep_logs_pending(patch)
        table.upsert([row(3, ts=2)])
    return table


@pytest.mark.parametrize(
    ("name", "table_type"),
    [*((name, "mor") for name in OPERATIONS), *((name, "cow") for name in ON_COW_TOO)],
)
def test_a_failure_at_any_call_leaves_the_old_or_the_new_state(name, table_type, tmp_path, fault):
    old = state(build(tmp_path / "old", table_type))
    copies = (shutil.copytree(tmp_path / "old", tmp_path / str(n)) for n in itertools.count())
    table = lh.open_table(next(copies))
    fault.arm(None, None, False)
    OPERATIONS[name](table)
    verbs = list(fault.verbs)
    new = state(table)
    assert "create" in verbs
    assert new != old or name in ("compact", "clean")

    for where in faults(verbs):
        table = lh.open_table(folder := next(copies))
        fault.arm(*where)
        allowed = [old, new]
        with suppress(lh.StorageError):
            OPERATIONS[name](table)
            allowed = [new]
        fault.arm(None, None, False)
        found = state(lh.open_table(folder))
        assert found in allowed, where
        if verbs[where[0]] in hooks.CHANGING:
            table.upsert([row(20)])
            table.clean(timedelta(0))
            assert table.verify().problems == (), where
            assert table.scan().collect().sort("id").to_dicts()[:-1] == found[0], where


@pytest.mark.parametrize("operation", ["create", "drop"])
def test_a_table_is_whole_or_absent_after_a_failure_to_create_or_drop_it(
    operation, tmp_path, fault
):
    old = state(build(tmp_path / "old", "mor"))[0]

    def attempt(folder, where):
        if operation == "drop":
            shutil.copytree(tmp_path / "old", folder)
        fault.arm(*where)
        try:
            lh.drop_table(folder) if operation == "drop" else lh.create_table(folder, SCHEMA, "id")
        except lh.StorageError:
            return [True, False]
        return [operation == "create"]

    attempt(tmp_path / "unharmed", (None, None, False))
    for number, where in enumerate(list(faults(fault.verbs))):
        allowed = attempt(folder := tmp_path / str(number), where)
        fault.arm(None, None, False)
        assert lh.table_exists(folder) in allowed, where
        if lh.table_exists(folder):
            assert state(lh.open_table(folder))[0] == (old if operation == "drop" else []), where
            lh.drop_table(folder)
        table = lh.create_table(folder, SCHEMA, "id")
        table.upsert([row(1)])
        assert lh.scan(folder).collect().to_dicts() == [row(1)], where


def test_what_a_crash_leaves_behind_is_cleaned_after_a_day(tmp_path, fault, monkeypatch):
    clock, table = hooks.Clock(monkeypatch), build(tmp_path, "mor")
    table.clean(timedelta(0))
    before = set(tmp_path.rglob("*.*"))
    for number in itertools.count():
        fault.arm(number, "torn", True)
        with pytest.raises(lh.StorageError):
            table.upsert([row(1)])
        if "create" in fault.verbs[: number + 1]:
            break
    fault.arm(None, None, False)
    strays = set(tmp_path.rglob("*.*")) - before
    assert {path.suffix for path in strays} >= {".parquet", ".tmp"}

    table.clean(timedelta(0))
    assert all(path.exists() for path in strays)
    clock.skip(days=1.1)
    table.clean(timedelta(0))
    assert not any(path.exists() for path in strays)


def test_data_and_commit_are_synced_before_a_write_returns(tmp_path, monkeypatch):
    table, events = lh.create_table(tmp_path, SCHEMA, "id", partition_by="part"), []
    link = local.os.link
    monkeypatch.setattr(local.os, "fsync", lambda file: events.append(local.os.fstat(file).st_ino))
    monkeypatch.setattr(local.os, "link", lambda *paths: (events.append("commit"), link(*paths)))
    table.upsert([row(1)])

    (data,), (commit,) = tmp_path.rglob("*.parquet"), tmp_path.rglob("*-v1.json")
    before, after = events[: events.index("commit")], events[events.index("commit") :]
    assert {path.stat().st_ino for path in (data, data.parent, tmp_path, commit)} <= set(before)
    assert commit.parent.stat().st_ino in after


def test_a_stream_that_broke_is_not_resumed_from_its_middle(memory_location):
    table = memory_location.create(SCHEMA)
    batch = pl.DataFrame([row(1)]).to_arrow().to_batches()[0]

    def batches():
        yield batch
        table.upsert([row(2)])
        table.clean(timedelta(0))  # A write is tried again when its version was cleaned.
        raise ConnectionResetError("the source went away")

    with pytest.raises(lh.LakehouseError):
        table.upsert(pa.RecordBatchReader.from_batches(batch.schema, batches()))
    assert table.scan().collect().to_dicts() == [row(2)]


def test_a_session_does_not_take_the_commit_of_another_for_its_own(tmp_path, fault):
    def go_down():
        fault.arm(0, "before", True)
        raise ConnectionError("refused")

    table = lh.create_table(tmp_path, SCHEMA, "id")
    table.upsert([row(1)])
    table.upsert([row(2)])
    with table.session("manual") as ours, pytest.MonkeyPatch.context() as patch:
        ours.delete(1)
        hooks.before_next_commit(patch, go_down)
        with pytest.raises(lh.StorageError, match="may or may not"):
            ours.flush()
        fault.arm(None, None, False)
        with lh.open_table(tmp_path).session("manual") as theirs:
            theirs.delete(2)
    assert table.scan().collect().is_empty()


def test_staged_files_that_are_committed_twice_apply_once(memory_location):
    table = memory_location.create(SCHEMA)
    write = table.distributed_write()
    staged = write.stage([row(1)])
    assert [write.commit(staged).replayed for _ in range(2)] == [False, True]
    assert table.scan().collect().to_dicts() == [row(1)]
