"""Operators, casts and the other expressions that have syntax of their own."""

import polars as pl
from sqlglot import exp

from lakehouse.sql.expressions.cells import Cells
from lakehouse.sql.expressions.compiler import Compiler, handles
from lakehouse.sql.functions.collections import field
from lakehouse.sql.refusals import allow_only, excerpt, unsupported
from lakehouse.sql.values import types as t
from lakehouse.sql.values.arithmetic import bitwise, calculate, negate
from lakehouse.sql.values.casts import cast, unify
from lakehouse.sql.values.comparisons import compare, comparison_type, is_among
from lakehouse.sql.values.intervals import parse_interval
from lakehouse.sql.values.stage import Value

ARITHMETIC: dict[type[exp.Expr], str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Mod: "%",
    exp.IntDiv: "div",
}
COMPARISONS: dict[type[exp.Expr], str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.NullSafeEQ: "<=>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
}
_BITWISE: dict[type[exp.Expr], str] = {
    exp.BitwiseAnd: "&",
    exp.BitwiseOr: "|",
    exp.BitwiseXor: "^",
    exp.BitwiseNot: "~",
}


def _operands(compiler: Compiler, node: exp.Expr) -> list[Value]:
    return [compiler.value(part) for part in (node.this, node.expression) if part is not None]


def _negated(value: Value) -> Value:
    return Value(~value.expr, t.BOOLEAN)


@handles(exp.Paren)
def _brackets(compiler: Compiler, node: exp.Paren) -> Value:
    return compiler.stored_value(node.this)


@handles(*ARITHMETIC)
def _arithmetic(compiler: Compiler, node: exp.Binary) -> Value:
    return calculate(compiler, ARITHMETIC[type(node)], *_operands(compiler, node))


@handles(*_BITWISE)
def _bitwise(compiler: Compiler, node: exp.Expr) -> Value:
    return bitwise(compiler, _BITWISE[type(node)], *_operands(compiler, node))


@handles(exp.Neg)
def _minus(compiler: Compiler, node: exp.Neg) -> Value:
    inner = node.this
    if isinstance(inner, exp.TryCast) and inner.this.is_int and not inner.args.get("safe"):
        # sqlglot reads 128Y as a cast, and in -128Y the sign is part of the literal.
        dtype = t.parse_type(inner.to)
        if dtype.is_integer():
            return cast(compiler, negate(compiler, compiler.value(inner.this)), dtype)
    return negate(compiler, compiler.value(inner))


@handles(exp.Pos)
def _plus(compiler: Compiler, node: exp.Pos) -> Value:
    return compiler.call("positive", _operands(compiler, node))


@handles(*COMPARISONS)
def _comparison(compiler: Compiler, node: exp.Binary) -> Value:
    # Stored types, so that a filter on an unsigned column reaches the scan without a cast.
    left, right = (compiler.stored_value(part) for part in (node.this, node.expression))
    return compare(compiler, COMPARISONS[type(node)], left, right)


@handles(exp.NullSafeNEQ)
def _distinct_from(compiler: Compiler, node: exp.NullSafeNEQ) -> Value:
    return _negated(compare(compiler, "<=>", *_operands(compiler, node)))


@handles(exp.Not)
def _not(compiler: Compiler, node: exp.Not) -> Value:
    return _negated(compiler.condition(node.this))


@handles(exp.Is)
def _is(compiler: Compiler, node: exp.Is) -> Value:
    allow_only(node, "this", "expression")
    if isinstance(node.expression, exp.Null):
        return Value(compiler.stored_value(node.this).expr.is_null(), t.BOOLEAN)
    if not isinstance(node.expression, exp.Boolean):
        raise unsupported(excerpt(node))
    return Value(compiler.condition(node.this).expr.eq_missing(node.expression.this), t.BOOLEAN)


@handles(exp.Between)
def _between(compiler: Compiler, node: exp.Between) -> Value:
    allow_only(node, "this", "low", "high")
    subject, low, high = (compiler.stored_value(node.args[key]) for key in ("this", "low", "high"))
    above, below = compare(compiler, ">=", subject, low), compare(compiler, "<=", subject, high)
    return Value(above.expr & below.expr, t.BOOLEAN)


