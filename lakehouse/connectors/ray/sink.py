"""Writes a Ray dataset: its tasks write the files, and the caller commits them once."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import Any

import polars as pl
import pyarrow as pa
from ray.data import Dataset, Datasink
from ray.data.block import BlockAccessor
from ray.exceptions import RayError

from lakehouse.connectors.ray.executor import task_failure
from lakehouse.errors import DataError
from lakehouse.table import Table
from lakehouse.write.batch_ids import BatchId, Producer
from lakehouse.write.committing import WriteResult
from lakehouse.write.distributed import DistributedWrite
from lakehouse.write.staging import Staged


def write_lakehouse(
    dataset: Dataset,
    table: Table,
    mode: str = "upsert",
    where: pl.Expr | None = None,
    *,
    batch_id: BatchId | None = None,
    rows_per_task: int = 250_000,
    **write_options: Any,
) -> WriteResult:
    """`mode` and `where` are those of `Table.distributed_write`.

    `write_options` are those of `Dataset.write_datasink`, such as `concurrency`.
    """
    write = table.distributed_write(mode, where)
    if (producer := Producer.of(batch_id)) and producer.is_replay(write.basis):
        return WriteResult(write.basis.version, replayed=True)
    sink = _LakehouseDatasink(write, rows_per_task)
    try:
        dataset.write_datasink(sink, **write_options)
    except RayError as error:
        raise task_failure(error) from None
    shapes = {columns for share in sink.shares for columns in share.shapes}
    if len(shapes) > 1:
        # Each task fills in what its rows leave out from the table, not from the other tasks.
        differing = sorted(frozenset.union(*shapes) - frozenset.intersection(*shapes))
        raise DataError(f"table {table.uri}: only some blocks have the column {differing[0]!r}")
    in_order = sorted(sink.shares, key=attrgetter("task"))
    return write.commit([each for share in in_order for each in share.staged], batch_id)


@dataclass(frozen=True)
class _Share:
    task: int
    shapes: set[frozenset[str]]
    staged: list[Staged]


class _LakehouseDatasink(Datasink[_Share]):
    def __init__(self, write: DistributedWrite, rows_per_task: int) -> None:
        self._write, self._rows_per_task = write, rows_per_task
        self.shares: list[_Share] = []

    @property
    def min_rows_per_write(self) -> int:
        return self._rows_per_task

    def write(self, blocks: Iterable[Any], ctx: Any) -> _Share:
        parts = (BlockAccessor.for_block(block).to_arrow() for block in blocks)
        # Ray infers types block by block, so a column of nulls can have another type.
        groups = groupby((part for part in parts if part.num_rows), attrgetter("schema"))
        frames = [pa.concat_tables(group) for _, group in groups]
        shapes = {frozenset(frame.column_names) for frame in frames}
        return _Share(ctx.task_idx, shapes, self._write.stage(frames))

    def on_write_complete(self, write_result: Any) -> None:
        self.shares = write_result.write_returns
