"""Turns one chunk of a write into a run of files. This part of a write can run on any worker."""

from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import polars as pl

from lakehouse.errors import DataError, DefinitionError, StorageError
from lakehouse.format.cutting import write_files
from lakehouse.format.datafile import DataFile
from lakehouse.format.keys import describe_key, take
from lakehouse.format.snapshot import Run, Snapshot
from lakehouse.format.transaction import Transaction
from lakehouse.read.locate import candidates, locate_in
from lakehouse.read.lookup import distinct
from lakehouse.read.merge import collapse
from lakehouse.read.settle import settle
from lakehouse.services.pending import cut_run
from lakehouse.write.applying import Op, Outcome, Refusal, apply_rows, violations
from lakehouse.write.conforming import Rows, conform, conform_keys, delete_flags
from lakehouse.write.inputs import Chunk
from timeline import Missing, Timeline

Name = Literal["upsert", "apply_changes", "put", "insert", "update", "delete", "overwrite"]

_OPS = {"put": Op.PUT, "update": Op.UPDATE}


@dataclass(frozen=True, eq=False)
class Operation:
    """`strict`: a key that exists (insert) or is missing (update, delete) is an error."""

    name: Name
    strict: bool = False
    op_column: str | None = None
    where: pl.Expr | None = None

    @classmethod
    def checking(cls, name: Name, parameter: str, value: str) -> "Operation":
        if value not in ("error", "ignore"):
            raise DefinitionError(f"{parameter} is 'error' or 'ignore', not {value!r}")
        return cls(name, strict=value == "error")

    @property
    def writes_new_rows(self) -> bool:
        """Its rows are ordered among themselves, and then replace whatever is stored."""
        return self.name in ("insert", "overwrite")


@dataclass(frozen=True)
class Staged:
    """One chunk's files. With `reads`, its keys and `other_keys` must not change before commit."""

    run: Run
    rows: int
    skipped: int = 0
    reads: bool = False
    other_keys: pl.DataFrame | None = field(default=None, repr=False)
    unmet: bool = False  # The table has no entry for any of its keys.


@dataclass(frozen=True)
class Stager:
    snapshot: Snapshot
    operation: Operation

    def stored(self, chunk: Chunk) -> Staged:
        objects = self.snapshot.objects
        try:
            Timeline(objects.storage, objects.table_id).require_current()
        except Missing:
            raise StorageError(
                "this worker cannot see the table: put it on storage that all workers share"
            ) from None
        staged = self.in_memory(chunk)
        return replace(staged, run=write_files(objects, staged.run))

    def in_memory(self, chunk: Chunk, transaction: Transaction | None = None) -> Staged:
        """A `transaction` may store the files early, if there is time to spare."""
        operation, definition = self.operation, self.snapshot.definition
        if operation.name == "delete":
            keys = conform_keys(definition, chunk)
            rows = conform(definition, distinct(keys) if operation.strict else keys)
            ops = np.full(
                rows.frame.height, Op.DELETE_STORED if operation.strict else Op.DELETE, np.uint8
            )
        else:
            rows = conform(definition, chunk, [operation.op_column] if operation.op_column else ())
            ops = np.full(len(chunk), _OPS.get(operation.name, Op.UPSERT), np.uint8)
        if not len(chunk):
            return Staged((), 0)
        if operation.writes_new_rows:
            return self._new_rows(rows, transaction)
        if operation.op_column:
            ops[delete_flags(chunk, operation.op_column)] = Op.DELETE
        outcome = apply_rows(self.snapshot, rows, ops)
        _raise_first(outcome.invalid)
        if operation.strict and outcome.passed_over:
            _raise_first([outcome.passed_over])
        return stage_outcome(self.snapshot, outcome, len(chunk))

    def _new_rows(self, rows: Rows, transaction: Transaction | None) -> Staged:
        snapshot, operation, frame = self.snapshot, self.operation, rows.frame
        definition = snapshot.definition
        key = list(definition.key)
        _raise_first(violations(definition, frame, np.ones(frame.height, dtype=bool), {}))
        if operation.where is not None:
            outside = frame.remove(operation.where)
            if outside.height:
                shown = describe_key(outside[key], 0)
                raise DataError(f"the row with key {shown} is outside `where`, {operation.where}")
        entries = collapse(frame, definition)
        if operation.name == "overwrite":
            return Staged(_cut(snapshot, entries), frame.height)
        if operation.strict and entries.height < frame.height:
            twice = frame[key].is_duplicated().arg_true()[0]
            raise DataError(f"the key {describe_key(frame[key], twice)} is given more than once")
        settled = settle(snapshot, entries[key])
        places = candidates(settled, entries[key])
        # A strict insert writes every row or none, so its files need not wait for the search.
        run = _cut(snapshot, entries) if operation.strict and places else []
        with transaction.writing(run) if transaction else nullcontext():
            found = locate_in(settled, entries[key], places)
        taken = np.sort(found.keys[~found.is_tombstone])
        if not len(taken):
            run = run or _cut(snapshot, entries)
            return Staged(run, frame.height, reads=True, unmet=not len(found.rows))
        existing = entries[key][taken]
        if operation.strict:
            more = f", as do {len(taken) - 1} more" if len(taken) > 1 else ""
            raise DataError(f"the key {describe_key(existing, 0)} already exists{more}")
        skipped = frame[key].join(existing, on=key, how="semi").height
        entries = take(entries, np.delete(np.arange(entries.height), taken))
        return Staged(_cut(snapshot, entries), frame.height, skipped, True, existing)


def stage_outcome(snapshot: Snapshot, outcome: Outcome, rows: int) -> Staged:
    run, skipped = _cut(snapshot, outcome.entries), outcome.passed_over
    if outcome.read is None:
        return Staged(run, rows)
    key = outcome.read.columns
    others = None
    if outcome.read.height != outcome.entries.height or not outcome.read.equals(
        outcome.entries[key]
    ):
        others = outcome.read.join(outcome.entries[key], on=key, how="anti", maintain_order="left")
    return Staged(run, rows, len(skipped.rows) if skipped else 0, True, others)


def _cut(snapshot: Snapshot, entries: pl.DataFrame) -> list[DataFile]:
    files = snapshot.files
    # A load, also one in many chunks, goes straight into its tablets' folders.
    loading = files.checkpoint is None and all(
        f.sequence > snapshot.settled_through for f in files.added
    )
    return cut_run(snapshot, entries, by_tablet=loading or snapshot.definition.copy_on_write)


def _raise_first(refusals: list[Refusal]) -> None:
    for each in refusals:
        if len(each.rows):
            more = f"; {len(each.rows) - 1} more rows are refused too" if len(each.rows) > 1 else ""
            raise DataError(each.reason(0) + more)