@handles(exp.In)
def _in(compiler: Compiler, node: exp.In) -> Value:
    if node.args.get("query"):
        return _subquery(compiler, node)
    allow_only(node, "this", "expressions")
    if not node.expressions:
        raise unsupported("IN with an empty list")
    subject = compiler.stored_value(node.this)
    simple = not any(o.find(exp.Column, exp.Query, exp.Anonymous) for o in node.expressions)
    if simple and not subject.dtype.is_nested():
        cells = Cells(node.expressions, compiler.clock)
        dtype = comparison_type([subject.dtype, *cells.dtypes], "IN")
        return is_among(compiler, subject, cells.series(lambda stage, v: cast(stage, v, dtype)))
    subject, *options = unify(compiler, [subject, *map(compiler.value, node.expressions)], "IN")
    equal = (compare(compiler, "=", subject, option).expr for option in options)
    return Value(pl.any_horizontal(equal), t.BOOLEAN)


@handles(exp.Subquery, exp.Exists)
def _subquery(compiler: Compiler, node: exp.Expr) -> Value:
    if compiler.subqueries is None or compiler.inline:
        raise unsupported(f"A subquery in this place ({excerpt(node)})")
    return compiler.subqueries(compiler, node)


@handles(exp.Like, exp.ILike, exp.Escape)
def _like(compiler: Compiler, node: exp.Expr) -> Value:
    escape = []
    if isinstance(node, exp.Escape):
        node, escape = node.this, [compiler.value(node.expression)]
    if not isinstance(node, exp.Like | exp.ILike):
        raise unsupported(f"ESCAPE after {excerpt(node)}")
    text, patterns = compiler.value(node.this), [node.expression]
    if isinstance(node.expression, exp.Any | exp.All):
        listed = node.expression.this
        patterns = listed.expressions if isinstance(listed, exp.Tuple) else [listed]
    matches = [compiler.call(node.key, [text, compiler.value(p), *escape]).expr for p in patterns]
    combine = pl.all_horizontal if isinstance(node.expression, exp.All) else pl.any_horizontal
    matches = [~match for match in matches] if node.args.get("negate") else matches
    return Value(combine(matches) if len(matches) != 1 else matches[0], t.BOOLEAN)


@handles(exp.RegexpLike)
def _rlike(compiler: Compiler, node: exp.RegexpLike) -> Value:
    return compiler.call("rlike", _operands(compiler, node))


@handles(exp.DPipe, exp.Concat)
def _concatenation(compiler: Compiler, node: exp.Expr) -> Value:
    parts = node.expressions or node.flatten(unnest=False)
    return compiler.call("concat", [compiler.value(part) for part in parts])


@handles(exp.Cast, exp.TryCast)
def _cast(compiler: Compiler, node: exp.Cast) -> Value:
    allow_only(node, "this", "to", "safe", "requires_string")
    value, dtype = compiler.value(node.this), t.parse_type(node.to)
    if not node.args.get("safe"):
        return cast(compiler, value, dtype)
    # A cast already gives null for what it cannot convert.
    known = len(compiler.faults)
    converted = cast(compiler, value, dtype)
    del compiler.faults[known:]
    return converted


@handles(exp.Interval)
def _interval(compiler: Compiler, node: exp.Interval) -> Value:
    unit = node.args.get("unit")
    if not isinstance(node.this, exp.Literal):
        raise unsupported(f"An interval that is not a literal ({excerpt(node)})")
    if isinstance(unit, exp.IntervalSpan):
        return parse_interval(node.name, unit.this.name, unit.expression.name)
    return parse_interval(node.name, unit.name if unit else "")


@handles(exp.Dot)
def _dot(compiler: Compiler, node: exp.Dot) -> Value:
    if not isinstance(node.expression, exp.Identifier):
        raise unsupported(excerpt(node))
    return field(compiler.value(node.this), node.expression.name)


@handles(exp.Bracket)
def _subscript(compiler: Compiler, node: exp.Bracket) -> Value:
    return compiler.call("[]", [compiler.value(part) for part in (node.this, *node.expressions)])
