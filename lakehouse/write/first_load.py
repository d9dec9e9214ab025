"""Creates a table with its first rows. It appears only once they have all been read."""

from contextlib import ExitStack, suppress
from typing import Any

from lakehouse.boundary import guarded
from lakehouse.errors import LakehouseError
from lakehouse.format.definition import Definition
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.store import Store
from lakehouse.format.transaction import Transaction
from lakehouse.write import lifecycle
from lakehouse.write.chunked import stage_input
from lakehouse.write.committing import Write, WriteResult
from lakehouse.write.edit import Edit
from lakehouse.write.inputs import Input
from lakehouse.write.staging import Operation
from timeline import Storage


def create_with_rows(
    storage: Storage, definition: Definition, operation: Operation, data: Any
) -> WriteResult:
    """A failure leaves no table, unless another writer has already committed to it."""
    source = Input(data)
    prepared: list[tuple[Write, Edit]] = []

    def stage(transaction: Transaction, snapshot: Snapshot) -> Edit:
        if prepared and snapshot.version == 0:
            return prepared[0][1]
        return stage_input(transaction, snapshot, operation, source)

    def prepare(store: Store) -> None:
        prepared.clear()
        write = Write(store, operation.name, stage)
        prepared.append((write, stage(unused.enter_context(write.transaction), store.known)))

    with ExitStack() as unused:
        store = lifecycle.create(storage, definition, exist_ok=False, prepare=prepare)
        try:
            return prepared[0][0].run()
        except BaseException:
            with suppress(LakehouseError), guarded(storage):
                lifecycle.drop_if_unwritten(store)
            raise
