"""Rounds of maintenance over tables.

The service keeps nothing that matters: every step is a commit that the table checks against
other writers. So it may be killed at any time, and several may run at once.
"""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from typing import Any, Literal, cast

import polars as pl

import lakehouse as lh
from lakehouse.connectors.compactor import events
from timeline import redact

Progress = Callable[[int, int], None]

# Cleaning lists the table's folder, and expiry reads every tombstone: neither suits each round.
_SLOW_STEP_PERIOD = timedelta(hours=1)


@dataclass(frozen=True)
class Policy:
    full: bool = False
    dry_run: bool = False
    # Bytes to rewrite in one round, over all tables.
    budget_bytes: int | None = None
    memory_bytes: int | None = None
    expire_tombstones: timedelta | None = None
    # Clean, keeping the versions of this period.
    retain: timedelta | None = None


@dataclass
class _Watched:
    name: str
    table: lh.Table
    # A version known to need no compaction, and the last one published in each format.
    idle_version: int | None = None
    published: dict[str, int] = field(default_factory=dict)
    rounds_deferred: int = 0
    cleaned_at: float | None = None
    expired_at: float | None = None


class _StoppedError(BaseException):
    """Leaves a compaction between two jobs. It has committed nothing of them."""


class Service:
    """Maintains the table at `uri`, or else every table of the catalog there."""

    def __init__(
        self,
        uri: str,
        policy: Policy,
        report: Callable[[events.Event], None],
        *,
        storage_options: Mapping[str, Any] | None = None,
        single_writer: bool = False,
        executor: Executor | None = None,
        stop: threading.Event | None = None,
        progress: Callable[[str], AbstractContextManager[Progress]] | None = None,
    ) -> None:
        self._uri = uri
        self._catalog = lh.Catalog(uri, storage_options, single_writer)
        # The location without any password.
        self.name = self._catalog.uri
        self._policy = policy
        self._report = report
        self._executor = executor
        self._stop = stop or threading.Event()
        self._progress = progress or (lambda _: nullcontext(lambda done, total: None))
        self._openers: dict[str, Callable[[], lh.Table]] = {}
        self._watched: dict[str, _Watched] = {}
        self._failures = 0

    def watch(self, interval: float) -> None:
        """Run rounds, `interval` seconds apart, until stopped."""
        while not self._stop.is_set():
            self.run_round()
            self._stop.wait(interval)

    def run_round(self) -> events.RoundEnded:
        """One pass over all tables. A step that fails is reported, and the others go on."""
        self._failures = 0
        with self._step(self.name, "list"):
            self._openers = self._find_tables()
        self._watched = {n: each for n, each in self._watched.items() if n in self._openers}
        try:
            self._compact_in_order(self._plan())
            for watched in list(self._watched.values()):
                # In this order: publishing releases old versions for cleaning.
                with self._step(watched.name, "publish"):
                    self._publish(watched)
                with self._step(watched.name, "clean"):
                    self._clean(watched)
        except _StoppedError:
            pass
        ended = events.RoundEnded(tuple(self._openers), self._failures)
        self._report(ended)
        return ended

    def _find_tables(self) -> dict[str, Callable[[], lh.Table]]:
        """How to open each table, by the name that logs and metrics give it."""
        catalog = self._catalog
        if lh.table_exists(self._uri, catalog.storage_options):
            access = catalog.storage_options, catalog.single_writer
            return {self.name: partial(lh.open_table, self._uri, *access)}
        return {name: partial(catalog.table, name) for name in catalog.list_tables()}

    @contextmanager
    def _step(self, name: str, step: str) -> Iterator[None]:
        try:
            yield
        except (Exception, pl.exceptions.PanicException) as error:
            self._failures += 1
            # The next round opens it afresh, in case it was dropped and created again.
            self._watched.pop(name, None)
            text = str(error) if isinstance(error, lh.LakehouseError) else repr(error)
            text = redact(text, self._uri, self._catalog.storage_options)
            self._report(events.Failed(name, step, text))

    def _check_stop(self) -> None:
        if self._stop.is_set():
            raise _StoppedError

    def _plan(self) -> list[_Watched]:
        """The tables with work, first those that spare readers most for each byte rewritten."""
        gains: dict[str, float] = {}
        for name, open_table in self._openers.items():
            self._check_stop()
            with self._step(name, "plan"):
                if name not in self._watched:
                    self._watched[name] = _Watched(name, open_table())
                gain = self._gain(self._watched[name])
                if gain is None:
                    self._report(events.Idle(name))
                else:
                    gains[name] = gain
        # A table that had to wait goes first, so a busy one cannot starve it.
        return sorted(
            (self._watched[name] for name in gains),
            key=lambda each: (-each.rounds_deferred, -gains[each.name]),
        )

    def _gain(self, watched: _Watched) -> float | None:
        version = watched.table.version
        expiry = self._expiry(watched)
        if version == watched.idle_version and expiry is None:
            return None
        survey = self._survey(watched)
        plan = watched.table.compact(self._policy.full, expiry, dry_run=True)
        if not plan:
            watched.idle_version = version
            if expiry is not None:
                watched.expired_at = time.monotonic()
            return None
        return survey.read_overhead / (1 + sum(job.bytes for job in plan.jobs))

    def _survey(self, watched: _Watched) -> events.Surveyed:
        files = watched.table.files()
        survey = events.Surveyed(
            watched.name,
            log_files=int((files["kind"] == "log").sum()),
            pending_rows=int(files.filter("pending")["rows"].sum()),
            dead_rows=int(files["dead_rows"].sum()),
        )
        self._report(survey)
        return survey

    def _expiry(self, watched: _Watched) -> timedelta | None:
        age = self._policy.expire_tombstones
        return age if age is not None and _due(watched.expired_at, age) else None

    def _compact_in_order(self, queue: list[_Watched]) -> None:
        budget = self._policy.budget_bytes
        for watched in queue:
            self._check_stop()
            if budget is not None and budget <= 0:
                watched.rounds_deferred += 1
                self._report(events.Deferred(watched.name))
                continue
            watched.rounds_deferred = 0
            with self._step(watched.name, "compact"):
                spent = self._compact(watched, budget)
                budget = None if budget is None else budget - spent

    def _compact(self, watched: _Watched, budget: int | None) -> int:
        expiry = self._expiry(watched)
        started = time.monotonic()
        with self._progress(watched.name) as show:

            def progress(done: int, total: int) -> None:
                show(done, total)
                if done < total:
                    self._check_stop()

            result = watched.table.compact(
                self._policy.full,
                expiry,
                dry_run=self._policy.dry_run,
                budget_bytes=budget,
                executor=self._executor,
                progress=progress,
                memory_bytes=self._policy.memory_bytes,
            )
        if expiry is not None:
            watched.expired_at = started
        if not result:  # Another compactor was first.
            self._report(events.Idle(watched.name))
            return 0
        jobs = tuple(
            events.Job(job.tablet, job.reason, job.files, job.bytes) for job in result.jobs
        )
        spent = sum(job.bytes for job in jobs)
        self._report(
            events.Compacted(
                watched.name,
                self._policy.dry_run,
                result.version,
                result.settled_logs,
                jobs,
                result.expired_tombstones,
                spent,
                round(time.monotonic() - started, 3),
            )
        )
        self._survey(watched)
        return spent

    def _publish(self, watched: _Watched) -> None:
        for format in () if self._policy.dry_run else watched.table.published:
            self._check_stop()
            version = watched.table.version
            if watched.published.get(format) != version:
                watched.table.publish(cast(Literal["delta", "iceberg"], format))
                watched.published[format] = version
                self._report(events.Published(watched.name, format, version))

    def _clean(self, watched: _Watched) -> None:
        retain, dry_run = self._policy.retain, self._policy.dry_run
        if retain is None or not _due(watched.cleaned_at, retain):
            return
        self._check_stop()
        result = watched.table.clean(retain=retain, dry_run=dry_run)
        watched.cleaned_at = time.monotonic()
        self._report(
            events.Cleaned(
                watched.name, dry_run, result.oldest_version, len(result.files), result.bytes
            )
        )


def _due(last: float | None, age: timedelta) -> bool:
    return last is None or time.monotonic() - last >= min(age, _SLOW_STEP_PERIOD).total_seconds()
