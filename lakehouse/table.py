"""The public face of a table. Each method hands its work to one function below."""

import functools
import html
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from datetime import timedelta
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar

import polars as pl

from lakehouse.boundary import guarded
from lakehouse.format.definition import Property
from lakehouse.format.partition_spec import Bucket, PartitionBy, Range
from lakehouse.format.snapshot import Batch, Snapshot
from lakehouse.format.store import AsOf, Store
from lakehouse.format.tasks import TASK_BYTES
from lakehouse.format.values import decode_value
from lakehouse.read import changes, describe, lookup, scan
from lakehouse.read.export import arrow_reader
from lakehouse.read.scan import ScanTask
from lakehouse.services import cleaning, compaction, verifying
from lakehouse.services.publish import publish
from lakehouse.services.replication import ReplicationResult, replicate
from lakehouse.services.rewriting import DEFAULT_MEMORY_BYTES, Progress, Resources
from lakehouse.write import operations, savepoints
from lakehouse.write.altering import Alteration
from lakehouse.write.batch_ids import BatchId
from lakehouse.write.committing import WriteResult
from lakehouse.write.conforming import read_keys
from lakehouse.write.distributed import DistributedWrite
from lakehouse.write.operations import Options, Plan, write_rows
from lakehouse.write.repartitioning import repartition
from lakehouse.write.session import FlushMode, Session, SessionOptions
from lakehouse.write.staging import Operation
from timeline import connect

P = ParamSpec("P")
R = TypeVar("R")
Data = Any  # A Polars or pandas frame, an Arrow stream, a list of dicts, or a list of frames.
SchemaMode = Literal["merge"] | None
OnFault = Literal["error", "ignore"]


def _public(method: Callable[Concatenate["Table", P], R]) -> Callable[Concatenate["Table", P], R]:
    @functools.wraps(method)
    def call(table: "Table", /, *args: P.args, **kwargs: P.kwargs) -> R:
        with guarded(table._store.storage):
            return method(table, *args, **kwargs)

    return call


