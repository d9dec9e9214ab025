"""A source table's rows as of one binlog position."""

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
from lakehouse.connectors.mysql.source_table import SourceTable, describe
from lakehouse.connectors.mysql.statements import TableName
from lakehouse.connectors.mysql.tokens import quote
from lakehouse.extras import needs_extra

with needs_extra("mysql"):
    import pymysql

_CHUNK_ROWS = 50_000
_CHUNK_BYTES = 32 << 20
_DEFINITION_CHANGED = 1412
_RETRY_SECONDS = 0.05


class StoppedError(Exception):
    """The sync was asked to stop in the middle of a copy."""


@dataclass(frozen=True)
class Snapshot:
    source: SourceTable
    position: Position
    rows: pa.RecordBatchReader


@contextmanager
def take_snapshot(
    address: Address, name: TableName, since: Position, ignore_cascades: bool, stop: threading.Event
) -> Iterator[Snapshot]:
    """Copy the rows to a temporary file, so the source does not wait for the table's storage.

    They are as of `since` or later: a transaction is in the binlog before sessions can see it.
    """
    with tempfile.TemporaryFile() as spool:
        with Server(address) as server:
            while not (begun := _begin(server, name, ignore_cascades)) or begun[1] < since:
                server.query("ROLLBACK")
                if stop.wait(_RETRY_SECONDS):
                    raise StoppedError
            source, position = begun
            _copy(server, name, source, spool, stop)
        spool.seek(0)
        yield Snapshot(source, position, pa.ipc.open_stream(spool))


def _begin(
    server: Server, name: TableName, ignore_cascades: bool
) -> tuple[SourceTable, Position] | None:
    """Open a transaction that sees the table as of the position. None if DDL got in between."""
    source = describe(server, name, ignore_cascades)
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
    return (source, position) if describe(server, name, ignore_cascades) == source else None


def _copy(
    server: Server, name: TableName, source: SourceTable, spool: IO[bytes], stop: threading.Event
) -> None:
    columns = source.columns
    schema = pl.DataFrame(schema=source.schema).to_arrow().schema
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
