"""The option `where`: a condition in Spark SQL, as an expression that a scan can prune by."""

from collections.abc import Mapping
from datetime import UTC, datetime

import polars as pl

from lakehouse.errors import DefinitionError
from lakehouse.sql.expressions import Compiler
from lakehouse.sql.expressions.scope import Column, Relation
from lakehouse.sql.session import _own_errors
from lakehouse.sql.syntax import statements
from lakehouse.sql.values.stage import Clock


def parse(text: str, types: Mapping[str, pl.DataType], zone: str) -> pl.Expr:
    columns = tuple(Column(name, name, dtype) for name, dtype in types.items())
    relation = Relation(pl.LazyFrame(schema=types), columns)
    compiler = Compiler(relation, Clock(zone, datetime.now(UTC)))
    compiler.inline = True  # One expression, with no helper columns.
    with _own_errors():
        readers = statements(text)
        if len(readers) != 1:
            raise DefinitionError("the option where is one condition in Spark SQL")
        return compiler.predicate(compiler.condition(readers[0].tree()))
