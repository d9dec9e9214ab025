"""Column definitions, as CREATE TABLE and ALTER TABLE write them."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from lakehouse.sql.queries.environment import Environment
from lakehouse.sql.refusals import unsupported
from lakehouse.sql.statements.constants import stored_constant
from lakehouse.sql.syntax import Reader
from lakehouse.sql.values import types as t
from lakehouse.sql.workspace import notice

TABLE_COMMENT = "comment"
_KUDU_TUNING = ("ENCODING", "COMPRESSION", "BLOCK_SIZE")
_ATTRIBUTES = ("NOT NULL", "NULL", "PRIMARY KEY", "DEFAULT", "COMMENT", *_KUDU_TUNING)


@dataclass
class ColumnDefinition:
    name: str
    dtype: pl.DataType
    not_null: bool = False
    is_key: bool = False
    default: Any = None
    comment: str | None = None


def comment_property(column: str) -> str:
    """The table property that holds a column's comment."""
    return f"{TABLE_COMMENT}.{column}"


def read_column(env: Environment, reader: Reader, name: str) -> ColumnDefinition:
    """The type and attributes that follow a column's name."""
    column = ColumnDefinition(name, t.parse_type(reader.data_type()))
    while attribute := reader.accept(*_ATTRIBUTES):
        match attribute:
            case "NOT NULL" | "NULL":
                column.not_null = attribute == "NOT NULL"
            case "PRIMARY KEY":
                column.is_key = True
            case "DEFAULT":
                column.default = stored_constant(env, reader.operand(), column.dtype, name)
            case "COMMENT":
                column.comment = reader.string()
            case _:
                reader.word()
                notice(f"{attribute} of column {name!r} has no effect here and was ignored")
    if not (reader.at_end or reader.sees(",", ")")):
        raise unsupported(f"In the definition of column {name!r}, {reader.opening()}")
    return column
