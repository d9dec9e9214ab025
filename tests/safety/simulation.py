"""One seeded run of actors that race at storage calls, checked against a serial order.

The order is that of the commits. When one lands, its step is applied to the model, whose rows the
table must have after every race and at the end. A step that commits nothing must fit some version
that was the latest while it ran.

`python -m tests.safety.simulation FIRST END` runs seeds and explains failures.
"""

import logging
import sys
import tempfile
import threading
import traceback
import uuid
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from random import Random

import fsspec
import pytest

import lakehouse as lh
from lakehouse.format.fileset import FileSet
from lakehouse.format.snapshot import Snapshot
from lakehouse.read.filescan import FileScan
from tests.model import Model, Refused
from tests.safety import hooks
from tests.safety.scheduler import Scheduler
from tests.safety.steps import KEYS, SCHEMA, Step, Steps, rows_of
from timeline import connect
from timeline.instant import unseal
from timeline.paths import version_in

_BLIND = "upsert upsert apply_changes delete"
_READING = "partial_upsert insert insert_ignore update set_value increment copy_value batch"
_ERASING = "delete_where overwrite drop_range increment"
_READER = "scan get time_travel changes"
_ALTERING = "add_column restore restore repartition"
_COMPACTOR = "compact compact expire_tombstones"
_ANY = f"{_BLIND} {_READING} {_ERASING} add_column restore savepoint"


@dataclass(frozen=True)
class Cast:
    """An actor draws two steps from its string, or one from each part of it. The rest: chances."""

    actors: list
    pending: float = 0.5
    auto_compact: float = 0.3
    cow: float = 0.2
    pause_at_commit: float = 0.8


# A narrow cast reaches a deep race in few steps.
CASTS = {
    "writers": Cast([_BLIND, f"{_BLIND} {_READING}", _READING, _READER]),
    "appenders": Cast([_BLIND, _BLIND, f"{_BLIND} compact"], pending=0.8, auto_compact=1, cow=0),
    "predicates": Cast([f"{_BLIND} upsert", _ERASING, f"{_ERASING} upsert upsert compact"]),
    "compactors": Cast([f"{_BLIND} {_BLIND} {_READING}", _COMPACTOR, _COMPACTOR], cow=0.05),
    "definitions": Cast([f"{_BLIND} {_READING}", _ALTERING, "compact"]),
    "cleaners": Cast([_ANY, "compact upsert", "clean", f"{_READER} clean verify"]),
    "restores": Cast(["overwrite upsert compact", "restore savepoint", "clean"]),
    "stalls": Cast(
        [_BLIND, f"{_BLIND} {_READING} compact", "upsert, upsert compact, clean, clean"],
        pause_at_commit=0.2,
    ),
    "patchers": Cast(
        ["set_value increment", "set_value delete_large upsert", "compact", "compact changes scan"],
        pending=0.1,
        cow=0,
    ),
    "everyone": Cast([_ANY, _ANY, f"{_COMPACTOR} repartition", "clean", _READER]),
}
_EVERY = lh.Range("part", every=1)
_PARTITIONINGS = [_EVERY, [_EVERY, lh.Bucket("id", 2)]]
_MAINTENANCE = ("compaction", "clean", "savepoint")


def seeds_of(cast, end):
    return range(list(CASTS).index(cast), end, len(CASTS))


@dataclass
class _Call:
    """A step under way."""

    name: str
    step: Step
    first: int  # The latest version when it began.
    own_commits: int = 0
    committed: bool = False
    committing: bool = False
    crashed: bool = False


