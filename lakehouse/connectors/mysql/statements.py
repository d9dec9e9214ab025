"""What a statement in the binlog means for one table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from lakehouse.connectors.mysql.alter import Alteration, parse_alteration
from lakehouse.connectors.mysql.columns import Column
from lakehouse.connectors.mysql.tokens import (
    SqlMode,
    Token,
    Tokens,
    UnknownSyntaxError,
    quote,
    tokenize,
)


@dataclass(frozen=True)
class TableName:
    database: str
    table: str
    ignores_case: bool = False  # the server's lower_case_table_names

    def __str__(self) -> str:
        return f"{self.database}.{self.table}"

    @property
    def sql(self) -> str:
        return f"{quote(self.database)}.{quote(self.table)}"

    def matches(self, database: str, table: str) -> bool:
        ours, theirs = (self.database, self.table), (database, table)
        if self.ignores_case:
            return [name.lower() for name in ours] == [name.lower() for name in theirs]
        return ours == theirs


@dataclass(frozen=True)
class Statement:
    sql: str
    database: str  # of the session, for names that give none
    mode: SqlMode

    @cached_property
    def tokens(self) -> tuple[Token, ...]:
        return tuple(tokenize(self.sql, self.mode))


class Effect(Enum):
    NONE = auto()
    EMPTIED = auto()
    REPLACED = auto()  # in a way that only a look at the source can tell
    UNLOGGED_ROWS = auto()  # DML logged as text


def effect_of(
    statement: Statement, name: TableName, columns: Sequence[Column]
) -> Effect | Alteration:
    tokens = Tokens(statement.tokens)

    def is_ours() -> bool:
        first = tokens.name()
        if tokens.take("."):
            return name.matches(first, tokens.name())
        return name.matches(statement.database, first)

    def is_named(*until: str) -> bool:
        while (token := tokens.peek()) and not tokens.at(*until):
            if token.kind not in ("word", "name"):
                tokens.next()
            elif tokens.take("TO", "AS", "TABLE", "FROM", "INTO"):
                continue
            elif is_ours():
                return True
        return False

    def replaced_if(condition: bool) -> Effect:
        return Effect.REPLACED if condition else Effect.NONE

    try:
        if tokens.take("SET STATEMENT"):
            tokens.seek("FOR")
        if tokens.take("TRUNCATE"):
            tokens.take("TABLE")
            return Effect.EMPTIED if is_ours() else Effect.NONE
        if tokens.take("ALTER"):
            tokens.take("ONLINE")
            ignores_errors = tokens.take("IGNORE")
            if not tokens.take("TABLE"):
                return Effect.NONE
            tokens.take("IF EXISTS")
            if not is_ours():
                # RENAME TO ours, EXCHANGE PARTITION WITH TABLE ours, CONVERT TABLE ours.
                return replaced_if(tokens.seek("RENAME", "TABLE") and is_named())
            if ignores_errors:
                return Effect.REPLACED
            if tokens.take("WAIT", "NOWAIT") == "WAIT":
                tokens.next()
            return parse_alteration(tokens, columns, statement.mode)
        if tokens.take("DROP TABLE", "DROP TABLES", "RENAME TABLE", "RENAME TABLES", "REPAIR"):
            return replaced_if(is_named())
        if tokens.take("CREATE OR REPLACE TABLE"):
            return replaced_if(is_ours())
        if tokens.take("DROP", "CREATE OR REPLACE"):
            kind = tokens.take("DATABASE", "SCHEMA", "INDEX")
            tokens.take("IF EXISTS")
            if kind == "INDEX":
                return replaced_if(tokens.name().upper() == "PRIMARY" and is_named())
            return replaced_if(kind is not None and name.matches(tokens.name(), name.table))
        if tokens.take("SELECT"):
            return Effect.REPLACED  # logged only for a stored function that wrote to some table
        if tokens.take("INSERT", "REPLACE", "LOAD"):
            written = is_named("(", "SELECT", "VALUES", "SET")
        else:
            written = bool(tokens.take("UPDATE", "DELETE", "WITH")) and is_named("SET")
    except UnknownSyntaxError:
        return Effect.REPLACED
    return Effect.UNLOGGED_ROWS if written else Effect.NONE
