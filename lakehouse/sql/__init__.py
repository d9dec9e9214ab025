"""Spark SQL, parsed by sqlglot and run on Polars through the table API.

Imports run one way: session -> statements -> queries -> expressions -> functions -> values.
"""

from lakehouse.sql.session import SqlSession, compile_condition
from lakehouse.sql.workspace import Result

__all__ = ["Result", "SqlSession", "compile_condition"]
