"""Upserts files into a table, which is created if it is missing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import polars as pl

import lakehouse as lh
from lakehouse.boundary import guarded
from lakehouse.connectors.files.columns import Target
from lakehouse.connectors.files.options import ReadOptions
from lakehouse.connectors.files.reader import fold
from lakehouse.connectors.files.source import open_source
from lakehouse.connectors.files.staging import Staged, stage
from lakehouse.format.definition import define
from lakehouse.write.chunked import rehearse
from lakehouse.write.inputs import Input
from lakehouse.write.staging import Operation


@dataclass(frozen=True)
class Destination:
    """The table. What is given here defines a new table, and must agree with an existing one."""

    uri: str
    key: tuple[str, ...] = ()
    precombine: tuple[str, ...] = ()
    partition_by: tuple[str, ...] = ()
    table_type: Literal["mor", "cow"] | None = None
    storage_options: Mapping[str, Any] | None = field(default=None, repr=False)
    single_writer: bool = False


@dataclass(frozen=True)
class IngestResult:
    version: int
    rows: int
    # The schema of the table, if it was created.
    created: pl.Schema | None
    notes: tuple[str, ...]


def ingest_files(
    files: Sequence[str],
    destination: Destination,
    options: ReadOptions,
    op_column: str | None = None,
) -> IngestResult:
    """Bad input creates and writes nothing. With `op_column`, rows are changes."""
    table = _existing(destination, options)
    if table is None:
        target = Target(destination.key, op_column=op_column)
    else:
        target = Target(table.primary_key, table.schema, op_column)
    with TemporaryDirectory(prefix="lakehouse-ingest-") as scratch:
        sources = [open_source(file, options, Path(scratch)) for file in files]
        staged = stage(sources, target, options)
        notes = list(staged.notes)
        created = None
        if table is None:
            table = _create(destination, staged, options)
            created = table.schema
            notes += [
                f"the precombine column {name!r} is text, so 10 orders before 9"
                for name in table.precombine
                if created[name] == pl.String and name in staged.columns.evidence
            ]
        result = _write(table, list(staged.frames), op_column, options.unknown_columns == "add")
    return IngestResult(result.version, result.rows, created, tuple(notes))


def _write(
    table: lh.Table, frames: list[pl.LazyFrame], op_column: str | None, add_columns: bool
) -> lh.WriteResult:
    mode: Literal["merge"] | None = "merge" if add_columns else None
    data = frames[0] if len(frames) == 1 else frames
    if op_column is None:
        return table.upsert(data, schema_mode=mode)
    return table.apply_changes(data, op_column, schema_mode=mode)


def _existing(destination: Destination, options: ReadOptions) -> lh.Table | None:
    try:
        table = lh.open_table(
            destination.uri,
            storage_options=destination.storage_options,
            single_writer=destination.single_writer,
        )
    except lh.NotFoundError as error:
        if destination.key:
            return None
        raise lh.NotFoundError(f"{error}. To create it, name its key with --key") from None
    for option, given, actual in (
        ("--key", destination.key, table.primary_key),
        ("--precombine", destination.precombine, table.precombine),
        ("--partition-by", destination.partition_by, tuple(map(str, table.partition_by))),
        ("--table-type", tuple(filter(None, [destination.table_type])), (table.table_type,)),
    ):
        if given and list(map(fold, given)) != list(map(fold, actual)):
            raise lh.DefinitionError(
                f"{table.uri}: {option} is {', '.join(given)}, "
                f"but the table has {', '.join(actual) or 'none'}"
            )
    types = {fold(name): dtype for name, dtype in table.schema.items()}
    for name, dtype in options.types.items():
        if types.get(fold(name), dtype) != dtype:
            raise lh.DefinitionError(
                f"{table.uri}: --type gives {name!r} as {dtype}, but it is {types[fold(name)]}"
            )
    return table


def _create(destination: Destination, staged: Staged, options: ReadOptions) -> lh.Table:
    columns, op_column = staged.columns, staged.columns.target.op_column
    schema = {name: dtype for name, dtype in columns.schema().items() if name != op_column}
    if not schema:
        raise lh.DataError("the files hold no rows to take the new table's columns from")

    def found(names: Sequence[str]) -> list[str]:
        for name in names:
            if columns.find(name) is None:
                raise lh.DefinitionError(
                    f"the files have no column {name!r}; they have {', '.join(schema)}"
                )
        return [columns.find(name) or name for name in names]

    found(list(options.types))
    key, precombine = found(destination.key), found(destination.precombine) or None
    table_type, partition_by = destination.table_type or "mor", found(destination.partition_by)
    # Dropping the table after a refusal instead could take another writer's rows with it.
    with guarded(destination.uri):
        rehearse(
            define(schema, key, precombine, table_type, partition_by, {}, None, {}),
            Operation("upsert" if op_column is None else "apply_changes", op_column=op_column),
            Input(list(staged.frames)),
        )
    return lh.create_table(
        destination.uri,
        schema,
        primary_key=key,
        precombine=precombine,
        table_type=table_type,
        partition_by=partition_by,
        storage_options=destination.storage_options,
        single_writer=destination.single_writer,
        exist_ok=True,
    )