class Simulation:
    def __init__(self, seed, uri, patch):
        self.random = random = Random(seed)
        self.cast = list(CASTS)[seed % len(CASTS)]
        self.uri, self.storage = uri, connect(uri)
        self.scheduler = Scheduler(random)
        self.clock = hooks.Clock(patch)
        self.fault_rate = random.choice([0, 0, 0.1])
        self.calls, self.trace, self.violations = {}, [], []
        self.oldest, self.savepoints, self.checking = 0, {}, False

        hooks.without_threads_or_pauses(patch)
        hooks.maintain_early(patch)
        hooks.small_shards(patch, 2)
        cast = CASTS[self.cast]
        for setting, chance in (
            (hooks.keep_logs_pending, cast.pending),
            (hooks.checkpoint_early, 0.3),
            (hooks.log_by_tablet, 0.3),
        ):
            if random.random() < chance:
                setting(patch)
        precombine = ("ts",) if random.random() < 0.8 else ()
        needs_range = any("drop_range" in actor for actor in cast.actors)
        self.observer = lh.create_table(
            self.uri,
            SCHEMA,
            "id",
            precombine=precombine,
            table_type="cow" if random.random() < cast.cow else "mor",
            partition_by=random.choice([_EVERY] if needs_range else [None, None, _EVERY]),
            auto_compact=random.random() < cast.auto_compact,
            properties=random.choice([{}, {}, {"target_file_bytes": 80}]),
        )
        self.versions = [Model({name: name for name in SCHEMA}, precombine)]
        self.steps = Steps(random, self.versions, _PARTITIONINGS)
        hooks.around_storage_calls(patch, self._storage_call)
        self._pause_before_scans(patch)

    def run(self):
        table = lh.open_table(self.uri)
        for name in ("load", self.random.choice(["upsert", "apply_changes"])):
            self._perform(table, name)
        actors = CASTS[self.cast].actors
        self.scheduler.run(partial(self._act, actor) for actor in actors)
        self._check_the_end()

    def _act(self, actor):
        table = lh.open_table(self.uri)
        for names in actor.split(",") if "," in actor else [actor] * 2:
            self.scheduler.pause(0.5)
            self._perform(table, self.random.choice(names.split()))

    def _perform(self, table, name):
        if name == "clean" and self.cast in ("stalls", "everyone"):
            self._let_time_pass()
        step = getattr(self.steps, name)()
        call = self.calls[threading.current_thread()] = _Call(name, step, len(self.versions) - 1)
        self._note(f"begins {step.detail} {'' if step.version is None else step.version}")
        try:
            outcome = step.act(table)
        except Exception as error:
            outcome = error
        self._note(f"ends: {outcome!r:.300}")
        del self.calls[threading.current_thread()]
        assert not self.violations, self.violations[0]
        if not (call.crashed or self._explains(call, outcome)):
            cause = outcome if isinstance(outcome, Exception) else None
            raise AssertionError(f"no serial order lets {name} end in {outcome!r}") from cause

    def _let_time_pass(self):
        # The one stall that the protocol does not survive: 30 days inside the creating call.
        stalled = any(call.committing for call in self.calls.values())
        days = self.random.choice([0, 2, 2 if stalled else 31])
        self.trace.append(f"{days} days pass")
        self.clock.skip(days)

    def _explains(self, call, outcome):
        step, window = call.step, self.versions[call.first :]
        if isinstance(outcome, lh.DataError):
            return not call.committed and any(_after(step, each) is None for each in window)
        if isinstance(outcome, Exception):
            # Polars reports what fails inside `collect` as an error of its own.
            lazy = call.name in ("scan", "time_travel", "changes")
            needed = call.first if step.version is None else step.version
            may_be_gone = lazy or (
                isinstance(outcome, lh.NotFoundError) and step.version is not None
            )
            return may_be_gone and needed < self.oldest and not call.committed
        if step.answer:
            return any(step.answer(model) == outcome for model in window)
        if step.effect and not call.committed:
            return any(_after(step, model) == model for model in window)
        return True

    @contextmanager
    def _storage_call(self, verb, path):
        call = self.calls.get(threading.current_thread())
        if call is None or self.checking:
            yield
            return
        call.committing = verb == "create" or (call.committing and path.endswith(".json"))
        chances = {"create": CASTS[self.cast].pause_at_commit, "write": 0.15, "delete": 0.15}
        self.scheduler.pause(chances.get(verb, 0.04))
        fault = None
        strikes = self.random.random() < self.fault_rate
        if strikes and verb in hooks.CHANGING and self.scheduler.in_actor:
            lost = ["lost reply"] * 4 if verb == "create" else []
            fault = self.random.choice(["crash before", "crash after", *lost])
            self._note(f"{fault} at {verb} {path}")
        call.crashed |= fault == "crash before"
        if call.crashed:
            raise ConnectionError("the process is dead")
        yield
        if verb == "create":
            self._landed(call, path)
        if fault:
            call.crashed = fault == "crash after"
            raise TimeoutError("no reply")

    def _pause_before_scans(self, patch):
        """Polars reads data files on threads of its own, so actors change just before it does."""
        original = FileScan.lazy

        def lazy(scan, *args, **kwargs):
            if not self.checking:
                self.scheduler.pause(0.06)
            return original(scan, *args, **kwargs)

        patch.setattr(FileScan, "lazy", lazy)
        # Before Python 3.12, all instances share a lock, which a paused actor would keep.
        for each in (*vars(Snapshot).values(), *vars(FileSet).values()):
            if isinstance(each, cached_property):
                patch.setattr(each, "lock", nullcontext(), raising=False)

    def _landed(self, call, path):
        self.checking = True
        try:
            commit = unseal(self.storage.read(path), path)
            self._note(f"commits {commit['version']}: {commit['details']['operation']}")
            assert version_in(path) == len(self.versions), "a version was won twice"
            self.oldest = commit["state"]["oldest_version"]
            self.savepoints = commit["state"]["savepoints"]
            self.versions.append(self._next_model(call, commit))
            call.own_commits += 1
            if call.first + call.own_commits < commit["version"]:  # Others got in first.
                _expect(rows_of(self.observer.scan()), self.versions[-1])
        except Exception as error:  # The product would take it for a storage failure.
            self.violations.append(f"commit {version_in(path)}: {error!r}")
        finally:
            self.checking = False

    def _next_model(self, call, commit):
        model = self.versions[-1]
        if commit["details"]["operation"] == "expire tombstones":
            model = model.copy()
            model.tombstones.clear()
        elif commit["action"] not in _MAINTENANCE:
            assert not call.committed, "one write made two commits"
            call.committed, model = True, _after(call.step, model)
            assert model is not None, "a write that had to be refused was committed"
        return model

    def _check_the_end(self):
        table = lh.open_table(self.uri)
        assert not (problems := table.verify().problems), problems
        for version in set(self.savepoints.values()):
            _expect(rows_of(table.scan(version)), self.versions[version])
        # Tombstones show only in what they hold back.
        model = self.versions[-1].copy()
        late = [{"id": key, "part": 0, "ts": -1, "v": 0} for key in KEYS if key not in model.rows]
        if late:
            for row in late:
                model.upsert(row)
            table.upsert(late)
        _expect(rows_of(table.scan()), model)

    def _note(self, text):
        thread = threading.current_thread()
        self.trace.append(f"{thread.name} {self.calls[thread].name} {text}")


