"""Upserts files into a table, which is created if it is missing."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import polars as pl

import lakehouse as lh
from lakehouse.connectors.files.columns import Target
from lakehouse.connectors.files.options import ReadOptions
from lakehouse.connectors.files.reader import fold
from lakehouse.connectors.files.source import open_source
from lakehouse.connectors.files.staging import IrregularError, Staged, stage
from lakehouse.format.definition import Definition, define
from lakehouse.tables import storage_at
from lakehouse.write.first_load import create_with_rows
from lakehouse.write.inputs import Frames
from lakehouse.write.lifecycle import create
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
    """Bad input leaves no table and no rows. With `op_column`, rows are changes."""
    table = _existing(destination, options)
    if table is None:
        target = Target(destination.key, op_column=op_column)
    else:
        target = Target(table.primary_key, table.schema, op_column)
    with TemporaryDirectory(prefix="lakehouse-ingest-") as scratch:
        sources = [open_source(file, options, Path(scratch)) for file in files]
        write = partial(_create, destination) if table is None else partial(_write, table)
        with suppress(IrregularError):
            return write(stage(sources, target, options, stream=True), options)
        return write(stage(sources, target, options, stream=False), options)


def _create(destination: Destination, staged: Staged, options: ReadOptions) -> IngestResult:
    op_column = staged.columns.target.op_column
    operation = Operation("apply_changes" if op_column else "upsert", op_column=op_column)
    try:
        definer = _definer(destination, staged, options)
        with storage_at(
            destination.uri, destination.storage_options, destination.single_writer
        ) as storage:
            definition = definer()
            try:
                result = create_with_rows(storage, definition, operation, staged.data)
            except lh.AlreadyExistsError:  # Another writer made it meanwhile.
                return _write(lh.Table(create(storage, definition, exist_ok=True)), staged, options)
    except (lh.DefinitionError, lh.AlreadyExistsError):
        if isinstance(staged.data, Frames):
            raise IrregularError from None  # Later rows may bring other columns or types.
        raise
    schema = pl.Schema(definition.schema.types)
    notes = [
        f"the precombine column {name!r} is text, so 10 orders before 9"
        for name in definition.precombine
        if name in staged.columns.evidence and schema[name] == pl.String
    ]
    return IngestResult(result.version, result.rows, schema, (*staged.notes, *notes))


def _write(table: lh.Table, staged: Staged, options: ReadOptions) -> IngestResult:
    mode: Literal["merge"] | None = "merge" if options.unknown_columns == "add" else None
    if (op_column := staged.columns.target.op_column) is None:
        result = table.upsert(staged.data, schema_mode=mode)
    else:
        result = table.apply_changes(staged.data, op_column, schema_mode=mode)
    return IngestResult(result.version, result.rows, None, staged.notes)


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


def _definer(destination: Destination, staged: Staged, options: ReadOptions) -> partial[Definition]:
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
    return partial(
        define,
        schema,
        found(destination.key),
        found(destination.precombine) or None,
        destination.table_type or "mor",
        found(destination.partition_by),
        {},
        None,
        {},
    )
