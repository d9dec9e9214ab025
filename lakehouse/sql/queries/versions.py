"""Points in a table's history as SQL names them, and the reads that take one."""

import re
from datetime import datetime, timedelta

import polars as pl
from sqlglot import exp

from lakehouse.errors import DefinitionError
from lakehouse.sql.expressions.scope import path_of
from lakehouse.sql.functions.registry import check_count
from lakehouse.sql.queries.environment import Environment
from lakehouse.sql.refusals import excerpt, unsupported
from lakehouse.sql.values import types as t
from lakehouse.sql.workspace import table_name
from lakehouse.table import Table

# Hudi writes an instant as yyyyMMddHHmmssSSS, and takes one without the seconds or their fraction.
_INSTANT = re.compile(r"(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(?:(\d\d)(\d{3})?)?")
_CHANGE_TYPE = "_change_type"


def moment(env: Environment, node: exp.Expr) -> datetime:
    """A timestamp, text that casts to one, or a Hudi instant."""
    given = env.constant(node, "A time")
    slack = timedelta(0)
    if isinstance(given, str | int) and (instant := _INSTANT.fullmatch(str(given))):
        node = exp.Literal.string("{}-{}-{} {}:{}:{}.{}".format(*instant.groups("0")))
        # Commit times have microseconds: an instant covers its whole millisecond.
        slack = timedelta(microseconds=999)
    time: datetime | None = env.constant(node, "A time", t.TIMESTAMP)
    if time is None:
        raise DefinitionError("A time must not be null")
    return time + slack


def point(env: Environment, node: exp.Expr) -> int | datetime | str:
    """A version, a time or the name of a savepoint."""
    given = env.constant(node, "A version")
    if isinstance(given, str | int) and not _INSTANT.fullmatch(str(given)):
        if re.fullmatch(r"-?[0-9]{1,18}", str(given)):
            return int(given)
        if isinstance(given, str) and not re.match(r"[0-9]{4}-[0-9]", given):
            return given
    return moment(env, node)


def as_of(env: Environment, clause: exp.Expr) -> int | datetime | str:
    if clause.args.get("kind") != "AS OF" or clause.expression is None:
        raise unsupported(excerpt(clause))
    return (moment if clause.name == "TIMESTAMP" else point)(env, clause.expression)


def named_table(env: Environment, node: exp.Expr) -> Table:
    """The table that an argument names, with or without quotes."""
    if isinstance(node, exp.Column):
        path = path_of(node)
    else:
        path = str(env.constant(node, "The table's name")).split(".")
    return env.workspace.table(table_name(path))


def table_changes(env: Environment, arguments: list[exp.Expr]) -> pl.LazyFrame:
    """`hudi_table_changes(table, 'latest_state' | 'cdc', start[, end])`."""
    check_count("hudi_table_changes", len(arguments), 3, 4)
    table = named_table(env, arguments[0])
    form = str(env.constant(arguments[1], "The form of hudi_table_changes")).lower()
    if form not in ("latest_state", "cdc"):
        raise DefinitionError(f"hudi_table_changes takes 'latest_state' or 'cdc', not {form!r}")
    start = point(env, arguments[2])
    end = point(env, arguments[3]) if arguments[3:] else None
    if _is_before_creation(table, start):
        rows = table.scan(as_of=end)
        return rows.with_columns(pl.lit("insert").alias(_CHANGE_TYPE)) if form == "cdc" else rows
    changes = table.changes(start, end)
    if form == "cdc":
        return changes
    return changes.filter(pl.col(_CHANGE_TYPE).is_in(["insert", "update_postimage"])).drop(
        _CHANGE_TYPE
    )


def _is_before_creation(table: Table, start: int | datetime | str) -> bool:
    if isinstance(start, datetime):
        first = table.history().row(0, named=True)
        return bool(first["version"] == 0 and start < first["time"])
    return str(start).lower() == "earliest"


def query_view(env: Environment, arguments: list[exp.Expr]) -> pl.LazyFrame:
    """`hudi_query(table, 'snapshot' | 'read_optimized')`."""
    check_count("hudi_query", len(arguments), 2, 2)
    form = str(env.constant(arguments[1], "The form of hudi_query")).lower()
    if form not in ("snapshot", "read_optimized"):
        raise DefinitionError(f"hudi_query takes 'snapshot' or 'read_optimized', not {form!r}")
    return named_table(env, arguments[0]).scan(read_optimized=form == "read_optimized")
