"""Expressions that evaluate an operand only for some rows: AND, OR, CASE and their kin."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache, partial

import polars as pl
from sqlglot import exp

from lakehouse.sql.expressions.calls import special
from lakehouse.sql.expressions.compiler import Compiler, handles
from lakehouse.sql.values import types as t
from lakehouse.sql.values.casts import cast
from lakehouse.sql.values.comparisons import compare
from lakehouse.sql.values.stage import Value, literal

Lazy = Callable[[], Value]

_MAX_CHAIN = 16
_MAX_SEPARATE_FILTERS = 16


def conjuncts(node: exp.Expr | None) -> Iterator[exp.Expr]:
    """The operands of a chain of ANDs."""
    pending = [] if node is None else [node]
    while pending:
        part = pending.pop()
        if isinstance(part, exp.And):
            pending += [part.expression, part.this]
        elif isinstance(part, exp.Paren):
            pending.append(part.this)
        else:
            yield part


def connect(compiler: Compiler, nodes: Sequence[exp.Expr], with_and: bool = True) -> Value:
    """The AND or the OR of the conditions, as a balanced tree however many they are."""
    if len(nodes) == 1:
        return compiler.condition(nodes[0])
    left = connect(compiler, nodes[: len(nodes) // 2], with_and)
    with compiler.only_where(left.expr.ne_missing(not with_and)):
        right = connect(compiler, nodes[len(nodes) // 2 :], with_and)
    return Value(left.expr & right.expr if with_and else left.expr | right.expr, t.BOOLEAN)


def keep_where(compiler: Compiler, conditions: Sequence[exp.Expr]) -> None:
    """Filter the frame: first by what a scan can use, and last by what needs a subquery."""
    plain = [node for node in conditions if not node.find(exp.Query)]
    for node in plain[:_MAX_SEPARATE_FILTERS]:
        compiler.keep(compiler.condition(node))
    if rest := plain[_MAX_SEPARATE_FILTERS:] + [n for n in conditions if n.find(exp.Query)]:
        compiler.keep(connect(compiler, rest))


def choose(
    compiler: Compiler, branches: Sequence[tuple[Lazy, Lazy]], default: Lazy, construct: str
) -> Value:
    """The result of the first branch whose condition is true."""
    tests: list[pl.Expr] = []
    results: list[Value] = []
    with ExitStack() as undecided:
        for condition, result in branches:
            tests.append(condition().expr.fill_null(False))
            with compiler.only_where(tests[-1]):
                results.append(result())
            undecided.enter_context(compiler.only_where(~tests[-1]))
        results.append(default())
    tests.append(pl.lit(True))
    dtype = t.common_type((result.dtype for result in results), construct)
    options = []
    with ExitStack() as undecided:
        for test, value in zip(tests, results, strict=True):
            with compiler.only_where(test):
                options.append((test, cast(compiler, value, dtype).expr))
            undecided.enter_context(compiler.only_where(~test))
    return Value(_first_that_holds(options), dtype)


def _first_that_holds(options: Sequence[tuple[pl.Expr, pl.Expr]]) -> pl.Expr:
    """A chain of when-then. Long ones are halved, since Polars recurses along a chain."""
    if len(options) == 1:
        return options[0][1]
    middle = 1 if len(options) <= _MAX_CHAIN else len(options) // 2
    early = pl.any_horizontal(test for test, _ in options[:middle])
    first, second = _first_that_holds(options[:middle]), _first_that_holds(options[middle:])
    return pl.when(early).then(first).otherwise(second)


def _null() -> Value:
    return literal(None, t.NULL)


@handles(exp.And, exp.Or)
def _connector(compiler: Compiler, node: exp.Connector) -> Value:
    return connect(compiler, list(node.flatten(unnest=False)), isinstance(node, exp.And))


@handles(exp.Case)
def _case(compiler: Compiler, node: exp.Case) -> Value:
    subject = None if node.this is None else compiler.value(node.this)

    def test(when: exp.Expr) -> Value:
        if subject is None:
            return compiler.condition(when)
        return compare(compiler, "=", subject, compiler.value(when))

    branches = [
        (partial(test, branch.this), partial(compiler.value, branch.args["true"]))
        for branch in node.args["ifs"]
    ]
    default = node.args.get("default")
    return choose(
        compiler, branches, partial(compiler.value, default) if default else _null, "CASE"
    )


@special("if", 3, 3)
def _if(compiler: Compiler, test: exp.Expr, yes: exp.Expr, no: exp.Expr) -> Value:
    branch = partial(compiler.condition, test), partial(compiler.value, yes)
    return choose(compiler, [branch], partial(compiler.value, no), "if")


@special("nvl2", 3, 3)
def _nvl2(compiler: Compiler, subject: exp.Expr, yes: exp.Expr, no: exp.Expr) -> Value:
    branch = partial(_present, partial(compiler.value, subject)), partial(compiler.value, yes)
    return choose(compiler, [branch], partial(compiler.value, no), "nvl2")


@special("nvl ifnull", 2, 2)
@special("coalesce", 1, None)
def _coalesce(compiler: Compiler, *nodes: exp.Expr) -> Value:
    *values, last = (cache(partial(compiler.value, node)) for node in nodes)
    return choose(compiler, [(partial(_present, v), v) for v in values], last, "coalesce")


def _present(value: Lazy) -> Value:
    return Value(value().expr.is_not_null(), t.BOOLEAN)


@special("nullif", 2, 2)
def _nullif(compiler: Compiler, left: exp.Expr, right: exp.Expr) -> Value:
    value = compiler.value(left)
    same = compare(compiler, "=", value, compiler.value(right)).expr
    return Value(pl.when(same.ne_missing(True)).then(value.expr), value.dtype)


@special("isnull", 1, 1)
def _isnull(compiler: Compiler, node: exp.Expr) -> Value:
    return Value(compiler.value(node).expr.is_null(), t.BOOLEAN)


@special("isnotnull", 1, 1)
def _isnotnull(compiler: Compiler, node: exp.Expr) -> Value:
    return _present(partial(compiler.value, node))
