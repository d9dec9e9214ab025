"""ORDER BY, LIMIT and OFFSET."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl
from sqlglot import exp

from lakehouse.errors import DefinitionError
from lakehouse.sql.expressions import Compiler
from lakehouse.sql.expressions.scope import Column
from lakehouse.sql.queries.items import position
from lakehouse.sql.refusals import allow_only, unsupported
from lakehouse.sql.values.stage import Value

# The clauses that any query may end with. Those about Spark's partitions of work order the
# rows as they would with one partition.
ENDINGS = ("order", "sort", "cluster", "distribute", "limit", "offset")


@dataclass(frozen=True)
class SortKey:
    id: str
    dtype: pl.DataType
    descending: bool = False
    nulls_last: bool = False


def sort_key(compiler: Compiler, value: Value, ordered: exp.Expr) -> SortKey:
    if value.dtype == pl.Map:
        raise unsupported("Ordering by a map")
    if not isinstance(ordered, exp.Ordered):
        return SortKey(compiler.store(value), value.dtype)
    allow_only(ordered, "this", "desc", "nulls_first")
    descending, nulls_first = (bool(ordered.args.get(key)) for key in ("desc", "nulls_first"))
    return SortKey(compiler.store(value), value.dtype, descending, not nulls_first)


def sort(frame: pl.LazyFrame, keys: Sequence[SortKey]) -> pl.LazyFrame:
    return frame.sort(
        [key.id for key in keys],
        descending=[key.descending for key in keys],
        nulls_last=[key.nulls_last for key in keys],
    )


def order_terms(query: exp.Expr) -> list[exp.Expr]:
    clause = query.args.get("order") or query.args.get("sort") or query.args.get("cluster")
    return list(clause.expressions) if clause else []


def finish(
    compiler: Compiler, query: exp.Expr, outputs: Sequence[Column], outer: Sequence[str] = ()
) -> pl.LazyFrame:
    """The ordered and limited rows. A limit holds for each value of the `outer` columns."""
    compiler.columns = (*(replace(column, distance=-1) for column in outputs), *compiler.columns)
    keys = []
    for term in order_terms(query):
        node = term.this if isinstance(term, exp.Ordered) else term
        if isinstance(node, exp.Var) and node.name == "ALL":
            values = [column.value for column in outputs]
        elif (index := position(node, len(outputs), "ORDER BY")) is not None:
            values = [outputs[index].value]
        else:
            values = [compiler.value(node)]
        keys += [sort_key(compiler, value, term) for value in values]
    frame = sort(compiler.frame, keys) if keys else compiler.frame
    offset, limit = (_count(compiler, query.args.get(key)) for key in ("offset", "limit"))
    if offset is None and limit is None:
        return frame
    if not outer:
        return frame.slice(offset or 0, limit)
    number = pl.int_range(pl.len()).over(outer) - (offset or 0)
    return frame.filter(number >= 0 if limit is None else number.is_between(0, limit - 1))


def _count(compiler: Compiler, clause: exp.Expr | None) -> int | None:
    if clause is None or clause.expression == exp.var("ALL"):
        return None
    allow_only(clause, "expression")
    keyword = clause.key.upper()
    count = Compiler.without_columns(compiler.clock).constant(clause.expression, keyword)
    if type(count) is not int or not 0 <= count < 2**31:
        raise DefinitionError(f"{keyword} needs a whole number from 0 to {2**31 - 1:,}")
    return count
