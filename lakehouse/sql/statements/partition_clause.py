"""`PARTITION (column = value, column)`, which picks partitions of a table."""

from collections.abc import Sequence

import polars as pl
from sqlglot import exp

from lakehouse.errors import DefinitionError
from lakehouse.sql.expressions import Compiler
from lakehouse.sql.statements.target import Target
from lakehouse.sql.syntax import Reader
from lakehouse.sql.values.stage import Value

# Partition columns, each with its value unless that comes with the rows.
PartitionClause = Sequence[tuple[str, exp.Expr | None]]


def given_values(target: Target, clause: PartitionClause) -> dict[str, Value]:
    values = {}
    for column, (_, node) in zip(target.columns([name for name, _ in clause]), clause, strict=True):
        if column not in target.partition_columns:
            raise DefinitionError(f"{column!r} is not a partition column of {target.name!r}")
        if node is not None:
            compiler = Compiler.without_columns(target.env.clock)
            values[column] = target.value(compiler, node, column)
            compiler.settle(values[column], f"The partition value of {column!r}")
    return values


def matching(values: dict[str, Value]) -> pl.Expr:
    """Whether a stored row has these constants, null among them."""
    return pl.all_horizontal(
        pl.col(name).is_null() if value.constant(name) is None else pl.col(name) == value.expr
        for name, value in values.items()
    )


def read_filter(target: Target, reader: Reader) -> pl.Expr:
    """The condition that `(column = value, ...)` stands for, after the word PARTITION."""
    clause = reader.bracketed(
        lambda: (reader.name(), reader.operand() if reader.accept("=") else None)
    )
    values = given_values(target, clause)
    if not values or len(values) < len(clause):
        raise DefinitionError("PARTITION needs a value for each column that it names")
    return matching(values)
