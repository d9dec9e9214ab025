"""What the parts of one statement share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import polars as pl
from sqlglot import exp

from lakehouse.sql.expressions import Compiler
from lakehouse.sql.expressions.scope import Relation, UnknownColumnError, referenced
from lakehouse.sql.queries.subqueries import subquery_value
from lakehouse.sql.refusals import excerpt, unsupported
from lakehouse.sql.values.stage import Clock, Value
from lakehouse.sql.workspace import Frame, View, Workspace


@dataclass(frozen=True)
class Environment:
    workspace: Workspace
    clock: Clock
    # The caller's frames, by lower-case name.
    frames: Mapping[str, Frame]
    plan: Callable[["Environment", exp.Expr, Compiler | None], Relation]
    # The WITH clauses in scope, each with the environment in which it was written.
    common_tables: Mapping[str, tuple[View, "Environment"]] = field(default_factory=dict)
    # One scan for each table, so that a statement sees one version of it.
    scans: dict[str, pl.LazyFrame] = field(default_factory=dict)
    sources_read: Iterator[int] = field(default_factory=lambda: count(1))

    def query(self, node: exp.Expr, outer: Compiler | None = None) -> Relation:
        """Plan a query. It may name the columns of `outer`."""
        return self.plan(self, node, outer)

    def is_view(self, path: Sequence[str]) -> bool:
        """Whether the name means something other than a table."""
        views = (self.common_tables, self.frames, self.workspace.views)
        return len(path) == 1 and any(path[0].lower() in names for names in views)

    def compiler(self, relation: Relation) -> Compiler:
        return Compiler(relation, self.clock, self.subquery)

    def subquery(self, outer: Compiler, node: exp.Expr) -> Value:
        def plan(query: exp.Expr) -> Relation:
            try:
                return self.query(query, outer)
            except UnknownColumnError as error:
                if not referenced(outer.columns, error.node):
                    raise
                name = excerpt(error.node)
            raise unsupported(
                f"The outer query's column {name} in a subquery's FROM, ON or set operation, "
                "or outside GROUP BY,"
            )

        return subquery_value(outer, node, plan)

    def constant(self, node: exp.Expr, construct: str, dtype: pl.DataType | None = None) -> Any:
        return Compiler.without_columns(self.clock).constant(node, construct, dtype)
