"""The rows and columns that a read asks for, cut into shares for Spark's tasks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl
from pyspark.sql.datasource import InputPartition
from pyspark.sql.types import StructType

from lakehouse.boundary import guarded
from lakehouse.connectors.spark.columns import spark_batches, spark_schema
from lakehouse.connectors.spark.options import Options
from lakehouse.errors import DataError, DefinitionError
from lakehouse.format.schema import CHANGE_TYPE, Column, Schema
from lakehouse.format.store import AsOf, Store
from lakehouse.read.scan import ScanTask, reading
from lakehouse.table import Table

# Less than a scan task's default, so that a middling table still keeps many cores busy.
_TASK_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Changes:
    since: int
    until: int


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """Fixed by `load()`. `columns` and `where` go by `schema`, which is that of `version`."""

    store: Store
    version: int
    schema: Schema
    columns: tuple[str, ...]
    where: pl.Expr | None
    since: AsOf | None  # Not looked up here: a restarted stream's may be cleaned by now.
    labelled: bool  # Rows come with their kind of change.
    ignore_deletes: bool
    task_bytes: int

    @classmethod
    def of(cls, options: Options) -> "Selection":
        store = options.open()
        with guarded(store.storage):
            latest = store.latest()
            snapshot = store.at(options.as_of("as_of", latest.savepoints), latest)
            schema = snapshot.definition.schema
            return cls(
                store,
                snapshot.version,
                schema,
                options.columns(schema),
                options.where(schema),
                options.as_of("since", latest.savepoints),
                options.flag("changes"),
                options.flag("ignore_deletes"),
                options.number("task_bytes") or _TASK_BYTES,
            )

    def spark_schema(self) -> StructType:
        types = {name: self.schema[name].dtype for name in self.columns}
        return spark_schema({**types, CHANGE_TYPE: pl.String()} if self.labelled else types)

    def shares(self, since: AsOf | None, until: int) -> list[InputPartition]:
        """The changes over `(since, until]`; with no `since`, the whole table at `until`."""
        if since is not None:
            return [InputPartition(Changes(Table(self.store).version_at(since), until))]
        # Under another schema, the condition's names may mean other columns.
        where = self.where if self._schema_at(until) == self.schema else None
        tasks = Table(self.store).scan_tasks(None, where, until, self.task_bytes)
        return [InputPartition(task) for task in tasks]

    def read(self, share: ScanTask | Changes | None, schema: StructType) -> Iterator[Any]:
        """Spark makes up a share of None when it is given none."""
        if isinstance(share, ScanTask):
            with reading(self.store, share.snapshot):
                rows = share.scan().with_columns(pl.lit("insert").alias(CHANGE_TYPE))
                rows = self._aligned(rows, share.snapshot.definition.schema)
                yield from spark_batches(self._kept(rows) if share.where is None else rows, schema)
        elif share:
            with guarded(self.store.storage):
                yield from spark_batches(self._changes(share), schema)

    def _changes(self, share: Changes) -> pl.LazyFrame:
        rows = Table(self.store).changes(share.since, share.until)
        rows = self._kept(self._aligned(rows, self._schema_at(share.until)))
        if self.labelled:
            return rows
        kind = pl.col(CHANGE_TYPE)
        if not self.ignore_deletes and rows.filter(kind == "delete").head(1).collect().height:
            raise DataError(
                f"rows were deleted between versions {share.since} and {share.until}, and this "
                "read has no way to say so: set the option changes, or ignore_deletes, to true"
            )
        return rows.filter(kind.is_in(["insert", "update_postimage"]))

    def _kept(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows if self.where is None else rows.filter(self.where)

    def _schema_at(self, version: int) -> Schema:
        with guarded(self.store.storage):
            return self.store.at(version).definition.schema

    def _aligned(self, rows: pl.LazyFrame, stored: Schema) -> pl.LazyFrame:
        """A stream outlives alters, and after a restart may read a version from before one."""
        names = {column.id: column.name for column in stored}

        def values(column: Column) -> pl.Expr:
            if column.id in names:
                return pl.col(names[column.id]).cast(column.dtype).alias(column.name)
            if column.id >= stored.next_id:
                return column.constant(column.initial)
            raise DefinitionError(f"the column {column.name!r} was dropped: restart the stream")

        used = {*self.columns, *(() if self.where is None else self.where.meta.root_names())}
        return rows.select(
            *(values(each) for each in self.schema if each.name in used), CHANGE_TYPE
        )
