"""Creating, opening and dropping tables by location."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import polars as pl

from lakehouse.boundary import guarded
from lakehouse.format.definition import Property, define
from lakehouse.format.partition_spec import PartitionBy
from lakehouse.format.store import AsOf, Store
from lakehouse.table import Table
from lakehouse.write import lifecycle
from timeline import Storage, connect

Location = str | os.PathLike[str]
StorageOptions = Mapping[str, Any] | None


@contextmanager
def storage_at(
    uri: Location, options: StorageOptions, single_writer: bool = False
) -> Iterator[Storage]:
    with guarded(os.fspath(uri)):
        storage = connect(uri, options, single_writer)
    with guarded(storage):
        yield storage


def create_table(
    uri: Location,
    schema: Any,
    primary_key: str | Sequence[str],
    *,
    precombine: str | Sequence[str] | None = None,
    table_type: str = "mor",
    partition_by: PartitionBy = None,
    defaults: Mapping[str, Any] | None = None,
    not_null: str | Sequence[str] | None = None,
    auto_compact: bool = True,
    properties: Mapping[str, Property] | None = None,
    storage_options: StorageOptions = None,
    single_writer: bool = False,
    exist_ok: bool = False,
) -> Table:
    """`schema` is a pl.Schema, a dict of Polars types or a pa.Schema.

    With `exist_ok`, opens a table of the same definition, and refuses any other.
    """
    with storage_at(uri, storage_options, single_writer) as storage:
        settings = {"auto_compact": auto_compact, **(properties or {})}
        definition = define(
            schema,
            primary_key,
            precombine,
            table_type,
            partition_by,
            defaults or {},
            not_null,
            settings,
        )
        return Table(lifecycle.create(storage, definition, exist_ok))


def open_table(
    uri: Location, storage_options: StorageOptions = None, single_writer: bool = False
) -> Table:
    """`single_writer` allows writes on storage that cannot create a file atomically."""
    with storage_at(uri, storage_options, single_writer) as storage:
        return Table(Store.open(storage))


def table_exists(uri: Location, storage_options: StorageOptions = None) -> bool:
    with storage_at(uri, storage_options) as storage:
        return lifecycle.exists(storage)


def drop_table(
    uri: Location, storage_options: StorageOptions = None, single_writer: bool = False
) -> None:
    """Deletes the files that the table wrote, and no others."""
    with storage_at(uri, storage_options, single_writer) as storage:
        lifecycle.drop(storage)


def drop_if_unwritten(table: Table) -> bool:
    """For a load that created its table and then failed. Another writer's rows stay."""
    with guarded(table._store.storage):
        return lifecycle.drop_if_unwritten(table._store)


def scan(
    uri: Location,
    as_of: AsOf | None = None,
    read_optimized: bool = False,
    storage_options: StorageOptions = None,
) -> pl.LazyFrame:
    """Short for `open_table(uri).scan()`."""
    return open_table(uri, storage_options).scan(as_of, read_optimized)
