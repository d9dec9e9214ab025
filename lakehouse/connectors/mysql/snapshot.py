"""A source table's definition, and its rows as of one binlog position."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

import polars as pl
import pyarrow as pa

from lakehouse.connectors.mysql.columns import INTEGERS, Column, ColumnType
from lakehouse.connectors.mysql.server import Address, Position, Server
from lakehouse.connectors.mysql.statements import TableName
from lakehouse.connectors.mysql.tokens import Tokens, UnknownSyntaxError, quote, tokenize
from lakehouse.errors import DefinitionError, NotFoundError
from lakehouse.extras import needs_extra

with needs_extra("mysql"):
    import pymysql
    from pymysql.constants import ER

_CHUNK_ROWS = 50_000
_CHUNK_BYTES = 32 << 20
_DEFINITION_CHANGED = 1412
_CASCADES = [
    f"ON {event} {action}"
    for event in ("DELETE", "UPDATE")
    for action in ("CASCADE", "SET NULL", "SET DEFAULT")
]


class StoppedError(Exception):
    """The sync was asked to stop in the middle of a copy."""


@dataclass(frozen=True)
class Definition:
    columns: tuple[Column, ...]
    key: tuple[str, ...]

    @property
    def schema(self) -> pl.Schema:
        return pl.Schema({column.name: column.type.dtype for column in self.columns})


@dataclass(frozen=True)
class Snapshot:
    definition: Definition
    position: Position
    rows: pa.RecordBatchReader


def list_tables(server: Server) -> list[str]:
    tables = server.query(f"SHOW FULL TABLES FROM {quote(server.address.database)}")
    return [name for name, kind in tables if kind not in ("VIEW", "SEQUENCE")]


def describe(server: Server, name: TableName, ignore_cascades: bool) -> Definition:
    """Read a table's columns and key. Refuse a table whose changes the binlog does not show."""
    try:
        create = server.show(f"CREATE TABLE {name.sql}")[0][1]
    except pymysql.Error as error:
        if error.args[0] not in (ER.NO_SUCH_TABLE, ER.BAD_DB_ERROR):
            raise
        raise NotFoundError(
            f"the source has no table {name}. If it was dropped or renamed, take it out of --tables"
        ) from None
    keys = server.show(f"KEYS FROM {name.sql}")
    key = tuple(row[4] for row in keys if row[2] == "PRIMARY")
    if not key:
        raise DefinitionError(f"{name} has no primary key. Add one, or leave it out with --tables")
    if Tokens(tokenize(create)).seek("WITH SYSTEM VERSIONING"):
        raise DefinitionError(f"{name} is system-versioned. Leave it out with --tables")
    cascades_logged = server.variables.get("innodb_native_foreign_keys") == "OFF"  # MySQL 9.6
    if not (ignore_cascades or cascades_logged) and Tokens(tokenize(create)).seek(*_CASCADES):
        raise DefinitionError(
            f"{name} has a cascading foreign key, and the server does not log the rows that a "
            "cascade changes. Make it RESTRICT, or pass --ignore-cascades if it never fires"
        )
    rows = server.show(f"COLUMNS FROM {name.sql}")
    return Definition(tuple(_column(name, *row[:2]) for row in rows), key)


def _column(table: TableName, name: str, text: str) -> Column:
    if text.endswith(("/* mariadb-5.3 */", "/* 5.5 binary format */")):
        raise DefinitionError(
            f"{table}: the column {name!r} is in an old time format. "
            f"Run ALTER TABLE {table.sql} FORCE"
        )
    try:
        return Column(name, ColumnType.parse(Tokens(tokenize(text))))
    except UnknownSyntaxError:
        raise DefinitionError(
            f"{table}: the column {name!r} has the unknown type {text}. "
            "Leave the table out with --tables"
        ) from None


@contextmanager
def take_snapshot(
    address: Address, name: TableName, ignore_cascades: bool, stop: threading.Event
) -> Iterator[Snapshot]:
    """Copy the rows to a temporary file, so the source does not wait for the table's storage."""
    with tempfile.TemporaryFile() as spool:
        with Server(address) as server:
            while not (begun := _begin(server, name, ignore_cascades)):
                server.query("ROLLBACK")
            definition, position = begun
            _copy(server, name, definition, spool, stop)
        spool.seek(0)
        yield Snapshot(definition, position, pa.ipc.open_stream(spool))


def _begin(
    server: Server, name: TableName, ignore_cascades: bool
) -> tuple[Definition, Position] | None:
    """Open a transaction that sees the table as of the position. None if DDL got in between."""
    definition = describe(server, name, ignore_cascades)
    server.query("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    start = "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"
    if server.is_mariadb:
        server.query("SET max_statement_time = 0")
        server.query(start)
        status = dict(server.query("SHOW STATUS LIKE 'binlog_snapshot_%'"))
        file, offset = status["Binlog_snapshot_file"], status["Binlog_snapshot_position"]
        position = Position.of(file, int(offset))
    else:
        server.query("SET max_execution_time = 0")
        # MySQL does not tell a snapshot's position, so the table's writers wait for a moment.
        with Server(server.address) as locker:
            locker.query(f"LOCK TABLES {name.sql} READ")
            server.query(start)
            position = server.log_end()
    try:
        # From this first read until the transaction ends, DDL on the table waits.
        server.query(f"SELECT 1 FROM {name.sql} LIMIT 1")
    except pymysql.Error as error:
        if error.args[0] != _DEFINITION_CHANGED:
            raise
        return None
    return (definition, position) if describe(server, name, ignore_cascades) == definition else None


def _copy(
    server: Server, name: TableName, definition: Definition, spool: IO[bytes], stop: threading.Event
) -> None:
    columns = definition.columns
    schema = pl.DataFrame(schema=definition.schema).to_arrow().schema
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    select = f"SELECT {', '.join(map(_selection, columns))} FROM {name.sql}"
    with (
        pa.ipc.new_stream(spool, schema, options=options) as writer,
        server.stream(select) as fetch,
    ):
        count = 16
        while rows := fetch(count):
            if stop.is_set():
                raise StoppedError
            by_column = zip(columns, zip(*rows, strict=True), strict=True)
            frame = pl.DataFrame({c.name: _read(c.type, values) for c, values in by_column})
            writer.write_table(frame.to_arrow())
            fitting = _CHUNK_BYTES * len(rows) // (int(frame.estimated_size()) + 1)
            count = max(1, min(fitting, count * 4, _CHUNK_ROWS))


def _selection(column: Column) -> str:
    name, kind = quote(column.name), column.type.name
    if kind in ("float", "double"):
        return f"{name} * 1e0"  # a FLOAT prints only six digits
    if kind in (*INTEGERS, "decimal", "bit", "year"):
        return f"{name} + 0"  # without ZEROFILL, and BIT as a number
    if kind == "vector":
        return f"CAST({name} AS BINARY)"  # PyMySQL takes the type for text
    return f"CONVERT({name} USING utf8mb4)" if kind in ("enum", "set") else name


def _read(kind: ColumnType, values: tuple[str | bytes | None, ...]) -> pl.Series:
    if kind.dtype == pl.Binary:
        return pl.Series(values, dtype=pl.Binary)
    return kind.from_text(pl.Series(values, dtype=pl.String))
