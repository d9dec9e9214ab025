"""Turns the syntax tree of an expression into a Polars expression.

Each module registers the kinds of node that it compiles when it is imported.
"""

from lakehouse.sql.expressions import calls, conditionals, lambdas, operators
from lakehouse.sql.expressions.compiler import Compiler

__all__ = ["Compiler", "calls", "conditionals", "lambdas", "operators"]