def _after(step, model):
    """None: the step is refused."""
    model = model.copy()
    try:
        return step.effect(model) or model
    except Refused:
        return None


def _expect(rows, model):
    assert rows == model.table(), f"the table has {rows}, the model {model.table()}"


@contextmanager
def _location(seed):
    """Polars reads local files by itself, and those in memory through us: errors differ."""
    if seed % 4 == 3:
        with tempfile.TemporaryDirectory() as folder:
            yield folder
        return
    try:
        yield (uri := f"memory://{uuid.uuid4().hex}")
    finally:
        fsspec.filesystem("memory").rm(uri, recursive=True)


def simulate(seed):
    """Returns the trace."""
    with pytest.MonkeyPatch.context() as patch, _location(seed) as uri:
        patch.setattr("os.fsync", lambda _: None)
        simulation = Simulation(seed, uri, patch)
        try:
            simulation.run()
        except Exception as error:
            error.add_note("\n".join([f"seed {seed} ({simulation.cast})", *simulation.trace]))
            raise
    return simulation.trace


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    seeds, failed = range(*map(int, sys.argv[1:])), []
    for each in seeds:
        try:
            simulate(each)
        except Exception:
            failed.append(each)
            traceback.print_exc()
    print(f"{len(seeds)} seeds; failed: {failed}")
    sys.exit(bool(failed))
