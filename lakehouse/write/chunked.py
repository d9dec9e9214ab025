"""Stages a whole input, chunk by chunk, so that memory follows the chunk."""

from concurrent.futures import Executor
from dataclasses import replace

from lakehouse.errors import DefinitionError
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.tasks import run_tasks
from lakehouse.format.transaction import Transaction
from lakehouse.write.conforming import merged_schema
from lakehouse.write.edit import Edit
from lakehouse.write.inputs import Chunk, Input
from lakehouse.write.patching import stage_patches
from lakehouse.write.staging import Operation, Staged, Stager

_CHUNKS_AHEAD = 4  # Held in the caller's memory while an executor works on them.


def merges_schema(schema_mode: str | None) -> bool:
    if schema_mode not in (None, "merge"):
        raise DefinitionError(f"schema_mode is 'merge' or None, not {schema_mode!r}")
    return schema_mode == "merge"


def stage_input(
    transaction: Transaction,
    snapshot: Snapshot,
    operation: Operation,
    source: Input,
    merge_schema: bool = False,
    executor: Executor | None = None,
    may_patch: bool = False,
) -> Edit:
    chunks: list[Staged] = []
    # Chunks with the same columns and no deletes fill their partial rows alike from the table,
    # so they need not see each other.
    chained = not operation.writes_new_rows and (
        bool(operation.op_column) or source.is_list_of_frames
    )

    def stager_for(chunk: Chunk) -> Stager:
        nonlocal snapshot
        if merge_schema:
            definition = merged_schema(snapshot.definition, chunk, [operation.op_column or ""])
            if definition is not snapshot.definition:
                snapshot = replace(snapshot, definition=definition)
        earlier = [each.run for each in chunks if chained and each.run]
        return Stager(snapshot.with_runs(earlier) if earlier else snapshot, operation)

    if executor and not chained:
        tasks = ((stager_for(chunk), chunk) for chunk, _ in source.chunks())
        chunks += run_tasks(
            _stage, tasks, executor, _CHUNKS_AHEAD, lambda s: transaction.adopt(s.run)
        )
    else:
        for chunk, only in source.chunks():
            if may_patch and only and (patching := stage_patches(snapshot, operation, chunk)):
                return Edit(
                    snapshot.definition,
                    patching=patching,
                    rows=len(chunk),
                    skipped=patching.skipped,
                )
            staged = stager_for(chunk).in_memory(chunk, transaction)
            chunks.append(staged if only else replace(staged, run=transaction.write(staged.run)))
            del chunk, staged
    return Edit.of(snapshot, chunks, operation)


def _stage(task: tuple[Stager, Chunk]) -> Staged:
    return task[0].stored(task[1])
