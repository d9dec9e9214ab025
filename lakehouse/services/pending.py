"""Maintenance of pending logs: committing their masks, or merging small ones meanwhile."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
import polars as pl

from lakehouse.format.cutting import as_direct, cut_files, cut_logs
from lakehouse.format.datafile import DELETED_AT, DataFile
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.store import Store
from lakehouse.format.transaction import Proposal, Transaction
from lakehouse.read.filescan import ROW, FileScan
from lakehouse.read.merge import DELETE, DIRECT, collapse
from lakehouse.read.settle import settle
from lakehouse.services.planning import small_files_due
from lakehouse.services.rewriting import promote
from timeline import clock


def cut_run(snapshot: Snapshot, entries: pl.DataFrame, by_tablet: bool) -> list[DataFile]:
    """The files of one run. `entries` are collapsed; without DIRECT or DELETE, those are false."""
    definition, objects = snapshot.definition, snapshot.objects
    files: list[DataFile] = []
    for is_delete, same_kind in _split(entries, DELETE):
        for direct, rows in _split(same_kind, DIRECT):
            if is_delete:
                times = DELETED_AT if DELETED_AT in rows else pl.lit(clock.now()).alias(DELETED_AT)
                rows = rows.select(*definition.entry_columns, times)
                cut = cut_files(objects, definition, rows, "deletes", None)
            else:
                cut = cut_logs(objects, definition, rows[list(definition.schema.types)], by_tablet)
            files += as_direct(cut, direct)
    return files


def _split(entries: pl.DataFrame, flag: str) -> list[tuple[bool, pl.DataFrame]]:
    count = entries[flag].sum() if flag in entries else 0
    if count in (0, entries.height):
        return [(count > 0, entries)] if entries.height else []
    return [(False, entries.filter(~entries[flag])), (True, entries.filter(entries[flag]))]


def commit_masks(store: Store, fresh: bool = False) -> int:
    """Settles the logs that are pending now, and says how many files those were."""
    known: list[Snapshot] = []

    def propose(snapshot: Snapshot) -> Proposal | None:
        if not snapshot.pending or (known and _was_settled(known[0], snapshot)):
            return None
        basis = known.pop() if known else snapshot
        basis = basis if basis is snapshot or _only_grew(basis, snapshot) else snapshot
        settled = settle(basis)
        gone = [file.path for file in basis.files.without(settled.files)]
        known.append(basis)
        draft = replace(
            snapshot,
            files=snapshot.files.change(removed=gone),
            recent_masks=settled.recent_masks,
            settled_through=settled.settled_through,
        )
        return Proposal(promote(draft, basis.pending), "compaction", "settle")

    with Transaction(store) as transaction:
        transaction.run(propose, fresh=fresh)
    return len(known[0].pending) if transaction.committed else 0


def _was_settled(basis: Snapshot, snapshot: Snapshot) -> bool:
    return snapshot.settled_through >= basis.next_sequence - 1


def _only_grew(basis: Snapshot, snapshot: Snapshot) -> bool:
    """Whether masks worked out for `basis` hold for `snapshot`: nothing but logs was added."""
    return (
        (snapshot.restores, snapshot.settled_through) == (basis.restores, basis.settled_through)
        and (snapshot.mask_objects, snapshot.recent_masks)
        == (basis.mask_objects, basis.recent_masks)
        and not basis.files.without(snapshot.files)
    )


def merge_pending(store: Store, fanout: float) -> bool:
    """Merges the newest pending runs if enough of one size have gathered."""
    basis, started = store.known, clock.now()
    inputs = _due(basis, fanout)
    if not inputs:
        return False
    merged: list[DataFile] = []

    def propose(snapshot: Snapshot) -> Proposal | None:
        pending = {file.path for file in snapshot.pending}
        if (
            (snapshot.restores, snapshot.definition) != (basis.restores, basis.definition)
            or snapshot.strays_before > started
            or not all(file.path in pending for file in inputs)
        ):
            return None
        merged[:] = merged or _merge(snapshot, inputs)
        files = snapshot.files.change(merged, [file.path for file in inputs])
        return Proposal(replace(snapshot, files=files), "compaction", "merge pending logs")

    with Transaction(store) as transaction:
        transaction.run(propose, fresh=True)
    for file in inputs:
        store.objects.forget(file.path)
    return transaction.committed


def _due(snapshot: Snapshot, fanout: float) -> list[DataFile]:
    """Always the newest runs, since only neighbours in commit order can merge."""
    runs = [list(run) for _, run in groupby(snapshot.pending, lambda file: file.sequence)]
    tail: list[list[DataFile]] = []
    sizes: list[int] = []
    memory = 0
    while runs:
        run = runs.pop()
        memory += sum(file.memory for file in run)
        if memory > snapshot.definition.target_file_bytes:
            break
        tail.insert(0, run)
        sizes.append(sum(file.rows for file in run))
        if len(tail) >= fanout and small_files_due(sizes, fanout) == max(sizes):
            return [file for each in tail for file in each]
    return []


def _merge(snapshot: Snapshot, inputs: Sequence[DataFile]) -> list[DataFile]:
    definition = snapshot.definition
    parts = []
    for is_delete, names in (
        (False, list(definition.schema.types)),
        (True, [*definition.entry_columns, DELETED_AT]),
    ):
        if files := [file for file in inputs if (file.kind == "deletes") == is_delete]:
            scan = FileScan(snapshot, files, checked=True)
            rows = scan.lazy([*names, ROW]).collect()
            owners = scan.file_of(rows[ROW].to_numpy())
            flags = {
                ROW: np.array([file.sequence for file in files])[owners],
                DIRECT: np.array([file.direct for file in files])[owners],
                DELETE: np.full(rows.height, is_delete),
            }
            parts.append(rows.with_columns(pl.Series(*each) for each in flags.items()))
    entries = pl.concat(parts, how="diagonal").sort(ROW) if len(parts) > 1 else parts[0]
    run = cut_run(snapshot, collapse(entries, definition), by_tablet=False)
    return [replace(file, sequence=inputs[-1].sequence) for file in run]
