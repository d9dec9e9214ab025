"""The data source that Spark knows by name."""

from functools import cached_property
from typing import ClassVar

from pyspark.sql import SparkSession
from pyspark.sql.datasource import DataSource
from pyspark.sql.types import StructType

from lakehouse.connectors.spark.options import Options, Registration
from lakehouse.connectors.spark.readers import BatchReader, StreamReader
from lakehouse.connectors.spark.selection import Selection
from lakehouse.connectors.spark.writers import BatchWriter, StreamWriter
from lakehouse.tables import StorageOptions

_READ_OPTIONS = ("columns", "where", "since", "changes", "ignore_deletes", "task_bytes")


def register(
    spark: SparkSession,
    storage_options: StorageOptions = None,
    single_writer: bool = False,
    name: str = "lakehouse",
) -> None:
    """Makes `format(name)` read and write tables. Use one name for each set of credentials."""
    add_source(spark, name, storage_options, single_writer)


def add_source(
    spark: SparkSession,
    source_name: str,
    storage_options: StorageOptions,
    single_writer: bool,
    uri: str | None = None,
) -> None:
    zone = str(spark.conf.get("spark.sql.session.timeZone"))

    # Spark pickles a local class by value, with its attributes.
    class Registered(_Source):
        registration = Registration(zone, storage_options, single_writer, uri)

        @classmethod
        def name(cls) -> str:
            return source_name

    spark.dataSource.register(Registered)


class _Source(DataSource):
    registration: ClassVar[Registration]

    @property
    def _options(self) -> Options:
        return Options(self.registration, dict(self.options))

    @cached_property
    def _selection(self) -> Selection:
        """Spark keeps the instance that gave it the schema, so the rows are of that version."""
        return Selection.of(self._options)

    def schema(self) -> StructType:
        return self._selection.spark_schema()

    def reader(self, schema: StructType) -> BatchReader:
        self._options.allow((*_READ_OPTIONS, "as_of"), "a read")
        return BatchReader(self._selection, schema)

    def streamReader(self, schema: StructType) -> StreamReader:
        self._options.allow((*_READ_OPTIONS, "max_versions"), "a stream's read")
        return StreamReader(self._selection, schema, self._options.number("max_versions"))

    def writer(self, schema: StructType, overwrite: bool) -> BatchWriter:
        return BatchWriter(self._options, overwrite)

    def streamWriter(self, schema: StructType, overwrite: bool) -> StreamWriter:
        return StreamWriter(self._options, overwrite)
