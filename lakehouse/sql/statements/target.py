"""The table that a statement names, and values on their way into its columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl
from sqlglot import exp

from lakehouse.errors import DefinitionError
from lakehouse.format.partition_spec import Bucket, Range
from lakehouse.sql.expressions import Compiler
from lakehouse.sql.expressions.scope import Relation, find_name, path_of
from lakehouse.sql.queries.environment import Environment
from lakehouse.sql.refusals import allow_only, excerpt, shorten, unsupported
from lakehouse.sql.values.stage import Stage, Value, literal
from lakehouse.sql.values.storing import assign
from lakehouse.sql.workspace import table_name
from lakehouse.table import Table


@dataclass(frozen=True)
class Target:
    """Keeps what it learns of the table, since each question is a request to the storage."""

    env: Environment
    table: Table
    name: str
    alias: str

    @classmethod
    def of(cls, env: Environment, node: exp.Expr, *clauses: str) -> "Target":
        if not (isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier)):
            raise unsupported(f"Writing to {excerpt(node)}")
        allow_only(node, "this", "db", "catalog", "alias", *clauses)
        if node.alias_column_names:
            raise unsupported(f"Naming the columns of a target ({excerpt(node)})")
        return cls.named(env, path_of(node), node.alias)

    @classmethod
    def named(cls, env: Environment, path: Sequence[str], alias: str = "") -> "Target":
        name = table_name(path)
        if env.is_view(path):
            raise DefinitionError(f"{name!r} is a view or frame here, and not a table")
        return cls(env, env.workspace.table(name), name, alias or name)

    @cached_property
    def schema(self) -> pl.Schema:
        return self.table.schema

    @cached_property
    def key(self) -> tuple[str, ...]:
        return self.table.primary_key

    @cached_property
    def levels(self) -> tuple[str | Range | Bucket, ...]:
        return self.table.partition_by

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        return self.table.defaults

    @property
    def partition_columns(self) -> list[str]:
        return [level for level in self.levels if isinstance(level, str)]

    @property
    def ranges(self) -> list[Range]:
        return [level for level in self.levels if isinstance(level, Range)]

    def column(self, name: str) -> str:
        return find_name(self.schema, name, f"The table {self.name!r}")

    def columns(self, names: Sequence[str]) -> list[str]:
        found = [self.column(name) for name in names]
        if len(set(found)) < len(found):
            raise DefinitionError(f"A column of {self.name!r} is named twice: {', '.join(found)}")
        return found

    def check_width(self, names: Sequence[str], width: int) -> None:
        if width != len(names):
            raise DefinitionError(
                f"INSERT gives {width} values for {len(names)} columns of {self.name!r}: "
                + shorten(", ".join(names))
            )

    def as_stored(self) -> Relation:
        return Relation.as_named(self.schema, self.alias)

    def reading(self, rows: pl.LazyFrame) -> Relation:
        """The rows that a write depends on. From now on the table's name means them."""
        self.env.scans[self.name.lower()] = rows
        return Relation.of(rows, self.alias)

    def key_values(self, rows: Relation) -> dict[str, Value]:
        return {name: value for name, value in rows.values().items() if name in self.key}

    def default(self, column: str) -> Value:
        dtype, default = self.schema[column], self._defaults.get(column)
        if default is None:
            return literal(None, dtype)
        return Value(pl.lit(pl.Series([default], dtype=dtype)).first(), dtype).folded()

    def stored(self, stage: Stage, value: Value, column: str) -> Value:
        return assign(stage, value, self.schema[column], column)

    def value(
        self, compiler: Compiler, node: exp.Expr, column: str, may_round: bool = False
    ) -> Value:
        """An expression or DEFAULT, as the column stores it."""
        if is_default(node) and "default" not in (c.name.lower() for c in compiler.columns):
            return self.default(column)
        return assign(compiler, compiler.stored_value(node), self.schema[column], column, may_round)


def is_default(node: exp.Expr) -> bool:
    if isinstance(node, exp.Column):
        return node.name.upper() == "DEFAULT" and not node.table and not node.this.quoted
    return isinstance(node, exp.Var) and node.name == "DEFAULT"
