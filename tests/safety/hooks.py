"""Ways into the product for tests: its storage calls, its clock and its thresholds."""

import itertools
import sys
from concurrent.futures import Executor, Future
from contextlib import contextmanager

from lakehouse.format import cutting, fileset, masks, transaction
from lakehouse.read import settle
from lakehouse.services import compaction, planning
from timeline import Storage, archive, clock, paths

CHANGING = ("write", "create", "delete")


def around_storage_calls(patch, wrapper):
    """Runs each storage call in `wrapper(verb, path)`. What that raises, the storage raised."""
    original = Storage._call

    @contextmanager
    def call(self, verb, path, *args, **kwargs):
        with original(self, verb, path, *args, **kwargs), wrapper(verb, path):
            yield

    patch.setattr(Storage, "_call", call)


def record_storage_calls(patch):
    """A list that gains (verb, path) for each call."""
    calls = []

    @contextmanager
    def record(verb, path):
        calls.append((verb, path))
        yield

    around_storage_calls(patch, record)
    return calls


def before_next_commit(patch, interruption):
    """Calls `interruption` once, when a commit is ready and about to be created."""
    waiting = [interruption]

    @contextmanager
    def interrupt(verb, path):
        if verb == "create" and waiting:
            waiting.pop()()
        yield

    around_storage_calls(patch, interrupt)


class Clock:
    """Ticks once for each look, and jumps on request."""

    def __init__(self, patch):
        self._ticks, self._ahead = itertools.count(clock.now()), 0
        patch.setattr(clock, "now", lambda: next(self._ticks) + self._ahead)

    def skip(self, days):
        self._ahead += int(days * clock.DAY)


class _InlineExecutor(Executor):
    def __init__(self, *_, **__):
        pass

    def submit(self, call, /, *args, **kwargs):
        future = Future()
        try:
            future.set_result(call(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


def without_threads_or_pauses(patch):
    """Storage calls then come in one order, on the caller's thread."""
    for name, module in list(sys.modules.items()):
        if name.startswith(("lakehouse.", "timeline.")) and "ThreadPoolExecutor" in vars(module):
            patch.setattr(module, "ThreadPoolExecutor", _InlineExecutor)
    patch.setattr(transaction, "_LONGEST_PAUSE_SECONDS", 0)


def keep_logs_pending(patch):
    patch.setattr(settle, "STORED_PER_PENDING", 0)


def maintain_early(patch):
    patch.setattr(planning, "INLINE", planning.Policy(0.4, 2, 3))
    patch.setattr(compaction, "_SMALL_WRITES_PER_PLAN", 1)


def checkpoint_early(patch):
    patch.setattr(fileset, "CHANGES_PER_CHECKPOINT", 2)
    patch.setattr(masks, "_ROWS_IN_COMMIT", 0)


def log_by_tablet(patch):
    patch.setattr(cutting, "ROWS_FOR_OWN_FILE", 1)


def small_shards(patch, commits):
    for module in (paths, archive):
        patch.setattr(module, "SHARD", commits)