class Table:
    """A handle that always sees the latest commit. It can be shared by threads, and pickled.

    Every write is one commit, all or nothing. Each takes `batch_id=(name, number)`, which makes
    a repeat a no-op, and `schema_mode="merge"`, which adds unknown columns.
    """

    def __init__(self, store: Store) -> None:
        self._store = store

    # Writes

    @_public
    def upsert(
        self,
        data: Data,
        *,
        batch_id: BatchId | None = None,
        schema_mode: SchemaMode = None,
        executor: Executor | None = None,
    ) -> WriteResult:
        """Writes each row unless the stored one has a greater precombine value."""
        options = Options(batch_id, schema_mode, executor)
        return write_rows(self._store, Operation("upsert"), data, options)

    @_public
    def apply_changes(
        self,
        data: Data,
        op_column: str = "op",
        *,
        batch_id: BatchId | None = None,
        schema_mode: SchemaMode = None,
    ) -> WriteResult:
        """Applies a change feed: `op_column` says of each row whether it writes or deletes."""
        operation = Operation("apply_changes", op_column=op_column)
        return write_rows(self._store, operation, data, Options(batch_id, schema_mode))

    @_public
    def insert(
        self,
        data: Data,
        on_conflict: OnFault = "error",
        *,
        batch_id: BatchId | None = None,
        schema_mode: SchemaMode = None,
        executor: Executor | None = None,
    ) -> WriteResult:
        """Adds rows whose keys are new."""
        operation = Operation.checking("insert", "on_conflict", on_conflict)
        return write_rows(self._store, operation, data, Options(batch_id, schema_mode, executor))

    @_public
    def update(
        self,
        data: Data,
        missing: OnFault = "error",
        *,
        batch_id: BatchId | None = None,
        schema_mode: SchemaMode = None,
    ) -> WriteResult:
        """Sets the given columns of existing rows."""
        operation = Operation.checking("update", "missing", missing)
        return write_rows(self._store, operation, data, Options(batch_id, schema_mode))

    @_public
    def delete(
        self,
        keys: Any,
        missing: OnFault = "ignore",
        *,
        batch_id: BatchId | None = None,
        schema_mode: SchemaMode = None,
    ) -> WriteResult:
        """`keys` is data with the key columns, or a list of key values or tuples."""
        operation = Operation.checking("delete", "missing", missing)
        return operations.delete_keys(self._store, operation, keys, Options(batch_id, schema_mode))

    @_public
    def update_where(
        self,
        where: pl.Expr,
        values: Mapping[str, Any],
        *,
        batch_id: BatchId | None = None,
        schema_mode: SchemaMode = None,
    ) -> WriteResult:
        """Sets columns of the matching rows to expressions over those rows, or to constants."""
        return operations.update_where(self._store, where, values, Options(batch_id, schema_mode))

    @_public
    def delete_where(
        self, where: pl.Expr, *, batch_id: BatchId | None = None, schema_mode: SchemaMode = None
    ) -> WriteResult:
        return operations.delete_where(self._store, where, Options(batch_id, schema_mode))

    @_public
    def overwrite(
        self,
        data: Data,
        where: pl.Expr | None = None,
        *,
        batch_id: BatchId | None = None,
        schema_mode: SchemaMode = None,
        executor: Executor | None = None,
    ) -> WriteResult:
        """Replaces the rows that match `where`, or all rows, by `data`."""
        options = Options(batch_id, schema_mode, executor)
        return write_rows(self._store, Operation("overwrite", where=where), data, options)

    @_public
    def modify(
        self,
        plan: Plan,
        keys: Any = None,
        *,
        batch_id: BatchId | None = None,
        schema_mode: SchemaMode = None,
    ) -> WriteResult:
        """Reads and writes as one step: `plan(rows)` returns (rows to write, keys to delete).

        It is called again if another writer changed the rows it saw. With `keys`, it sees only
        their rows. Either part may be None; deletes apply first.
        """
        return operations.modify(self._store, plan, keys, Options(batch_id, schema_mode))

    @_public
    def session(
        self, flush: FlushMode = "background", *, buffer_rows: int = 500_000, interval: float = 1.0
    ) -> Session:
        """For writers that have one row at a time."""
        self._store.latest()
        return Session(self._store, SessionOptions(flush, buffer_rows, interval))

    @_public
    def distributed_write(
        self, mode: str = "upsert", where: pl.Expr | None = None
    ) -> DistributedWrite:
        """`mode`: upsert, insert, insert_ignore, update, update_ignore, delete or overwrite."""
        return DistributedWrite.begin(self._store, mode, where)

    # Reads

    @_public
    def scan(self, as_of: AsOf | None = None, read_optimized: bool = False) -> pl.LazyFrame:
        """The rows of this moment's version, or of `as_of`: a version, time or savepoint."""
        return scan.scan(self._store, self._store.at(as_of), read_optimized)

    @_public
    def get(self, keys: Any, as_of: AsOf | None = None) -> pl.DataFrame:
        """The rows of `keys`, in their order. Absent keys are left out."""
        return scan.read_now(
            self._store, as_of, lambda at: lookup.get(at, read_keys(at.definition, keys))
        )

    @_public
    def changes(self, since: AsOf, until: AsOf | None = None) -> pl.LazyFrame:
        """The net change of each key over `(since, until]`, labelled in `_change_type`."""
        return changes.changes(self._store, since, until)

    def follow(self, since: AsOf, interval: float = 1.0) -> Iterator[tuple[int, pl.LazyFrame]]:
        """Yields `(version, changes up to it)` for ever. Store the version to resume from it."""
        done = self.version_at(since)
        while True:
            with guarded(self._store.storage):
                latest = self._store.latest()
            if latest.rows_version > done:
                yield latest.version, self.changes(done, latest.version)
            else:
                time.sleep(interval)
            done = latest.version

    @_public
    def scan_tasks(
        self,
        columns: Sequence[str] | None = None,
        where: pl.Expr | None = None,
        as_of: AsOf | None = None,
        task_bytes: int = TASK_BYTES,
    ) -> list[ScanTask]:
        """A scan in shares that can be pickled and run in parallel."""
        return scan.read_now(
            self._store, as_of, lambda at: scan.scan_tasks(at, columns, where, task_bytes)
        )

    @_public
    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return arrow_reader(self.scan()).__arrow_c_stream__(requested_schema)

    # Definition

    @property
    def uri(self) -> str:
        return str(self._store.storage)

    @property
    def version(self) -> int:
        return self._latest().version

    @property
    def schema(self) -> pl.Schema:
        return pl.Schema(self._latest().definition.schema.types)

    @property
    def primary_key(self) -> tuple[str, ...]:
        return self._latest().definition.key

    @property
    def precombine(self) -> tuple[str, ...]:
        return self._latest().definition.precombine

    @property
    def table_type(self) -> str:
        return self._store.known.definition.table_type

    @property
    def partition_by(self) -> tuple[str | Range | Bucket, ...]:
        definition = self._latest().definition
        return tuple(level.spec(definition.schema) for level in definition.partitioning.levels)

    @property
    def defaults(self) -> dict[str, Any]:
        columns = (each for each in self._latest().definition.schema if each.default is not None)
        return {each.name: decode_value(each.default, each.dtype).to_list()[0] for each in columns}

    @property
    def not_null(self) -> tuple[str, ...]:
        """The key columns too."""
        return tuple(each.name for each in self._latest().definition.schema if each.not_null)

    @property
    def properties(self) -> dict[str, Property]:
        return dict(self._latest().definition.properties)

    @_public
    def alter(self, *, batch_id: BatchId | None = None) -> Alteration:
        """Use as `with table.alter() as change:`."""
        return Alteration(self._store, batch_id)

    @_public
    def repartition(
        self, partition_by: PartitionBy, *, executor: Executor | None = None
    ) -> WriteResult:
        """Moves every row into new tablets, while others go on reading and writing."""
        return repartition(self._store, partition_by, Resources(executor))

    # Timeline

    @_public
    def history(self, limit: int | None = None) -> pl.DataFrame:
        """The commits, oldest first; with `limit`, only the newest."""
        return describe.history(self._store, limit)

    @_public
    def files(self, as_of: AsOf | None = None) -> pl.DataFrame:
        return scan.read_now(self._store, as_of, describe.files)

    @_public
    def partitions(self) -> pl.DataFrame:
        """One row for each tablet."""
        return scan.read_now(self._store, None, describe.partitions)

    @_public
    def version_at(self, as_of: AsOf) -> int:
        return self._store.version_at(as_of, self._store.latest())

    def last_batch(self, name: str) -> Batch | None:
        """The number and note of the last `batch_id` of that name."""
        return self._latest().batches.get(name)

    def savepoints(self) -> pl.DataFrame:
        rows = list(self._latest().savepoints.items())
        return pl.DataFrame(rows, schema={"name": pl.String, "version": pl.Int64}, orient="row")

    @_public
    def savepoint(self, name: str, as_of: AsOf | None = None) -> int:
        """Names a version, which `clean` then spares, and returns its number."""
        return savepoints.savepoint(self._store, name, as_of)

    @_public
    def delete_savepoint(self, name: str) -> None:
        savepoints.delete_savepoint(self._store, name)

    @_public
    def restore(self, to: AsOf) -> WriteResult:
        """A new commit with the rows, schema and batch ids of an earlier version."""
        return savepoints.restore(self._store, to)

    # Maintenance

    @_public
    def compact(
        self,
        full: bool = False,
        expire_tombstones: timedelta | None = None,
        executor: Executor | None = None,
        *,
        dry_run: bool = False,
        budget_bytes: int | None = None,
        memory_bytes: int | None = None,
        progress: Progress | None = None,
    ) -> compaction.CompactionResult:
        """Settles pending logs, and rewrites files where it pays; with `full`, wherever it can."""
        resources = Resources(executor, memory_bytes or DEFAULT_MEMORY_BYTES, progress)
        return compaction.compact(
            self._store, full, expire_tombstones, resources, budget_bytes, dry_run
        )

    @_public
    def clean(
        self, retain: timedelta = timedelta(days=7), dry_run: bool = False
    ) -> cleaning.CleanResult:
        """Deletes what only the versions superseded more than `retain` ago need."""
        return cleaning.clean(self._store, retain, dry_run)

    @_public
    def verify(self, progress: Progress | None = None) -> verifying.VerifyResult:
        """Reads every retained file, and names those that are missing or damaged."""
        return verifying.verify(self._store, progress)

    # Other engines and places

    @_public
    def publish(self, format: Literal["delta", "iceberg"]) -> str:
        """Writes that format's metadata over the table's files; returns the location to read."""
        return publish(self._store, format)

    @_public
    def replicate(
        self,
        target: str | os.PathLike[str],
        storage_options: Mapping[str, Any] | None = None,
        single_writer: bool = False,
    ) -> ReplicationResult:
        """Brings the copy at `target` up to date. It is a valid table at every instant."""
        return replicate(self._store, connect(target, storage_options, single_writer))

    @property
    def published(self) -> tuple[str, ...]:
        """The formats that `publish` has been called with."""
        return tuple(self._latest().published)

    def __repr__(self) -> str:
        return f"<lakehouse.Table {self.uri}: {describe.summary(self._latest())}>"

    def _repr_html_(self) -> str:
        sample = self.scan().head(5).collect()._repr_html_()
        return f"<p><code>{html.escape(repr(self))}</code></p>{sample}"

    @_public
    def _latest(self) -> Snapshot:
        return self._store.latest()
