"""The table that a statement writes, and values on their way into its columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl
from sqlglot import exp

from lakehouse.errors import DefinitionError
from lakehouse.sql.expressions import Compiler
from lakehouse.sql.expressions.scope import Column, Relation, find_name, resolve
from lakehouse.sql.functions.collections import field, struct
from lakehouse.sql.queries.environment import Environment
from lakehouse.sql.refusals import allow_only, excerpt, unsupported
from lakehouse.sql.syntax import Reader
from lakehouse.sql.values import types as t
from lakehouse.sql.values.casts import assign
from lakehouse.sql.values.stage import Stage, Value
from lakehouse.sql.workspace import table_name
from lakehouse.table import Table

# Partition columns, each with its value unless that comes with the rows.
PartitionSpec = Sequence[tuple[str, exp.Expr | None]]


@dataclass(frozen=True)
class Target:
    env: Environment
    table: Table
    name: str
    alias: str = ""

    @classmethod
    def of(cls, env: Environment, node: exp.Expr, *clauses: str) -> "Target":
        if not (isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier)):
            raise unsupported(f"Writing to {excerpt(node)}")
        allow_only(node, "this", "db", "catalog", "alias", *clauses)
        if node.alias_column_names:
            raise unsupported(f"Naming the columns of a target ({excerpt(node)})")
        return cls.named(env, [part.name for part in node.parts], node.alias)

    @classmethod
    def named(cls, env: Environment, path: Sequence[str], alias: str = "") -> "Target":
        name = table_name(path)
        if len(path) == 1 and env.is_view(name):
            raise DefinitionError(f"{name!r} is a view or frame here, and not a table")
        return cls(env, env.workspace.table(name), name, alias or name)

    @cached_property
    def schema(self) -> pl.Schema:
        return self.table.schema

    @cached_property
    def partition_columns(self) -> list[str]:
        return [level for level in self.table.partition_by if isinstance(level, str)]

    def column(self, name: str) -> str:
        return find_name(self.schema, name, f"The table {self.name!r}")

    def columns(self, names: Sequence[str]) -> list[str]:
        found = [self.column(name) for name in names]
        if len(set(found)) < len(found):
            raise DefinitionError(f"A column of {self.name!r} is named twice: {', '.join(found)}")
        return found

    def relation(self, rows: pl.LazyFrame) -> Relation:
        return Relation.of(rows, self.alias)

    def reading(self, rows: pl.LazyFrame) -> Environment:
        """The environment in which the table's name means the rows that a write depends on."""
        self.env.scans[self.name.lower()] = rows
        return self.env

    def as_stored(self) -> Relation:
        return Relation.as_named(self.schema, self.alias)

    def default(self, column: str) -> Value:
        dtype = self.schema[column]
        return Value(
            pl.lit(pl.Series([self.table.defaults.get(column)], dtype=dtype)).first(), dtype
        ).folded()

    def stored(self, stage: Stage, value: Value, column: str) -> Value:
        return assign(stage, value, self.schema[column], column)

    def value(self, compiler: Compiler, node: exp.Expr, column: str) -> Value:
        """An expression or DEFAULT, as the column stores it."""
        if is_default(node) and "default" not in (c.name.lower() for c in compiler.columns):
            return self.default(column)
        return self.stored(compiler, compiler.stored_value(node), column)

    def assignments(
        self, compiler: Compiler, own: Sequence[Column], nodes: Sequence[exp.Expr]
    ) -> dict[str, Value]:
        """The new value of each column in a SET list. `own` are the table's columns."""
        values: dict[str, Value] = {}
        paths: list[list[str]] = []
        for node in nodes:
            is_assignment = isinstance(node, exp.EQ) and isinstance(node.this, exp.Column)
            if not is_assignment or not (match := resolve(own, node.this)):
                raise DefinitionError(f"SET {excerpt(node)} must set a column of {self.name!r}")
            column, fields = match
            path = [name.lower() for name in (column.name, *fields)]
            if any(path[: len(other)] == other[: len(path)] for other in paths):
                raise DefinitionError(f"SET gives {column.name!r} two values")
            paths.append(path)
            if fields:
                new = compiler.value(node.expression)
                values[column.name] = _with_field(
                    compiler, values.get(column.name, column.value), fields, new
                )
            else:
                values[column.name] = self.value(compiler, node.expression, column.name)
        return values

    def partition_values(self, spec: PartitionSpec) -> dict[str, Value]:
        """The values that a PARTITION clause gives. It may also name columns without one."""
        values = {}
        for column, (_, node) in zip(self.columns([name for name, _ in spec]), spec, strict=True):
            if column not in self.partition_columns:
                raise DefinitionError(f"{column!r} is not a partition column of {self.name!r}")
            if node is not None:
                compiler = Compiler.without_columns(self.env.clock)
                value = self.value(compiler, node, column)
                compiler.settle(value, f"The partition value of {column!r}")
                values[column] = value
        return values

    def partition_filter(self, spec: PartitionSpec) -> pl.Expr:
        values = self.partition_values(spec)
        if not values or len(values) < len(spec):
            raise DefinitionError("PARTITION needs a value for each column that it names")
        return matching(values)


def matching(values: dict[str, Value]) -> pl.Expr:
    """Whether a stored row has these constants, null among them."""
    return pl.all_horizontal(
        pl.col(name).is_null() if value.constant(name) is None else pl.col(name) == value.expr
        for name, value in values.items()
    )


def read_partition(reader: Reader) -> PartitionSpec:
    """`(column = value, ...)`, after the word PARTITION."""
    return reader.bracketed(
        lambda: (reader.name(), reader.operand() if reader.accept("=") else None)
    )


def is_default(node: exp.Expr) -> bool:
    if isinstance(node, exp.Column):
        return node.name.upper() == "DEFAULT" and not node.table and not node.this.quoted
    return isinstance(node, exp.Var) and node.name == "DEFAULT"


def stored_constant(env: Environment, node: exp.Expr, dtype: pl.DataType, column: str) -> Any:
    """The Python value of a constant such as a default or a bound, in a column's type."""
    if node.find(exp.CurrentDate, exp.CurrentTimestamp) or any(
        call.name.lower()
        in ("now", "curdate", "unix_timestamp", "current_date", "current_timestamp")
        for call in node.find_all(exp.Anonymous)
    ):
        raise unsupported(
            f"For column {column!r}, a value that changes with time ({excerpt(node)})"
        )
    compiler = Compiler.without_columns(env.clock)
    value = assign(compiler, compiler.value(node), dtype, column)
    return compiler.settle(value, f"The value for column {column!r}")


def _with_field(stage: Stage, whole: Value, path: Sequence[str], new: Value) -> Value:
    old = field(whole, path[0])
    if not isinstance(whole.dtype, pl.Struct):
        raise unsupported(f"Setting a part of {t.type_name(whole.dtype)}")
    part = (
        _with_field(stage, old, path[1:], new)
        if path[1:]
        else assign(stage, new, old.dtype, path[0])
    )
    names = t.fields_of(whole.dtype)
    return struct([(n, part if n.lower() == path[0].lower() else field(whole, n)) for n in names])
