"""An import: one new table, and one commit that holds every row of the source or none."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import polars as pl
import pyarrow as pa

from lakehouse.boundary import guarded
from lakehouse.connectors.importing.delta_source import open_delta
from lakehouse.connectors.importing.duplicates import describe_duplicates
from lakehouse.connectors.importing.hudi_source import open_hudi
from lakehouse.connectors.importing.parquet_source import open_parquet
from lakehouse.connectors.importing.source import Source, reading
from lakehouse.errors import AlreadyExistsError, DataError, DefinitionError, LakehouseError
from lakehouse.format.partition_spec import PartitionBy, column_names
from lakehouse.services.replication import contains
from lakehouse.table import Table
from lakehouse.tables import Location, StorageOptions, create_table, drop_if_unwritten, table_exists
from timeline import Storage, connect
from timeline.paths import FOLDER

Names = str | Sequence[str] | None


@dataclass(frozen=True)
class ImportResult:
    """`rows` are in the table. `dropped` more were read, and lost to `deduplicate`."""

    table: Table
    format: str
    version: int
    rows: int
    dropped: int
    notes: tuple[str, ...]


def import_table(
    source: Location,
    uri: Location,
    *,
    key: Names = None,
    precombine: Names = None,
    partition_by: PartitionBy = None,
    table_type: str | None = None,
    deduplicate: bool = False,
    source_options: StorageOptions = None,
    storage_options: StorageOptions = None,
    single_writer: bool = False,
) -> ImportResult:
    """What is left as None is taken from the source; `()` stands for no such columns.

    A key that the source holds twice refuses the import, unless `deduplicate` is set.
    """
    with guarded(os.fspath(uri)):
        storage = connect(source, source_options)
        if contains(storage, connect(uri, storage_options)):
            raise DefinitionError(f"the new table must lie outside its source, {storage}")
        named = (*column_names(key, "key"), *column_names(precombine, "precombine"))
        with reading(storage):
            format, opened = _open(storage, named)
        if not (key or opened.key):
            hint = ", such as _hoodie_record_key" if format == "hudi" else ""
            raise DefinitionError(f"{storage} names no key: give one with --key{hint}")

        existed = table_exists(uri, storage_options)
        table = create_table(
            uri,
            opened.schema,
            key or opened.key,
            precombine=opened.precombine if precombine is None else precombine,
            table_type=table_type or opened.table_type,
            partition_by=opened.partition_by if partition_by is None else partition_by,
            storage_options=storage_options,
            single_writer=single_writer,
            exist_ok=True,  # An import that was killed leaves the table empty.
        )
        if table.version:
            raise AlreadyExistsError("there is a table here already, and it has been written to")
        try:
            version, read = _load(table, _guarded(opened, storage), deduplicate)
        except BaseException:
            with suppress(LakehouseError):
                if not existed:
                    drop_if_unwritten(table)
            raise
        rows = table.scan(version).select(pl.len()).collect().item() if deduplicate else read
        return ImportResult(table, format, version, rows, read - rows, tuple(opened.notes))


def _open(storage: Storage, named: Sequence[str]) -> tuple[str, Source]:
    inside = storage.children()
    if ".hoodie" in inside:
        return "hudi", open_hudi(storage, named)
    if "_delta_log" in inside:
        return "delta", open_delta(storage)
    if FOLDER in inside:
        raise DefinitionError(f"{storage} is one of our tables: copy it with `lakehouse replicate`")
    return "parquet", open_parquet(storage)


def _guarded(source: Source, storage: Storage) -> Source:
    def frames(names: list[str]) -> Iterator[pl.DataFrame]:
        with reading(storage):
            yield from source.frames(names)

    return replace(source, frames=frames)


def _load(table: Table, source: Source, deduplicate: bool) -> tuple[int, int]:
    """The version written, and the number of rows read."""
    read = 0

    def arrow(frame: pl.DataFrame) -> pa.Table:
        return frame.to_arrow(compat_level=pl.CompatLevel.newest())

    def stream() -> Iterator[pa.RecordBatch]:
        nonlocal read
        for frame in source.frames(source.schema.names()):
            read += frame.height
            yield from arrow(frame).to_batches()

    rows = pa.RecordBatchReader.from_batches(arrow(source.schema.to_frame()).schema, stream())
    try:
        return table.insert(rows, "ignore" if deduplicate else "error").version, read
    except DataError:
        # Counting them costs a second pass, so it waits until the load has failed.
        if deduplicate or not (
            found := describe_duplicates(source, table.primary_key, table.precombine)
        ):
            raise
        raise DataError(found) from None
