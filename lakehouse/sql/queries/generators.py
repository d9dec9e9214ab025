"""Functions that turn one row into several: explode and its kin."""

from collections.abc import Sequence

import polars as pl
from sqlglot import exp

from lakehouse.errors import DefinitionError
from lakehouse.sql.expressions import Compiler
from lakehouse.sql.expressions.calls import function_name
from lakehouse.sql.expressions.scope import Column, Relation
from lakehouse.sql.functions import Call
from lakehouse.sql.functions.collections import element_type, entries
from lakehouse.sql.functions.registry import check_count
from lakehouse.sql.refusals import excerpt, unsupported
from lakehouse.sql.values import types as t
from lakehouse.sql.values.stage import new_id

GENERATORS = {name + end for name in ("explode", "posexplode", "inline") for end in ("", "_outer")}


def generate(
    compiler: Compiler, node: exp.Expr, table: str, names: Sequence[str], outer: bool = False
) -> tuple[Column, ...]:
    """Repeat the compiler's rows for each element, and return the new columns."""
    name = function_name(node)
    if name not in GENERATORS:
        raise unsupported(f"The table function {excerpt(node)}")
    check_count(name, len(node.expressions), 1, 1)
    call, array = Call(name, compiler), compiler.value(node.expressions[0])
    spread = array.dtype == pl.Map or name.startswith("inline")
    array = entries(call, array) if array.dtype == pl.Map else array
    dtype, element, position = element_type(call, array), new_id(), new_id()
    if spread and not isinstance(dtype, pl.Struct):
        raise DefinitionError(f"{name} needs an array of structs")

    stored = pl.col(compiler.store(array))
    lists = {element: stored}
    outputs = {"col": (pl.col(element), dtype)}
    if spread and isinstance(dtype, pl.Struct):
        fields = enumerate(t.fields_of(dtype).items())
        outputs = {field: (pl.col(element).struct[i], kind) for i, (field, kind) in fields}
    if name.startswith("pos"):
        lists[position] = pl.int_ranges(stored.list.len(), dtype=t.INT)
        outputs = {"pos": (pl.col(position), t.INT), **outputs}
    outer = outer or name.endswith("_outer")
    compiler.frame = compiler.frame.with_columns(**lists).explode(
        list(lists), empty_as_null=outer, keep_nulls=outer
    )
    columns = tuple(Column(n, compiler.add(expr), kind) for n, (expr, kind) in outputs.items())
    return Relation(compiler.frame, columns).aliased(table, names).columns
