import polars as pl
import pytest

from tests.connectors.mysql.cases import COMMON, ONLY
from tests.connectors.mysql.servers import FLAVOURS

pytestmark = [pytest.mark.services, pytest.mark.parametrize("flavour", FLAVOURS)]
ROWS = 8


def test_snapshot_and_binlog_give_the_same_exact_value_for_every_type(db, lake, flavour, copies):
    cases = COMMON + ONLY[flavour]
    columns = ", ".join(f"c{n} {definition}" for n, (definition, _, _) in enumerate(cases))
    db.run(
        "SET sql_mode = 'ALLOW_INVALID_DATES'", f"CREATE TABLE t (id INT PRIMARY KEY, {columns})"
    )
    for row in range(ROWS):
        literals = ", ".join([*values, *["NULL"] * ROWS][row] for _, _, values in cases)
        db.run(f"INSERT INTO t VALUES ({row}, {literals})")

    for first in (0, 100):  # from the snapshot, then from the binlog
        lake.sync()
        stored = lake.catalog.table("t").scan().collect().sort("id")
        assert stored["id"].to_list() == list(range(first, first + ROWS))
        for n, (definition, dtype, values) in enumerate(cases):
            assert stored[f"c{n}"].dtype == dtype, definition
            assert stored[f"c{n}"].to_list() == [*values.values(), *[None] * ROWS][:ROWS], (
                definition
            )
        db.run("UPDATE t SET id = id + 100")
    assert copies() == 1


def test_generated_and_invisible_columns_are_mirrored(db, lake, flavour):
    db.run(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT, v INT AS (n * 2) VIRTUAL,"
        " s INT AS (n + 1) STORED, hidden INT INVISIBLE DEFAULT 7)",
        "INSERT INTO t (id, n) VALUES (1, 1), (2, 2)",
    )
    if flavour == "mysql":
        db.run("CREATE INDEX by_expression ON t ((n + 5))")
    lake.sync()
    db.run("INSERT INTO t (id, n) VALUES (3, 3)", "UPDATE t SET n = 9 WHERE id = 1")
    db.run("DELETE FROM t WHERE id = 2")
    lake.sync()
    assert [tuple(row.values()) for row in lake.rows()] == [(1, 9, 18, 10, 7), (3, 3, 6, 4, 7)]


def test_a_table_of_hundreds_of_columns_is_decoded(db, lake):
    columns = ", ".join(f"c{n} INT DEFAULT {n if n % 3 else 'NULL'}" for n in range(300))
    db.run(f"CREATE TABLE t (id INT PRIMARY KEY, {columns})")
    lake.sync()
    db.run("INSERT INTO t (id) VALUES (1), (2)", "UPDATE t SET c299 = NULL, c0 = 5 WHERE id = 2")
    lake.check()


def test_a_key_of_several_types_follows_a_change_of_case(db, lake):
    db.run(
        "CREATE TABLE t (a VARCHAR(9), b DATE, c BINARY(2), d DECIMAL(5,2), n INT,"
        " PRIMARY KEY (b, a, c, d))",
        "INSERT INTO t VALUES ('key', '2020-01-01', 'x', 1.5, 1)",
    )
    lake.sync()
    db.run("UPDATE t SET a = 'KEY'")
    lake.check()
    assert lake.catalog.table("t").primary_key == ("b", "a", "c", "d")
    assert lake.catalog.table("t").schema["d"] == pl.Decimal(5, 2)
