"""Compaction: on request, after each write, and inside a copy-on-write commit."""

import logging
from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from lakehouse.boundary import guarded
from lakehouse.errors import DefinitionError
from lakehouse.format.datafile import DELETED_AT
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.store import Store
from lakehouse.format.transaction import EXPIRE, Proposal, Transaction
from lakehouse.read.filescan import ROW, FileScan
from lakehouse.read.settle import is_cheap_to_settle, settle
from lakehouse.services import planning
from lakehouse.services.carrying import Carrier
from lakehouse.services.pending import commit_masks, merge_pending
from lakehouse.services.planning import Job, Policy, plan
from lakehouse.services.rewriting import Resources, combine, rewrite, swap_in
from timeline import clock

log = logging.getLogger("lakehouse")

_ROUNDS = 3  # Split shared logs, rewrite tablets, merge what that left small.
_SMALL_WRITES_PER_PLAN = 16
_ALWAYS_FULL_ROWS = 100_000  # Rewriting a table this small is not worth deliberating.


@dataclass(frozen=True)
class JobSummary:
    tablet: str | None
    reason: str
    files: int
    bytes: int


@dataclass(frozen=True)
class CompactionResult:
    """What was done, or in a dry run, what would be. False if that is nothing."""

    version: int
    settled_logs: int
    jobs: tuple[JobSummary, ...]
    expired_tombstones: int

    def __bool__(self) -> bool:
        return bool(self.settled_logs or self.jobs or self.expired_tombstones)


def compact(
    store: Store,
    full: bool,
    expire_tombstones: timedelta | None,
    resources: Resources,
    budget_bytes: int | None = None,
    dry_run: bool = False,
) -> CompactionResult:
    if expire_tombstones is not None and (
        not isinstance(expire_tombstones, timedelta) or expire_tombstones < timedelta(0)
    ):
        raise DefinitionError(f"expire_tombstones is an age, as a timedelta: {expire_tombstones!r}")
    for size in (budget_bytes, resources.memory_bytes):
        if size is not None and not (isinstance(size, int | float) and size >= 0):
            raise DefinitionError(f"a budget is a number of bytes, not {size!r}")
    snapshot = store.latest()
    small = snapshot.files.column("rows").sum() <= _ALWAYS_FULL_ROWS
    policy = planning.FULL if full or small else planning.ASKED
    if dry_run:
        draft, expired = _without_tombstones(settle(snapshot), expire_tombstones)
        jobs = _within(plan(draft, policy), budget_bytes)
        return CompactionResult(snapshot.version, len(snapshot.pending), _summaries(jobs), expired)
    settled = commit_masks(store, fresh=True) if snapshot.pending else 0
    expired = 0 if expire_tombstones is None else _expire(store, expire_tombstones)
    jobs = _rewrite_rounds(store, policy, resources, budget_bytes)
    if full:
        _drop_stale_statistics(store)
    return CompactionResult(store.known.version, settled, _summaries(jobs), expired)


def maintain(store: Store, try_settling: bool, minor_after: Snapshot | None) -> None:
    """Runs after a write, which has committed: so it never fails.

    `minor_after`: the version before the write, if that wrote and deleted few rows.
    """
    snapshot = store.known
    if not snapshot.definition.properties["auto_compact"]:
        return
    try:
        with guarded(store.storage):
            if snapshot.pending and try_settling and is_cheap_to_settle(snapshot):
                commit_masks(store, fresh=True)
            elif snapshot.pending:
                while merge_pending(store, planning.INLINE.fanout):
                    pass
                return
            elif minor_after and _is_too_soon(minor_after, snapshot):
                return
            _rewrite_rounds(store, planning.INLINE, Resources(), None)
    except Exception as error:
        log.warning("maintenance failed and is left for later; the write is safe: %s", error)


