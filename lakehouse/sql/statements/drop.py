"""DROP TABLE, DROP VIEW and TRUNCATE."""

import polars as pl

from lakehouse.errors import NotFoundError
from lakehouse.sql.queries.environment import Environment
from lakehouse.sql.statements.target import Target, read_partition
from lakehouse.sql.syntax import Reader
from lakehouse.sql.workspace import table_name
from lakehouse.write.committing import WriteResult


def drop_table(env: Environment, reader: Reader) -> None:
    optional, path = reader.accept("IF EXISTS"), reader.path()
    reader.accept("PURGE")
    reader.finish()
    name = table_name(path)
    # As in Spark, a view hides the table of its name, and is what goes.
    if len(path) == 1 and name.lower() in env.workspace.views:
        del env.workspace.views[name.lower()]
        return
    if stored := env.workspace.stored_name(name):
        env.workspace.catalog.drop_table(stored)
    elif not optional:
        raise NotFoundError(f"There is no table {name!r}")


def drop_view(env: Environment, reader: Reader) -> None:
    optional, name = reader.accept("IF EXISTS"), reader.name()
    reader.finish()
    if not env.workspace.views.pop(name.lower(), None) and not optional:
        raise NotFoundError(f"There is no view {name!r}")


def truncate(env: Environment, reader: Reader) -> WriteResult:
    reader.accept("TABLE")
    target = Target.named(env, reader.path())
    where = target.partition_filter(read_partition(reader)) if reader.accept("PARTITION") else None
    reader.finish()
    if where is not None:
        return target.table.delete_where(where)
    return target.table.overwrite(pl.DataFrame(schema=target.schema))
