"""Creates a table with its first rows. It appears only once they have all been read."""

from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from lakehouse.boundary import guarded
from lakehouse.errors import LakehouseError
from lakehouse.format.definition import Definition
from lakehouse.format.store import Store
from lakehouse.write import lifecycle
from lakehouse.write.chunked import stage_input
from lakehouse.write.committing import Write, WriteResult
from lakehouse.write.inputs import Input
from lakehouse.write.staging import Operation
from timeline import Storage


def create_with_rows(
    storage: Storage, definition: Definition, operation: Operation, data: Any
) -> WriteResult:
    """A failure leaves no table, unless another writer has already committed to it."""
    stage = partial(stage_input, operation=operation, source=Input(data))
    writes: list[Write] = []

    def prepare(store: Store) -> None:
        writes.append(write := Write(store, operation.name, stage))
        transactions.enter_context(write.transaction)
        write.prepare()

    with ExitStack() as transactions:
        store = lifecycle.create(storage, definition, exist_ok=False, prepare=prepare)
        try:
            return writes[-1].run()
        except BaseException:
            with suppress(LakehouseError), guarded(storage):
                lifecycle.drop_if_unwritten(store)
            raise
