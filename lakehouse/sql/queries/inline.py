"""VALUES lists."""

from collections.abc import Sequence

import polars as pl
from sqlglot import exp

from lakehouse.errors import DefinitionError
from lakehouse.sql.expressions.cells import Cells
from lakehouse.sql.expressions.scope import Relation
from lakehouse.sql.queries.environment import Environment
from lakehouse.sql.values import types as t
from lakehouse.sql.values.casts import cast


def cell_columns(values: exp.Expr) -> list[Sequence[exp.Expr]]:
    """The cells of a VALUES list, column by column."""
    rows = [row.expressions for row in values.expressions]
    if not rows or not rows[0]:
        raise DefinitionError("VALUES needs a value")
    for number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            raise DefinitionError(
                f"Row {number} of VALUES has {len(row)} values, and row 1 has {len(rows[0])}"
            )
    return list(zip(*rows, strict=True))


def inline_table(env: Environment, values: exp.Values) -> Relation:
    def column(nodes: Sequence[exp.Expr]) -> pl.Series:
        cells = Cells(nodes, env.clock, env.subquery)
        dtype = t.common_type(cells.dtypes, "A column of VALUES")
        return cells.series(lambda stage, value: cast(stage, value, dtype))

    columns = enumerate(cell_columns(values), 1)
    return Relation.of(pl.LazyFrame({f"col{number}": column(nodes) for number, nodes in columns}))
