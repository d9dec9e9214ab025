"""DROP TABLE and TRUNCATE."""

import polars as pl

from lakehouse import tables
from lakehouse.sql.queries.environment import Environment
from lakehouse.sql.statements.partition_clause import read_filter
from lakehouse.sql.statements.target import Target
from lakehouse.sql.syntax import Reader
from lakehouse.sql.workspace import no_table, table_name
from lakehouse.write.committing import WriteResult


def drop_table(env: Environment, reader: Reader) -> None:
    optional, path = reader.accept("IF EXISTS"), reader.path()
    purge = reader.accept("PURGE")
    reader.finish()
    name, catalog = table_name(path), env.workspace.catalog
    # As in Spark, a view hides the table of its name, and is what goes.
    if len(path) == 1 and name.lower() in env.workspace.views:
        del env.workspace.views[name.lower()]
        return
    if (stored := env.workspace.stored_name(name)) is None:
        if optional:
            return
        raise no_table(name)
    location = catalog.location(stored)
    catalog.drop_table(stored)
    # The catalog keeps the files of a table that lay elsewhere.
    if purge and location != catalog.location(stored):
        tables.drop_table(location, catalog.storage_options, catalog.single_writer)


def truncate(env: Environment, reader: Reader) -> WriteResult:
    reader.accept("TABLE")
    target = Target.named(env, reader.path())
    where = read_filter(target, reader) if reader.accept("PARTITION") else None
    reader.finish()
    if where is not None:
        return target.table.delete_where(where)
    return target.table.overwrite(pl.DataFrame(schema=target.schema))
