"""One write whose files come from many workers, as in Spark or Ray, and one commit."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from lakehouse.boundary import guarded
from lakehouse.errors import ConflictError, DefinitionError
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.store import Store
from lakehouse.format.transaction import Transaction
from lakehouse.read.scan import filters_of
from lakehouse.write.batch_ids import BatchId
from lakehouse.write.committing import Write, WriteResult
from lakehouse.write.edit import Edit
from lakehouse.write.inputs import Input
from lakehouse.write.operations import completed
from lakehouse.write.staging import Operation, Staged, Stager
from timeline import clock

_MODES = {
    "upsert": Operation("upsert"),
    "insert": Operation("insert", strict=True),
    "insert_ignore": Operation("insert"),
    "update": Operation("update", strict=True),
    "update_ignore": Operation("update"),
    "delete": Operation("delete"),
    "overwrite": Operation("overwrite"),
}


@dataclass(frozen=True)
class DistributedWrite:
    """Can be pickled. Workers call `stage`; one process passes all they return to `commit`.

    What a failed worker wrote is never part of the table, and `clean` deletes it after a day.
    """

    store: Store
    basis: Snapshot
    operation: Operation
    started: int

    @classmethod
    def begin(cls, store: Store, mode: str, where: pl.Expr | None) -> "DistributedWrite":
        if mode not in _MODES:
            raise DefinitionError(f"the mode is one of {', '.join(_MODES)}, not {mode!r}")
        started, (instant, basis) = clock.now(), store.refresh()
        store.timeline.require_writable(instant)
        if where is not None:
            if mode != "overwrite":
                raise DefinitionError("only an overwrite takes `where`")
            filters_of(basis, where)
        return cls(store, basis, replace(_MODES[mode], where=where), started)

    def stage(self, data: Any) -> list[Staged]:
        with guarded(self.store.storage):
            stager = Stager(self.basis, self.operation)
            return [stager.stored(chunk) for chunk, _ in Input(data).chunks()]

    def commit(self, staged: Iterable[Staged], batch_id: BatchId | None = None) -> WriteResult:
        """Of two rows that tie, the one later in `staged` wins."""

        def cannot_stage_again(_: Transaction, __: Snapshot) -> Edit:
            raise ConflictError(
                "another writer changed the definition, or rows that this write read, while its "
                "workers ran. Nothing was written: run the job again"
            )

        chunks = list(staged)
        with guarded(self.store.storage):
            write = Write(self.store, self.operation.name, cannot_stage_again, batch_id)
            edit = completed(
                Edit.of(self.basis, chunks, self.operation), self.basis, self.operation
            )
            write.resume(edit, self.basis, self.started)
            return write.run()
