"""Constants that a table's definition keeps: defaults and range bounds."""

from typing import Any

import polars as pl
from sqlglot import exp

from lakehouse.sql.expressions import Compiler
from lakehouse.sql.expressions.calls import function_name
from lakehouse.sql.queries.environment import Environment
from lakehouse.sql.refusals import excerpt, unsupported
from lakehouse.sql.values.storing import assign

_CLOCK_FUNCTIONS = ("now", "curdate", "unix_timestamp", "current_date", "current_timestamp")


def stored_constant(env: Environment, node: exp.Expr, dtype: pl.DataType, column: str) -> Any:
    """The Python value, in the column's type."""
    if any(
        isinstance(part, exp.CurrentDate | exp.CurrentTimestamp)
        or function_name(part) in _CLOCK_FUNCTIONS
        for part in node.walk()
    ):
        raise unsupported(
            f"For column {column!r}, a value that changes with time ({excerpt(node)})"
        )
    compiler = Compiler.without_columns(env.clock)
    value = assign(compiler, compiler.value(node), dtype, column)
    return compiler.settle(value, f"The value for column {column!r}")
