"""Spark's writers: executors write the files, and the driver commits them once."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql.datasource import (
    DataSourceArrowWriter,
    DataSourceStreamArrowWriter,
    WriterCommitMessage,
)

from lakehouse.boundary import guarded
from lakehouse.connectors.spark.options import Options
from lakehouse.errors import DefinitionError
from lakehouse.table import Table
from lakehouse.write.batch_ids import BatchId, Producer
from lakehouse.write.distributed import DistributedWrite
from lakehouse.write.staging import Staged

Messages = Sequence[WriterCommitMessage | None]


@dataclass(frozen=True, repr=False)
class _Share(WriterCommitMessage):
    """Names its write, because Spark commits a stream's batch through a new writer."""

    write: DistributedWrite
    batch_id: BatchId | None
    staged: list[Staged]


class BatchWriter(DataSourceArrowWriter):
    def __init__(self, options: Options, overwrite: bool) -> None:
        options.allow(("operation", "where", "batch_name", "batch_number"), "a write")
        name, number = options.given.get("batch_name"), options.number("batch_number", least=0)
        if (name is None) != (number is None):
            raise DefinitionError(
                "give both of the options batch_name and batch_number, or neither"
            )
        self._batch_id = None if name is None or number is None else (name, number)
        self._write = _begin(options, overwrite)

    def write(self, iterator: Iterator[Any]) -> _Share:
        return _stage(self._write, self._batch_id, iterator)

    def commit(self, messages: Messages) -> None:
        _commit(messages)


class StreamWriter(DataSourceStreamArrowWriter):
    """Spark makes one for each batch."""

    def __init__(self, options: Options, overwrite: bool) -> None:
        options.allow(("operation", "where"), "a stream's write")
        self._write = _begin(options, overwrite)

    def write(self, iterator: Iterator[Any]) -> _Share:
        # The query's id is kept in its checkpoint. So a restart goes on under the same name,
        # and a new checkpoint, whose batches count from 0 again, gets another.
        task = TaskContext.get()
        query = task and task.getLocalProperty("sql.streaming.queryId")
        number = task and task.getLocalProperty("streaming.sql.batchId")
        assert query and number, "Spark sets both on every task of a micro-batch"
        return _stage(self._write, (f"spark:{query}", int(number)), iterator)

    def commit(self, messages: Messages, batchId: int) -> None:
        _commit(messages)


def _begin(options: Options, overwrite: bool) -> DistributedWrite:
    store = options.open()
    with guarded(store.storage):
        operation = options.given.get("operation", "overwrite" if overwrite else "upsert")
        if overwrite != (operation == "overwrite"):
            raise DefinitionError(
                f"the operation {operation!r:.80} does not go with Spark's mode "
                f"{'overwrite' if overwrite else 'append'}"
            )
        where = options.where(store.known.definition.schema)
        return Table(store).distributed_write(operation, where)


def _stage(write: DistributedWrite, batch_id: BatchId | None, batches: Iterator[Any]) -> _Share:
    producer = Producer.of(batch_id)
    # A repeated insert would fail on its own rows before the commit could skip it.
    if producer and producer.is_replay(write.basis):
        deque(batches, maxlen=0)  # The stream's stateful operators must still run to their end.
    if (first := next(batches, None)) is None:
        return _Share(write, batch_id, [])
    rows = pa.RecordBatchReader.from_batches(first.schema, chain([first], batches))
    return _Share(write, batch_id, write.stage(rows))


def _commit(messages: Messages) -> None:
    """Messages come in the order of their partitions. An empty DataFrame still has one."""
    shares = [each for each in messages if isinstance(each, _Share)]
    shares[0].write.commit((each for share in shares for each in share.staged), shares[0].batch_id)
