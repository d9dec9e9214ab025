"""A catalog's tables under their names in Spark SQL.

A temporary view stays on the version that it first read, and a Spark table passes no options to
its source. So each table gets a source of its own, and a Spark table that names only that source.
"""

import re
from collections.abc import Iterable

from pyspark.sql import SparkSession
from xxhash import xxh3_64_hexdigest

from lakehouse.catalog import Catalog
from lakehouse.connectors.spark.source import add_source
from lakehouse.errors import AlreadyExistsError, DefinitionError

_PREFIX = "lakehouse_table_"
_NOT_IN_NAMES = re.compile(r"\W", re.ASCII)


def register_catalog(
    spark: SparkSession,
    catalog: Catalog,
    database: str = "default",
    tables: Iterable[str] | None = None,
) -> dict[str, str]:
    """Returns Spark's name of each table. Call it again after a table is added or altered."""
    if not database or _NOT_IN_NAMES.search(database):
        raise DefinitionError(f"{database!r:.200} is no database name: use letters, digits and _")
    owners: dict[str, str] = {}
    for name in catalog.list_tables() if tables is None else tables:
        alias = _NOT_IN_NAMES.sub("_", name).lower()
        if owners.setdefault(alias, name) != name:
            raise DefinitionError(
                f"the tables {owners[alias]!r} and {name!r} would both be {alias} in Spark: "
                "choose with `tables`, and register the other in another database"
            )
    spark.sql(f"CREATE DATABASE IF NOT EXISTS `{database}`")
    if taken := sorted(_sparks_own(spark, database).intersection(owners)):
        raise AlreadyExistsError(
            f"Spark has a table or view {database}.{taken[0]} of its own: give another `database`"
        )
    for alias, name in owners.items():
        target = f"`{database.lower()}`.`{alias}`"
        # The same in every session: Spark cannot drop a table whose source it does not know.
        source = _PREFIX + xxh3_64_hexdigest(target.encode())
        catalog.table(name)  # A missing one is refused here, and not in a stack trace of Spark's.
        uri = catalog.location(name)
        add_source(spark, source, catalog.storage_options, catalog.single_writer, uri)
        spark.sql(f"DROP TABLE IF EXISTS {target}")
        spark.sql(f"CREATE TABLE {target} USING {source}")
    return {name: f"{database}.{alias}" for alias, name in owners.items()}


def _sparks_own(spark: SparkSession, database: str) -> set[str]:
    listed = spark.sql(f"SHOW TABLE EXTENDED IN `{database}` LIKE '*'").collect()
    return {
        each.tableName.lower()
        for each in listed
        if not each.isTemporary and f"\nProvider: {_PREFIX}" not in each.information
    }
