"""A table as a Ray dataset, with one read task for each scan task."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import polars as pl
import pyarrow as pa
from ray.data import Dataset, Datasource, ReadTask, from_arrow, read_datasource
from ray.data.block import BlockMetadata

from lakehouse.boundary import guarded
from lakehouse.format.store import AsOf
from lakehouse.format.tasks import TASK_BYTES
from lakehouse.read.export import arrow_reader
from lakehouse.read.scan import ScanTask
from lakehouse.table import Table


def read_lakehouse(
    table: Table,
    columns: Sequence[str] | None = None,
    where: pl.Expr | None = None,
    as_of: AsOf | None = None,
    *,
    task_bytes: int = TASK_BYTES,
    **read_options: Any,
) -> Dataset:
    """The rows of this moment's version, or of `as_of`.

    `read_options` are those of `ray.data.read_datasource`, such as `concurrency`.
    """
    tasks = table.scan_tasks(columns, where, as_of, task_bytes)
    if not tasks:
        schema = table.scan(as_of).collect_schema()
        no_rows = pl.LazyFrame(schema={name: schema[name] for name in columns or schema})
        return from_arrow(arrow_reader(no_rows).read_all())
    dataset: Dataset = read_datasource(
        _LakehouseDatasource(tasks), **{"override_num_blocks": len(tasks), **read_options}
    )
    return dataset


class _LakehouseDatasource(Datasource):
    def __init__(self, tasks: list[ScanTask]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._tasks = tasks

    def get_name(self) -> str:
        return "Lakehouse"

    def estimate_inmemory_data_size(self) -> int:
        return sum(task.bytes for task in self._tasks)

    def get_read_tasks(
        self, parallelism: int, per_task_row_limit: int | None = None, data_context: Any = None
    ) -> list[ReadTask]:
        schema = arrow_reader(self._tasks[0].scan()).schema
        return [
            ReadTask(partial(_blocks, task), _metadata(task), schema, per_task_row_limit)
            for task in self._tasks
        ]


def _metadata(task: ScanTask) -> BlockMetadata:
    # Ray answers `count()` from this number, so it must be exact or absent.
    rows = task.rows if task.where is None else None
    return BlockMetadata(num_rows=rows, size_bytes=task.bytes, input_files=None, exec_stats=None)


def _blocks(task: ScanTask) -> Iterator[Any]:
    with guarded(task.snapshot.objects.storage):
        for batch in arrow_reader(task.scan()):
            yield pa.Table.from_batches([batch])
