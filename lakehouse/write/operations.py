"""Each kind of write, as the edit that it stages."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from lakehouse.errors import DataError, DefinitionError
from lakehouse.format.pyvalues import from_python
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.store import Store
from lakehouse.format.transaction import Transaction
from lakehouse.read.lookup import distinct, get
from lakehouse.read.scan import filters_of, plan_files, scan
from lakehouse.services.rewriting import Resources
from lakehouse.write.batch_ids import BatchId
from lakehouse.write.chunked import merges_schema, stage_input
from lakehouse.write.committing import Stage, Write, WriteResult
from lakehouse.write.conforming import read_keys
from lakehouse.write.edit import Edit, Erasure, key_files
from lakehouse.write.inputs import Input, keys_as_rows
from lakehouse.write.patching import can_patch
from lakehouse.write.staging import Operation

Plan = Callable[[pl.LazyFrame], tuple[Any, Any]]


@dataclass(frozen=True)
class Options:
    batch_id: BatchId | None = None
    schema_mode: str | None = None
    executor: Executor | None = None

    def commit(self, store: Store, operation: str, stage: Stage) -> WriteResult:
        merges_schema(self.schema_mode)
        return Write(store, operation, stage, self.batch_id, Resources(self.executor)).run()

    def stage(
        self,
        transaction: Transaction,
        snapshot: Snapshot,
        operation: Operation,
        source: Input,
        *,
        may_patch: bool,
    ) -> Edit:
        merge = merges_schema(self.schema_mode)
        return stage_input(
            transaction, snapshot, operation, source, merge, self.executor, may_patch
        )


def write_rows(store: Store, operation: Operation, data: Any, options: Options) -> WriteResult:
    source = Input(data, split_frames=options.executor is not None)

    def stage(transaction: Transaction, snapshot: Snapshot) -> Edit:
        if operation.where is not None:
            filters_of(snapshot, operation.where)  # Refuses a bad one before any row is read.
        return completed(
            options.stage(transaction, snapshot, operation, source, may_patch=True),
            snapshot,
            operation,
        )

    return options.commit(store, operation.name, stage)


def completed(edit: Edit, snapshot: Snapshot, operation: Operation) -> Edit:
    """Adds what an overwrite removes."""
    if operation.name != "overwrite":
        return edit
    if operation.where is None:
        return replace(edit, clears=True)
    return replace(
        edit, erasure=Erasure.where(snapshot, operation.where), read_where=operation.where
    )


def delete_keys(store: Store, operation: Operation, keys: Any, options: Options) -> WriteResult:
    rows = keys_as_rows(keys, store.latest().definition.key)
    merges_schema(options.schema_mode)
    return write_rows(store, operation, rows, replace(options, schema_mode=None))


def delete_where(store: Store, predicate: pl.Expr, options: Options) -> WriteResult:
    def stage(_: Transaction, snapshot: Snapshot) -> Edit:
        erasure = Erasure.where(snapshot, predicate)
        return Edit(snapshot.definition, erasure=erasure, rows=erasure.rows, read_where=predicate)

    return options.commit(store, "delete_where", stage)


def update_where(
    store: Store, predicate: pl.Expr, values: Mapping[str, Any], options: Options
) -> WriteResult:
    def stage(transaction: Transaction, snapshot: Snapshot) -> Edit:
        definition = snapshot.definition
        if not isinstance(values, Mapping):
            raise DataError("the new values are a dict of expressions or constants, by column")
        for name in set(values).intersection(definition.key):
            raise DataError(f"the key column {name!r} cannot be updated: delete and insert the row")
        types = definition.schema.types
        typed = {name: dtype for name, dtype in types.items() if dtype != pl.Null}
        changed = {
            name: value
            if isinstance(value, pl.Expr)
            else pl.lit(from_python([value], typed.get(name), name)).first()
            for name, value in values.items()
        }
        matched = plan_files(snapshot, filters_of(snapshot, predicate)).lazy(
            list(types), [predicate]
        )
        updated = matched.with_columns(value.alias(name) for name, value in changed.items())
        if can_patch(snapshot, list(changed)):
            updated = updated.select(pl.selectors.by_name(*definition.key, *changed))
        source = Input(updated, from_table=True)
        edit = options.stage(transaction, snapshot, Operation("put"), source, may_patch=True)
        return replace(edit, read_keys=edit.files, read_where=predicate)

    return options.commit(store, "update_where", stage)


def modify(store: Store, plan: Plan, keys: Any, options: Options) -> WriteResult:
    given = None if keys is None else read_keys(store.latest().definition, keys)

    def stage(transaction: Transaction, snapshot: Snapshot) -> Edit:
        definition = snapshot.definition
        wanted = None if given is None else distinct(read_keys(definition, given))
        edits = plan(scan(store, snapshot) if wanted is None else get(snapshot, wanted).lazy())
        if not isinstance(edits, tuple) or len(edits) != 2:
            raise DefinitionError(
                "a plan returns a pair: the rows to write, and the keys to delete"
            )
        put, delete = edits
        doomed = Input(keys_as_rows([] if delete is None else delete, definition.key))
        deletes = stage_input(transaction, snapshot, Operation("delete"), doomed)
        after = snapshot.with_runs(deletes.runs) if deletes.runs else snapshot
        puts = options.stage(
            transaction,
            after,
            Operation("put"),
            Input([] if put is None else put),
            may_patch=not deletes.runs,
        )
        looked_up = key_files(definition, wanted)
        return replace(
            puts,
            runs=[*deletes.runs, *puts.runs],
            rows=deletes.rows + puts.rows,
            read_keys=[*puts.read_keys, *looked_up],
            read_all=wanted is None,
        )

    return options.commit(store, "modify", stage)
