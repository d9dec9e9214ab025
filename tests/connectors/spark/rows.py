"""The rows that the Spark tests pass around."""

import polars as pl

SCHEMA = {"id": pl.Int64, "ts": pl.Int64, "name": pl.String}


def frame(*rows):
    return pl.DataFrame(list(rows), schema=SCHEMA, orient="row")


def values(spark, *rows):
    """A DataFrame in two partitions, which Spark makes without a Python worker."""
    return spark.sql(f"SELECT * FROM VALUES {', '.join(map(repr, rows))} AS t(id, ts, name)")


def stored(table):
    return sorted(table.scan().collect().rows())


def collected(data):
    return sorted(map(tuple, data.collect()))
