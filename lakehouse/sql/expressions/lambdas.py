"""Functions that apply a lambda to each element of an array."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl
from sqlglot import exp

from lakehouse.errors import DefinitionError
from lakehouse.sql.expressions.calls import special
from lakehouse.sql.expressions.compiler import Compiler
from lakehouse.sql.expressions.scope import Column, Relation, referenced
from lakehouse.sql.functions import Call
from lakehouse.sql.functions.collections import element_type
from lakehouse.sql.values import types as t
from lakehouse.sql.values.stage import Value, batched, new_id

# Given a group of elements and the lambda's results for them: the array's result.
_Gather = Callable[[pl.Expr, pl.Expr], pl.Expr]


@special("transform", 2, 2)
def _transform(compiler: Compiler, array: exp.Expr, function: exp.Expr) -> Value:
    return _apply(compiler, "transform", array, function, lambda _, results: results.implode(), [])


@special("filter", 2, 2)
def _filter(compiler: Compiler, array: exp.Expr, function: exp.Expr) -> Value:
    return _apply(compiler, "filter", array, function, lambda x, keep: x.filter(keep).implode(), [])


@special("exists", 2, 2)
def _exists(compiler: Compiler, array: exp.Expr, function: exp.Expr) -> Value:
    return _apply(
        compiler, "exists", array, function, lambda _, x: x.any(ignore_nulls=False), False
    )


@special("forall", 2, 2)
def _forall(compiler: Compiler, array: exp.Expr, function: exp.Expr) -> Value:
    return _apply(compiler, "forall", array, function, lambda _, x: x.all(ignore_nulls=False), True)


def _apply(
    compiler: Compiler,
    name: str,
    array_node: exp.Expr,
    function: exp.Expr,
    gather: _Gather,
    of_empty: object,
) -> Value:
    """Run the lambda as an ordinary expression on a frame with a row for each element."""
    if not isinstance(function, exp.Lambda) or len(function.expressions) > 2:
        raise DefinitionError(f"{name} needs a lambda such as x -> x + 1 or (x, i) -> x + i")
    array = compiler.value(array_node)
    row, element, index = new_id(), new_id(), new_id()
    slots = ((element, element_type(Call(name, compiler), array)), (index, t.INT))
    parameters = [
        Column(p.name, *slot) for p, slot in zip(function.expressions, slots, strict=False)
    ]
    visible = [*parameters, *(replace(c, distance=c.distance + 2) for c in compiler.columns)]
    captured = [column for column in referenced(visible, function.this) if column.distance]
    inputs = [
        # Rows that Spark would not evaluate have no elements, and so no faults.
        pl.when(compiler.guard()).then(array.expr).alias(element),
        *(
            compiler.stored_value(replace(c, distance=c.distance - 2).node()).expr.alias(c.id)
            for c in captured
        ),
    ]

    def plan(rows: pl.LazyFrame) -> pl.LazyFrame:
        rows = rows.with_row_index(row)
        size = pl.col(element).list.len()
        elements = rows.filter(size > 0).with_columns(pl.int_ranges(size, dtype=t.INT).alias(index))
        scope = Relation(elements.explode(element, index), (*parameters, *captured))
        inner = Compiler(scope, compiler.clock)
        result = inner.store(
            (inner.value if name == "transform" else inner.condition)(function.this)
        )
        gathered = gather(pl.col(element), pl.col(result)).alias("result")
        results = inner.frame.group_by(row).agg(gathered)
        joined = rows.join(results, on=row, how="left", maintain_order="left")
        empty = pl.lit(of_empty, results.collect_schema()["result"])
        return joined.select(pl.when(size == 0).then(empty).otherwise("result"))

    schema = {element: array.dtype} | {column.id: column.dtype for column in captured}
    [dtype] = plan(pl.LazyFrame(schema=schema)).collect_schema().dtypes()

    def compute(*columns: pl.Series) -> pl.Series:
        rows = pl.LazyFrame(dict(zip(schema, columns, strict=True)))
        return plan(rows).collect(engine="in-memory").to_series()

    return Value(batched(compute, dtype, *inputs), dtype)