def _is_too_soon(before: Snapshot, after: Snapshot) -> bool:
    """Planning costs more than a small write, so those take turns."""
    turns = (each.settled_through // _SMALL_WRITES_PER_PLAN for each in (before, after))
    return not before.pending and len(set(turns)) == 1


def rewrite_patched(store: Store) -> None:
    """Brings the patched values into the data files."""
    _rewrite_rounds(store, planning.UNPATCH, Resources(), None)


def copy_on_write(transaction: Transaction, draft: Snapshot, resources: Resources) -> Snapshot:
    """The settled `draft` with no log, and no dead row in a base file."""
    while jobs := plan(draft, planning.COPY_ON_WRITE):
        draft = swap_in(draft, combine(rewrite(transaction, draft, jobs, resources)), {})
    return draft


def _rewrite_rounds(
    store: Store, policy: Policy, resources: Resources, budget: int | None
) -> list[Job]:
    done: list[Job] = []
    for _ in range(_ROUNDS):
        left = None if budget is None else budget - sum(map(_stored_bytes, done))
        if done and left is not None and left <= 0:
            break
        jobs, committed = _rewrite_once(store, policy, resources, left)
        done += jobs if committed else []
        # A second round is for what a split made, or for work that a race threw away.
        if not jobs or (committed and all(job.reason != "split shared logs" for job in jobs)):
            break
    return done


def _rewrite_once(
    store: Store, policy: Policy, resources: Resources, budget: int | None
) -> tuple[list[Job], bool]:
    jobs: list[Job] = []
    carrier: Carrier | None = None

    def propose(snapshot: Snapshot) -> Proposal | None:
        nonlocal jobs, carrier
        # Inputs that a cleaner deleted cannot be read again for their keys: start afresh.
        resumed, carrier = carrier, None
        if resumed is None:
            started, jobs = clock.now(), _within(plan(snapshot, policy), budget)
            if not jobs:
                return None
            resumed = Carrier(snapshot, rewrite(transaction, snapshot, jobs, resources), started)
        draft = resumed.onto(snapshot)
        carrier = resumed
        rows = sum(job.rows for job in jobs)
        return Proposal(draft, "compaction", "rewrite", rows) if draft else None

    with Transaction(store) as transaction:
        transaction.run(propose, fresh=True)
    return jobs, transaction.committed


def _within(jobs: list[Job], budget: int | None) -> list[Job]:
    """The first jobs that fit, and always one: a budget slows work down but never stops it."""
    if budget is None:
        return jobs
    chosen: list[Job] = []
    for job in jobs:
        budget -= _stored_bytes(job)
        if chosen and budget < 0:
            break
        chosen.append(job)
    return chosen


def _stored_bytes(job: Job) -> int:
    return sum(file.bytes for file in job.files) * job.rows // sum(file.rows for file in job.files)


def _summaries(jobs: list[Job]) -> tuple[JobSummary, ...]:
    return tuple(JobSummary(j.tablet, j.reason, len(j.files), _stored_bytes(j)) for j in jobs)


def _without_tombstones(settled: Snapshot, age: timedelta | None) -> tuple[Snapshot, int]:
    if age is None:
        return settled, 0
    scan = FileScan(settled, settled.files.where(pl.col("kind") == "deletes"))
    old = pl.col(DELETED_AT) <= clock.now() - clock.micros(age)
    rows = scan.lazy([ROW], [old]).collect().to_series().to_numpy()
    return settled.with_masks(scan.masks_of(rows), scan.files), len(rows)


def _expire(store: Store, age: timedelta) -> int:
    expired = 0

    def propose(snapshot: Snapshot) -> Proposal | None:
        nonlocal expired
        # Settled in the same commit: a pending row that lost to a tombstone must stay lost.
        draft, expired = _without_tombstones(settle(snapshot), age)
        return Proposal(draft, "compaction", EXPIRE, expired) if expired else None

    with Transaction(store) as transaction:
        transaction.run(propose)
    return expired


def _drop_stale_statistics(store: Store) -> None:
    """A checkpoint holds the extreme values of files that have since left the table."""

    def propose(snapshot: Snapshot) -> Proposal | None:
        if not snapshot.files.removed:
            return None
        return Proposal(snapshot, "compaction", "checkpoint", checkpoint=True)

    with Transaction(store) as transaction:
        transaction.run(propose, fresh=True)
