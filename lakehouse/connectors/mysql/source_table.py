"""A source table's columns and key, and whether the binlog shows all of its changes."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

from lakehouse.connectors.mysql.columns import Column, ColumnType
from lakehouse.connectors.mysql.server import Server
from lakehouse.connectors.mysql.statements import TableName
from lakehouse.connectors.mysql.tokens import Tokens, UnknownSyntaxError, quote, tokenize
from lakehouse.errors import DefinitionError, NotFoundError
from lakehouse.extras import needs_extra

with needs_extra("mysql"):
    import pymysql
    from pymysql.constants import ER

_CASCADES = [
    f"ON {event} {action}"
    for event in ("DELETE", "UPDATE")
    for action in ("CASCADE", "SET NULL", "SET DEFAULT")
]


@dataclass(frozen=True)
class SourceTable:
    columns: tuple[Column, ...]
    key: tuple[str, ...]

    @property
    def schema(self) -> pl.Schema:
        return pl.Schema({column.name: column.type.dtype for column in self.columns})


def list_tables(server: Server) -> list[str]:
    tables = server.query(f"SHOW FULL TABLES FROM {quote(server.address.database)}")
    return [name for name, kind in tables if kind not in ("VIEW", "SEQUENCE")]


def describe(server: Server, name: TableName, ignore_cascades: bool) -> SourceTable:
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
    return SourceTable(tuple(_column(name, *row[:2]) for row in rows), key)


def _column(table: TableName, name: str, text: str) -> Column:
    if text.endswith(("/* mariadb-5.3 */", "/* 5.5 binary format */")):
        raise DefinitionError(
            f"{table}: the column {name!r} is in an old time format. "
            f"Run ALTER TABLE {table.sql} FORCE"
        )
    try:
        return Column(name, ColumnType.of(text))
    except UnknownSyntaxError:
        raise DefinitionError(
            f"{table}: the column {name!r} has the unknown type {text}. "
            "Leave the table out with --tables"
        ) from None
