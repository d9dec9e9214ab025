"""What a write wants to commit, and how that lands on a snapshot."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from lakehouse.errors import DataError
from lakehouse.format.cutting import as_direct
from lakehouse.format.datafile import DataFile
from lakehouse.format.definition import Definition
from lakehouse.format.keys import describe_key
from lakehouse.format.masks import Masks
from lakehouse.format.snapshot import Run, Snapshot
from lakehouse.format.transaction import Transaction
from lakehouse.read.filescan import FileScan
from lakehouse.read.matching import matching_rows
from lakehouse.read.scan import filters_of, plan_files
from lakehouse.read.settle import is_cheap_to_settle, settle
from lakehouse.services.compaction import copy_on_write
from lakehouse.services.rewriting import Resources, promote
from lakehouse.write.patching import Patching
from lakehouse.write.staging import Operation, Staged


@dataclass(frozen=True)
class Erasure:
    """Rows to delete, by their position in a settled snapshot."""

    scan: FileScan
    masks: Masks
    rows: int

    @classmethod
    def where(cls, snapshot: Snapshot, predicate: pl.Expr) -> "Erasure":
        scan = plan_files(settle(snapshot), filters_of(snapshot, predicate))
        masks = matching_rows(scan, predicate)
        return cls(scan, masks, sum(map(len, masks.values())))

    def keys(self) -> pl.LazyFrame:
        return self.scan.lazy(self.scan.snapshot.definition.key, only=self.masks)


@dataclass(frozen=True, eq=False)
class Edit:
    """In order: everything is cleared or some rows are erased, and then the runs apply."""

    definition: Definition
    runs: Sequence[Run] = ()
    masks: Masks = field(default_factory=dict)  # On `runs`.
    clears: bool = False
    erasure: Erasure | None = None
    patching: Patching | None = None  # If so, there is nothing else.
    unmet: bool = False  # The runs' keys had no entry in the snapshot that they were staged on.
    rows: int = 0
    skipped: int = 0
    # What the write read, and so what others must not have changed.
    read_keys: Sequence[DataFile] = ()
    read_where: pl.Expr | None = None
    read_all: bool = False

    @classmethod
    def of(
        cls, snapshot: Snapshot, chunks: Sequence[Staged], operation: Operation | None = None
    ) -> "Edit":
        definition = snapshot.definition
        runs: list[Run] = [chunk.run for chunk in chunks if chunk.run]
        masks: Masks = {}
        if operation and operation.writes_new_rows:
            runs, masks = _as_new_rows(snapshot, runs, operation.strict)
        read = [file for chunk in chunks if chunk.reads for file in chunk.run]
        read += [file for chunk in chunks for file in key_files(definition, chunk.other_keys)]
        rows, skipped = sum(each.rows for each in chunks), sum(each.skipped for each in chunks)
        unmet = bool(chunks) and all(each.unmet for each in chunks)
        return cls(definition, runs, masks, unmet=unmet, rows=rows, skipped=skipped, read_keys=read)

    @property
    def files(self) -> list[DataFile]:
        return [file for run in self.runs for file in run]

    @property
    def is_blind(self) -> bool:
        return not (self.patching or self.read_keys or self.read_where is not None or self.read_all)

    def changes(self, snapshot: Snapshot) -> bool:
        erases = self.clears or (self.erasure is not None and self.erasure.rows > 0)
        return bool(self.runs or self.patching) or erases or self.definition != snapshot.definition

    def draft(
        self, transaction: Transaction, snapshot: Snapshot, eager: bool, resources: Resources
    ) -> Snapshot:
        """`eager`: a merge-on-read table may spend time on settling. Not after a lost race."""
        if self.patching:
            return replace(self.patching.settled, fresh_patches=self.patching.patches)
        if self.clears:
            snapshot = snapshot.emptied()
        elif self.erasure:
            scan = self.erasure.scan
            snapshot = scan.snapshot.with_masks(self.erasure.masks, scan.files)
        files = self.files
        draft = replace(snapshot, definition=self.definition).with_runs(self.runs)
        draft = draft.with_masks(self.masks, files)
        cow = self.definition.copy_on_write
        # Else a read-optimized scan would see the old rows gone, and the new ones not there yet.
        removes = self.clears or self.erasure is not None
        if self.unmet and eager and not snapshot.pending:
            draft = promote(draft.marked_settled(), files)
        elif draft.pending and (cow or removes or (eager and is_cheap_to_settle(draft))):
            with transaction.writing(files):
                draft = promote(settle(draft), files)
        return copy_on_write(transaction, draft, resources) if cow else draft


def key_files(definition: Definition, keys: pl.DataFrame | None) -> list[DataFile]:
    """Sorted, distinct keys as a file in memory, to be searched like any other."""
    if keys is None or keys.is_empty():
        return []
    types = definition.schema.types
    entries = keys.with_columns(
        pl.lit(None, types[name]).alias(name) for name in definition.ordering
    )
    return [DataFile.of(uuid.uuid4().hex, "log", None, entries, definition)]


def _as_new_rows(snapshot: Snapshot, runs: list[Run], strict: bool) -> tuple[list[Run], Masks]:
    """Settles the runs among themselves; what is left of them then applies whatever is stored."""
    masks: Masks = {}
    if len(runs) > 1:
        alone = snapshot.emptied().with_runs(runs)
        masks = settle(alone).recent_masks
        if masks and strict:
            scan = FileScan(alone, alone.pending)
            twice = scan.lazy(snapshot.definition.key, only=masks).head(1).collect()
            raise DataError(f"the key {describe_key(twice, 0)} is given more than once")
    return [as_direct(run) for run in runs], masks
