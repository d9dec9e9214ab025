"""Runs jobs as picklable tasks, and puts their results into a draft."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from math import ceil, inf

import polars as pl
from pyroaring import FrozenBitMap

from lakehouse.format.cutting import SMALLEST_BASE, cut_files, cut_logs, write_files
from lakehouse.format.datafile import DELETED_AT, DataFile, Kind
from lakehouse.format.keys import KeyRange, sort_by_key
from lakehouse.format.masks import Masks, union
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.tasks import CORES, TASK_BYTES, in_parallel, run_tasks
from lakehouse.format.transaction import Transaction
from lakehouse.read.filescan import ROW, FileScan
from lakehouse.read.keyranges import files_in, lies_within, overlap, split_range
from lakehouse.services.planning import Job, Reason
from timeline.threads import Threads

Progress = Callable[[int, int], None]  # Tasks done, tasks in all.

DEFAULT_MEMORY_BYTES = 2**30
_COPIES_PER_TASK = 4  # Rows as read, sorted and encoded, and the allocator's slack.
_REMOTE_TASKS_AHEAD = 1024
_FEW_FILES = 256  # Quicker to sift in Python than in a query.


@dataclass(frozen=True)
class Resources:
    executor: Executor | None = None
    memory_bytes: int = DEFAULT_MEMORY_BYTES
    progress: Progress | None = None


@dataclass(frozen=True)
class Task:
    snapshot: Snapshot  # Narrowed to the inputs.
    reason: Reason
    tablet: str | None
    keys: KeyRange


@dataclass(frozen=True)
class Rewritten:
    """`outputs` hold the live rows among the positions `moved` of `inputs`."""

    inputs: Sequence[DataFile]
    moved: Masks
    outputs: Sequence[DataFile]


def rewrite(
    transaction: Transaction, snapshot: Snapshot, jobs: Sequence[Job], resources: Resources
) -> list[Rewritten]:
    """One result for each job."""
    task_bytes = max(min(TASK_BYTES, resources.memory_bytes // _COPIES_PER_TASK), 1)
    owners, tasks = [], []
    for index, job in enumerate(jobs):
        parts = min(ceil(job.memory / task_bytes), job.rows)
        for keys in split_range(snapshot, job.files, job.keys, parts, job.rows):
            inputs = snapshot.narrowed(files_in(snapshot.definition, job.files, keys))
            owners.append(index)
            tasks.append(Task(inputs, job.reason, job.tablet, keys))
    _check_shared_inputs(snapshot, tasks)
    largest = min(max(job.memory for job in jobs), task_bytes) + 1
    storage = snapshot.objects.storage
    useful = CORES + (storage.parallel_calls if storage.remote else 0)
    threads = max(min(useful, resources.memory_bytes // (_COPIES_PER_TASK * largest)), 1)
    results: list[list[Rewritten]] = [[] for _ in jobs]
    given = resources.executor
    with nullcontext(given) if given else Threads(threads) as executor:
        finished = run_tasks(
            run_task, tasks, executor, _REMOTE_TASKS_AHEAD, lambda r: transaction.adopt(r.outputs)
        )
        for done, result in enumerate(finished):
            results[owners[done]].append(result)
            if resources.progress:
                resources.progress(done + 1, len(tasks))
    return [
        replace(combine(parts), inputs=job.files) for job, parts in zip(jobs, results, strict=True)
    ]


def _check_shared_inputs(snapshot: Snapshot, tasks: Sequence[Task]) -> None:
    """Else damage would pass into the output, under a new checksum. Tasks check the others."""
    shared = {
        file.path: file
        for task in tasks
        for file in task.snapshot.files.added
        if not file.content and not lies_within(snapshot.definition, file, task.keys)
    }
    in_parallel(lambda file: len(snapshot.objects.read_checked(file)), shared.values())


def combine(parts: Sequence[Rewritten]) -> Rewritten:
    inputs = {file.path: file for part in parts for file in part.inputs}
    outputs = [file for part in parts for file in part.outputs]
    return Rewritten(list(inputs.values()), union(part.moved for part in parts), outputs)


def run_task(task: Task) -> Rewritten:
    snapshot = task.snapshot
    definition, objects, inputs = snapshot.definition, snapshot.objects, snapshot.files.added
    deletes = task.reason == "merge deletes"
    names = [*definition.entry_columns, DELETED_AT] if deletes else list(definition.schema.types)
    whole = [file for file in inputs if lies_within(definition, file, task.keys)]
    moved: Masks = {file.path: FrozenBitMap(range(file.rows)) for file in whole}
    rows = FileScan(snapshot, whole, checked=True).lazy(names).collect()
    if cut := [file for file in inputs if file.path not in moved]:
        scan = FileScan(snapshot, cut)
        some = scan.lazy([*names, ROW], task.keys.filters(definition.key_types)).collect()
        moved = {**moved, **scan.masks_of(some[ROW].to_numpy())}
        rows = pl.concat([rows, some.drop(ROW)])
        del some
    rows = sort_by_key(rows, definition.key)
    if task.reason == "split shared logs":
        files = cut_logs(objects, definition, rows, always_by_tablet=True, most_tablets=inf)
    elif deletes:
        files = cut_files(objects, definition, rows, "deletes", None)
    else:
        kind: Kind = "base" if task.reason == "rewrite base" else "log"
        files = cut_files(objects, definition, rows, kind, task.tablet)
    return Rewritten((), moved, write_files(objects, files))


def swap_in(snapshot: Snapshot, result: Rewritten, dead_outputs: Masks) -> Snapshot:
    """The outputs take the place of the rows that moved."""
    inputs = [file for file in result.inputs if file.path in snapshot.files]
    draft = snapshot.with_masks(result.moved, inputs)
    draft = replace(draft, files=draft.files.change(result.outputs))
    return promote(draft.with_masks(dead_outputs, result.outputs), result.outputs)


def base_files(
    snapshot: Snapshot, tablets: Iterable[str | None]
) -> dict[str | None, list[DataFile]]:
    bases: dict[str | None, list[DataFile]] = {tablet: [] for tablet in tablets}
    if bases:
        files = snapshot.files
        chosen = (files.column("kind") == "base").to_numpy()
        if len(chosen) > _FEW_FILES:
            wanted = pl.Series(list(bases), dtype=pl.String).implode()
            chosen = chosen & files.column("tablet").is_in(wanted).fill_null(False).to_numpy()
        for file in files.select(chosen):
            bases.get(file.tablet, []).append(file)
    return bases


def promote(draft: Snapshot, fresh: Iterable[DataFile]) -> Snapshot:
    """Settled new logs become base files as they are, where they overlap none."""
    definition = draft.definition
    paths = {file.path for file in fresh if file.kind == "log" and file.tablet is not None}
    logs = [file for file in draft.files.added if file.path in paths]
    bases = base_files(draft, {file.tablet for file in logs})
    promoted = []
    for file in logs:
        others = bases[file.tablet]
        large = file.memory * SMALLEST_BASE >= definition.target_file_bytes
        if (large or not others) and not any(overlap(definition, file, each) for each in others):
            promoted.append(replace(file, kind="base"))
            others.append(file)
    if not promoted:
        return draft
    return replace(draft, files=draft.files.change(promoted, [file.path for file in promoted]))
