"""Generated statements give the rows that DuckDB gives. SQL_SEEDS=200 makes a longer run."""

import os
from decimal import Decimal

import duckdb
import pytest

import lakehouse as lh
from tests.sql.generator import SCHEMA, Generator

SEEDS = range(int(os.environ.get("SQL_SEEDS", "4")))
LAYOUTS = [
    {"table_type": "mor"},
    {"table_type": "cow", "partition_by": "flag"},
    {"table_type": "mor", "partition_by": lh.Bucket("id", 2), "auto_compact": False},
]


def comparable(rows, ordered=False):
    def cell(value):
        is_number = isinstance(value, int | float | Decimal) and not isinstance(value, bool)
        return round(float(value), 9) + 0.0 if is_number else value

    plain = [tuple(map(cell, row)) for row in rows]
    return plain if ordered else sorted(plain, key=repr)


@pytest.fixture(params=SEEDS)
def engines(request, catalog):
    generator, duck = Generator(request.param), duckdb.connect(config={"threads": 1})
    for name, size in (("t", 24), ("u", 14)):
        data = generator.table(size)
        catalog.create_table(name, SCHEMA, "id", **LAYOUTS[request.param % 3]).upsert(data)
        duck.from_arrow(data.to_arrow()).create(name)
    return generator, duck


def test_queries_agree(catalog, engines):
    generator, duck = engines
    for _ in range(40):
        query = generator.select()
        expected, ordered = duck.execute(query).fetchall(), "LIMIT" in query
        actual = catalog.sql(query).collect().rows()
        assert comparable(actual, ordered) == comparable(expected, ordered), query


def test_updates_deletes_and_merges_agree(catalog, engines):
    generator, duck = engines
    for make in [generator.update, generator.merge, generator.delete, generator.merge] * 3:
        statement = make()
        [(count,)] = duck.execute(statement).fetchall()
        assert catalog.sql(statement).rows == count, statement
        expected = duck.execute("FROM t").fetchall()
        assert comparable(catalog.table("t").scan().collect().rows()) == comparable(expected), (
            statement
        )
