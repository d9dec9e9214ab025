"""Decides which settled files are worth rewriting."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import log
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lakehouse.format import cutting
from lakehouse.format.datafile import DataFile
from lakehouse.format.keys import Flags, KeyRange, key_frame, search
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.tasks import pack
from lakehouse.read.filescan import FileScan
from lakehouse.read.keyranges import files_in

Reason = Literal["rewrite base", "merge logs", "split shared logs", "merge deletes"]

_SMALLEST_TIER_ROWS = 128
_LARGE_LOG_ROWS = 16_384  # From here a file costs a scan little, so twice as many may gather.
_FILE_COST_BYTES = 2**20  # Opening a file costs a scan about as much as reading this.
_KEYS_PER_READ = 2_000_000
# Up to here, judging every tablet is quicker than a query for those that are due.
_FEW_TABLETS, _FEW_FILES = 8, 256


@dataclass(frozen=True)
class Policy:
    """Rewrite once log and dead rows are `waste` of the base rows and at least `min_rows`.

    That bounds the cost of maintenance by a multiple of what was written.
    """

    waste: float
    min_rows: int
    fanout: float  # How many small files of one size gather before they merge.
    old_layouts: bool = False
    patched: bool = False  # Whether a file is rewritten for having a patch.


INLINE = Policy(waste=0.4, min_rows=1024, fanout=8)
ASKED = Policy(waste=0.1, min_rows=1, fanout=4)
FULL = Policy(waste=0, min_rows=1, fanout=2, old_layouts=True, patched=True)
UNPATCH = Policy(waste=1e9, min_rows=2**62, fanout=float("inf"), patched=True)
COPY_ON_WRITE = Policy(waste=0, min_rows=1, fanout=float("inf"))


@dataclass(frozen=True)
class Job:
    """Moves the live rows of `files` within `keys` to new files. `memory` is about theirs."""

    reason: Reason
    tablet: str | None
    files: tuple[DataFile, ...]
    keys: KeyRange
    rows: int
    memory: int
    saving: float  # Roughly the bytes by which each later scan gets cheaper.


def plan(snapshot: Snapshot, policy: Policy) -> list[Job]:
    """Jobs that share no live row, the most useful for their cost first."""
    planner = _Planner(snapshot, policy)
    settled = snapshot.is_settled
    tablets = max(snapshot.files.column("tablet").drop_nulls().n_unique(), 1)
    few = len(settled) <= _FEW_FILES and tablets <= _FEW_TABLETS
    due = settled if few else settled & _in_due_tablets(planner)
    files = sorted(snapshot.files.select(due), key=lambda file: file.tablet or "")

    jobs = list(planner.merge([file for file in files if file.kind == "deletes"]))
    shared = [file for file in files if file.kind == "log" and file.tablet is None]
    if _is_split_due(snapshot, policy, sum(map(snapshot.live_rows, shared)), tablets):
        # The tablets wait for the next round, or they would be rewritten twice.
        return [planner.job("split shared logs", shared), *jobs]
    jobs += planner.merge(shared)
    for _, group in groupby(
        (file for file in files if file.tablet is not None), lambda f: f.tablet
    ):
        jobs += planner.tablet(list(group))
    return sorted(jobs, key=lambda job: -job.saving / (job.memory + _FILE_COST_BYTES))


def _in_due_tablets(planner: "_Planner") -> Flags:
    """Flags the files of no tablet, and of those that may have a job."""
    snapshot, policy = planner.snapshot, planner.policy
    frame = snapshot.file_frame("kind", "tablet", "sequence", "rows", "memory", "layout")
    is_base, rows, dead = pl.col("kind") == "base", pl.col("rows"), pl.col("dead_rows")
    small = is_base & (pl.col("memory") * (rows - dead) / rows < planner.small_bytes)
    waste = pl.when(is_base).then(dead).otherwise(rows).sum()
    typical_base = rows.filter(is_base).median().fill_null(0)
    outdated = (pl.col("layout") != snapshot.definition.schema.layout).any() & policy.old_layouts
    tablets = (
        frame.filter(frame["sequence"] <= snapshot.settled_through)
        .group_by("tablet")
        .agg(
            due=((waste >= policy.min_rows) & (waste >= policy.waste * typical_base))
            | ((~is_base).sum() >= policy.fanout)
            | (small.sum() >= policy.fanout)
            | outdated
            | pl.col("path")
            .is_in(pl.Series(list(planner.patched), dtype=pl.String).implode())
            .any(),
        )
    )
    due = tablets.filter(tablets["due"])["tablet"]
    return frame["tablet"].is_in(due.implode()).fill_null(True).to_numpy()


def _is_split_due(snapshot: Snapshot, policy: Policy, shared_rows: int, tablets: int) -> bool:
    if shared_rows >= 4 * cutting.ROWS_FOR_OWN_FILE * tablets:
        return True
    if shared_rows <= policy.min_rows // 4 * tablets:
        return False
    frame = snapshot.file_frame("kind", "rows")
    bases = frame.filter(frame["kind"] == "base")
    return shared_rows + int(bases["dead_rows"].sum()) >= policy.waste * int(bases["rows"].sum())


def small_files_due(rows: Sequence[int], fanout: float) -> int | None:
    """The size up to which files merge now: the top of the highest tier that is full."""
    tiers = [int(log(max(each / _SMALLEST_TIER_ROWS, 1), 8)) for each in rows]
    for tier in sorted(set(tiers), reverse=True):
        sizes = [each for each, its in zip(rows, tiers, strict=True) if its == tier]
        if len(sizes) >= fanout * (2 if min(sizes) >= _LARGE_LOG_ROWS else 1):
            return max(sizes)
    return None


class _Planner:
    def __init__(self, snapshot: Snapshot, policy: Policy) -> None:
        self.snapshot, self.policy = snapshot, policy
        self.definition = snapshot.definition
        self.small_bytes = self.definition.target_file_bytes / 2
        self.patched = snapshot.patched() if policy.patched else {}

    def live_bytes(self, file: DataFile) -> float:
        return file.memory * self.snapshot.live_rows(file) / file.rows

    def outdated(self, file: DataFile) -> bool:
        is_old = self.policy.old_layouts and file.layout != self.definition.schema.layout
        return is_old or file.path in self.patched

    def job(self, reason: Reason, files: Sequence[DataFile]) -> Job:
        memory = sum(map(self.live_bytes, files))
        saving = sum(file.memory for file in files) - memory + _FILE_COST_BYTES * (len(files) - 1)
        rows = sum(map(self.snapshot.live_rows, files))
        return Job(reason, files[0].tablet, tuple(files), KeyRange(), rows, int(memory), saving)

    def merge(self, files: list[DataFile]) -> Iterator[Job]:
        """Merges logs, or delete files, that are small or mostly dead."""
        policy, live = self.policy, self.snapshot.live_rows
        if policy == COPY_ON_WRITE:
            return
        small = [file for file in files if self.live_bytes(file) < self.small_bytes]
        limit = small_files_due(list(map(live, small)), policy.fanout) or 0
        chosen = {file.path for file in small if live(file) <= limit}
        for file in files:
            dead = file.rows - live(file)
            if dead >= max(policy.min_rows, 2 * policy.waste * file.rows) or self.outdated(file):
                chosen.add(file.path)
        if chosen:
            reason: Reason = "merge deletes" if files[0].kind == "deletes" else "merge logs"
            yield self.job(reason, [file for file in files if file.path in chosen])

    def tablet(self, files: list[DataFile]) -> list[Job]:
        """Judges each span of base files on its own, so that cold keys are left alone."""
        policy, live, order = self.policy, self.snapshot.live_rows, self.definition.comparable_key
        logs = [file for file in files if file.kind == "log"]
        bases = sorted((f for f in files if f.kind == "base"), key=lambda f: order(f.first_key))
        spans = list(pack(bases, self.live_bytes, self.small_bytes)) or [[]]
        ranges = KeyRange().cut([span[0].first_key for span in spans[1:]])
        sizes = np.array([sum(file.rows for file in span) for span in spans])
        dead = sizes - [sum(map(live, span)) for span in spans]
        needed = np.maximum(policy.waste * sizes, policy.min_rows)
        untidy = np.array([len(s) >= policy.fanout or any(map(self.outdated, s)) for s in spans])

        starts = [order(span[0].first_key) for span in spans[1:]]
        arriving = np.zeros(len(spans))
        for file in logs:
            first, last = (bisect_right(starts, order(k)) for k in (file.first_key, file.last_key))
            arriving[first : last + 1] += live(file) / (last + 1 - first)
        if policy.waste and not (untidy | (dead + arriving >= needed)).any():
            return list(self.merge(logs))
        if logs and len(spans) > 1:
            arriving = self._count(logs, spans)
        # Half is enough now: spans that are nearly due share this pass over the logs.
        chosen = untidy | (dead + arriving >= np.maximum(needed / 2, 1))
        row_bytes = sum(file.memory for file in files) / sum(file.rows for file in files)
        jobs = []
        for i in np.flatnonzero(chosen):
            inputs = (
                *spans[i],
                *(files_in(self.definition, logs, ranges[i]) if arriving[i] else ()),
            )
            rows = int(sizes[i] - dead[i] + arriving[i])
            saving = (dead[i] + arriving[i] / 2) * row_bytes + _FILE_COST_BYTES * (len(inputs) - 1)
            memory = int(rows * row_bytes)
            jobs.append(
                Job("rewrite base", files[0].tablet, inputs, ranges[i], rows, memory, saving)
            )
        return jobs or list(self.merge(logs))

    def _count(self, logs: list[DataFile], spans: list[list[DataFile]]) -> NDArray[np.float64]:
        """How many live log rows belong in each span."""
        starts = key_frame([span[0].first_key for span in spans[1:]], self.definition.key_types)
        counts = np.zeros(len(spans))
        for some in pack(logs, lambda file: file.rows, _KEYS_PER_READ):
            keys = FileScan(self.snapshot, some).lazy(self.definition.key).collect()
            counts += np.bincount(search(starts, keys, "right"), minlength=len(spans))
        return counts
