"""Spark's readers: one version of a table, or each version as it comes.

Neither has `pushFilters`: Spark reuses one scan's pushed filter in another scan of the same
DataFrame, which gives wrong rows. The options `where` and `columns` prune instead.
"""

from collections.abc import Iterator
from typing import Any

from pyspark.sql.datasource import DataSourceReader, DataSourceStreamReader, InputPartition
from pyspark.sql.streaming.datasource import ReadLimit, SupportsTriggerAvailableNow
from pyspark.sql.types import StructType

from lakehouse.boundary import guarded
from lakehouse.connectors.spark.selection import Selection
from lakehouse.errors import NotFoundError
from lakehouse.table import Table

Offset = dict[str, Any]


class BatchReader(DataSourceReader):
    def __init__(self, selection: Selection, schema: StructType) -> None:
        self._selection, self._schema = selection, schema

    def partitions(self) -> list[InputPartition]:
        return self._selection.shares(self._selection.since, self._selection.version)

    def read(self, partition: InputPartition) -> Iterator[Any]:
        return self._selection.read(partition.value, self._schema)


class StreamReader(DataSourceStreamReader, SupportsTriggerAvailableNow):
    """An offset is the version read so far. Before the first batch it is `since`, or None."""

    def __init__(self, selection: Selection, schema: StructType, max_versions: int | None) -> None:
        self._selection, self._schema, self._max_versions = selection, schema, max_versions
        self._store = selection.store
        self._last: int | None = None

    def initialOffset(self) -> Offset:
        since = self._selection.since
        return self._offset(None if since is None else Table(self._store).version_at(since))

    def prepareForTriggerAvailableNow(self) -> None:
        self._last = Table(self._store).version

    def latestOffset(self, start: Offset, limit: ReadLimit) -> Offset:
        done = self._version(start)
        until = Table(self._store).version if self._last is None else self._last
        if done is not None and self._max_versions:
            until = min(until, done + self._max_versions)
        return self._offset(until)

    def partitions(self, start: Offset, end: Offset) -> list[InputPartition]:
        return self._selection.shares(self._version(start), end["version"])

    def read(self, partition: InputPartition) -> Iterator[Any]:
        return self._selection.read(partition.value, self._schema)

    def _offset(self, version: int | None) -> Offset:
        return {"table": self._store.timeline.table_id, "version": version}

    def _version(self, offset: Offset) -> int | None:
        with guarded(self._store.storage):
            if offset["table"] != self._store.timeline.table_id:
                raise NotFoundError(
                    "the checkpoint is of another table, or of one that was dropped: "
                    "start the stream with a new checkpoint"
                )
        version: int | None = offset["version"]
        return version
