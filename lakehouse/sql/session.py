"""Runs SQL text against a catalog."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import Any

import polars as pl
from sqlglot.errors import SqlglotError

from lakehouse.errors import DefinitionError
from lakehouse.sql.expressions.compiler import row_filter
from lakehouse.sql.expressions.scope import Relation
from lakehouse.sql.queries.environment import Environment
from lakehouse.sql.queries.planner import plan
from lakehouse.sql.refusals import unsupported
from lakehouse.sql.statements import alter, create, data, drop, procedures, settings, show, views
from lakehouse.sql.syntax import Reader, statements
from lakehouse.sql.values.stage import Clock
from lakehouse.sql.workspace import Catalog, Frame, Result, Workspace

# By the words that a statement starts with. Its function reads on from there.
_STATEMENTS: dict[str, Callable[[Environment, Reader], Result]] = {
    **dict.fromkeys(("CREATE TABLE", "CREATE EXTERNAL TABLE"), create.create_table),
    **dict.fromkeys(("CREATE TEMPORARY VIEW", "CREATE TEMP VIEW"), views.create_view),
    **dict.fromkeys(
        ("CREATE OR REPLACE TEMPORARY VIEW", "CREATE OR REPLACE TEMP VIEW"),
        partial(views.create_view, replace=True),
    ),
    **dict.fromkeys(("CREATE INDEX", "DROP INDEX"), settings.ignore_index),
    "ALTER TABLE": alter.alter_table,
    "DROP TABLE": drop.drop_table,
    "DROP VIEW": views.drop_view,
    "TRUNCATE": drop.truncate,
    "SHOW TABLES": show.tables,
    "SHOW PARTITIONS": show.partitions,
    "SHOW COLUMNS": show.columns,
    "SHOW TBLPROPERTIES": show.properties,
    "SHOW FUNCTIONS": show.functions,
    **dict.fromkeys(("DESCRIBE", "DESC"), show.describe),
    "EXPLAIN": show.explain,
    "CALL": procedures.call,
    "SET TIME ZONE": settings.set_time_zone,
    "SET": settings.set_option,
    "USE": settings.use,
    "REFRESH TABLE": settings.refresh,
}


class SqlSession:
    """Keeps the time zone, the settings and the temporary views between statements."""

    def __init__(self, catalog: Catalog) -> None:
        self._workspace = Workspace(catalog)

    def execute(self, text: str, frames: Mapping[str, Any] | None = None) -> Result:
        """Run the statements in order and return the last one's result.

        Each commits on its own, and the first error ends the run. `frames` are read as views.
        """
        result = None
        for result in self.results(text, frames):  # noqa: B007
            pass
        return result

    def results(self, text: str, frames: Mapping[str, Any] | None = None) -> Iterator[Result]:
        """Run each statement when its result is asked for."""
        named = {name.lower(): Frame(name, data) for name, data in (frames or {}).items()}
        for reader in statements(text):
            clock = Clock(self._workspace.zone, datetime.now(UTC))
            with _own_errors():
                result = _run(Environment(self._workspace, clock, named, plan), reader)
            yield result


def compile_condition(text: str, types: Mapping[str, pl.DataType], zone: str = "UTC") -> pl.Expr:
    """A condition in Spark SQL, as one Polars expression over columns of these types."""
    with _own_errors():
        readers = statements(text)
        if len(readers) != 1:
            raise DefinitionError("Expected one condition in Spark SQL")
        return row_filter(
            readers[0].tree(), Relation.as_named(types), Clock(zone, datetime.now(UTC))
        )


def _run(env: Environment, reader: Reader) -> Result:
    if reader.sees(*data.OPENINGS):
        return data.run(env, reader.tree())
    if opening := reader.accept(*_STATEMENTS):
        return _STATEMENTS[opening](env, reader)
    raise unsupported(f"A statement that starts with {reader.opening()}")


@contextmanager
def _own_errors() -> Iterator[None]:
    try:
        yield
    except (RecursionError, SqlglotError) as error:
        too_deep = isinstance(error, RecursionError)
        raise DefinitionError(
            "The statement nests too deeply" if too_deep else str(error)
        ) from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0]
        raise DefinitionError(f"Polars cannot run the statement: {reason}") from error
