"""Upserts files into a table, which is created if it is missing."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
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
from lakehouse.tables import drop_if_unwritten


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
        if table is None:
            # Not streamed: the last row may yet change a type, and others would see the table.
            return _load(destination, stage(sources, target, options, stream=False), options)
        with suppress(IrregularError):
            return _write(table, stage(sources, target, options, stream=True), options)
        return _write(table, stage(sources, target, options, stream=False), options)


def _load(destination: Destination, staged: Staged, options: ReadOptions) -> IngestResult:
    """Create the table, and take that back if it refuses the rows."""
    create = _creator(destination, staged, options)
    try:
        table = create()
    except lh.AlreadyExistsError:
        # Another writer made it meanwhile, so it is not ours to drop.
        return _write(create(exist_ok=True), staged, options)
    try:
        result = _write(table, staged, options)
    except BaseException:
        with suppress(lh.LakehouseError):
            drop_if_unwritten(table)
        raise
    notes = [
        f"the precombine column {name!r} is text, so 10 orders before 9"
        for name in table.precombine
        if name in staged.columns.evidence and table.schema[name] == pl.String
    ]
    return replace(result, created=table.schema, notes=(*result.notes, *notes))


def _write(table: lh.Table, staged: Staged, options: ReadOptions) -> IngestResult:
    mode: Literal["merge"] | None = "merge" if options.unknown_columns == "add" else None
    # The chunks of one frame, unlike those of a list, need not look at each other.
    data = staged.frames[0] if len(staged.frames) == 1 else list(staged.frames)
    if (op_column := staged.columns.target.op_column) is None:
        result = table.upsert(data, schema_mode=mode)
    else:
        result = table.apply_changes(data, op_column, schema_mode=mode)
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


def _creator(destination: Destination, staged: Staged, options: ReadOptions) -> partial[lh.Table]:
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
        lh.create_table,
        destination.uri,
        schema,
        primary_key=found(destination.key),
        precombine=found(destination.precombine) or None,
        table_type=destination.table_type or "mor",
        partition_by=found(destination.partition_by),
        storage_options=destination.storage_options,
        single_writer=destination.single_writer,
    )
