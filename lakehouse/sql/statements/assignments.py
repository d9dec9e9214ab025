"""The SET list of UPDATE and MERGE."""

from collections.abc import Sequence

import polars as pl
from sqlglot import exp

from lakehouse.errors import DefinitionError
from lakehouse.sql.expressions import Compiler
from lakehouse.sql.expressions.scope import Column, resolve
from lakehouse.sql.functions.collections import field, struct
from lakehouse.sql.refusals import excerpt, unsupported
from lakehouse.sql.statements.target import Target
from lakehouse.sql.values import types as t
from lakehouse.sql.values.stage import Value
from lakehouse.sql.values.storing import assign


def assignments(
    target: Target, compiler: Compiler, own: Sequence[Column], nodes: Sequence[exp.Expr]
) -> dict[str, Value]:
    """The new value of each column that is set. `own` are the table's columns."""
    if not nodes:
        raise DefinitionError("UPDATE needs SET")
    values: dict[str, Value] = {}
    paths: list[list[str]] = []
    for node in nodes:
        is_assignment = isinstance(node, exp.EQ) and isinstance(node.this, exp.Column)
        if not is_assignment or not (match := resolve(own, node.this)):
            raise DefinitionError(f"SET {excerpt(node)} must set a column of {target.name!r}")
        (column, fields), new = match, node.expression
        path = [name.lower() for name in (column.name, *fields)]
        if any(path[: len(other)] == other[: len(path)] for other in paths):
            raise DefinitionError(f"SET gives {column.name!r} two values")
        paths.append(path)
        if fields:
            value = _with_field(compiler, values.get(column.name, column.value), fields, new)
        else:
            value = target.value(compiler, new, column.name, _may_round(new, column.dtype))
        values[column.name] = value
    return values


def key_is_fixed(column: str) -> str:
    return f"The key column {column!r} cannot be updated: delete and insert the row"


def _may_round(node: exp.Expr, dtype: pl.DataType) -> bool:
    """Nobody gave the extra digits of `price * 1.1`, so a decimal column may round them away."""
    if not dtype.is_decimal():
        return False
    parts = node.walk(prune=lambda part: isinstance(part, exp.Predicate | exp.Query))
    return any(isinstance(part, exp.Mul | exp.Div) for part in parts)


def _with_field(compiler: Compiler, whole: Value, path: Sequence[str], new: exp.Expr) -> Value:
    name, old = path[0], field(whole, path[0])
    if not isinstance(whole.dtype, pl.Struct):
        raise unsupported(f"Setting a part of {t.type_name(whole.dtype)}")
    if path[1:]:
        part = _with_field(compiler, old, path[1:], new)
    else:
        part = assign(compiler, compiler.value(new), old.dtype, name, _may_round(new, old.dtype))
    names = t.fields_of(whole.dtype)
    return struct([(n, part if n.lower() == name.lower() else field(whole, n)) for n in names])
