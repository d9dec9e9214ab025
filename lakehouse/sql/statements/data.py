"""The statements that sqlglot parses whole: queries, INSERT, UPDATE, DELETE and MERGE."""

from collections.abc import Callable

import polars as pl
from sqlglot import exp

from lakehouse.sql.queries.environment import Environment
from lakehouse.sql.queries.planner import with_common_tables
from lakehouse.sql.statements.insert import insert
from lakehouse.sql.statements.merge import merge
from lakehouse.sql.statements.update import delete, update
from lakehouse.sql.values import types as t
from lakehouse.sql.workspace import Result

QUERY_OPENINGS = ("SELECT", "WITH", "VALUES", "(")
OPENINGS = (*QUERY_OPENINGS, "INSERT", "UPDATE", "DELETE", "MERGE")
_WRITES: dict[type[exp.Expr], Callable[[Environment, exp.Expr], Result]] = {
    exp.Insert: insert,
    exp.Update: update,
    exp.Delete: delete,
    exp.Merge: merge,
}


def run(env: Environment, node: exp.Expr) -> Result:
    if write := _WRITES.get(type(node)):
        return write(with_common_tables(env, node), node)
    return presented(env, env.query(node).named())


def presented(env: Environment, rows: pl.LazyFrame) -> pl.LazyFrame:
    """The rows with their timestamps in the session's time zone."""
    # Resolving the schema also reports a bad plan now, and not when it is collected.
    instants = [i for i, dtype in enumerate(rows.collect_schema().dtypes()) if dtype == t.TIMESTAMP]
    if env.clock.zone == "UTC" or not instants:
        return rows
    return rows.with_columns(pl.nth(instants).dt.convert_time_zone(env.clock.zone))
