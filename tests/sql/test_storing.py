"""A write refuses a value that would change in the cast to its column's type."""

from datetime import datetime
from decimal import Decimal

import polars as pl
import pytest

import lakehouse as lh

# A column's type, a value that it holds unchanged, and one that it does not.
CASES = [
    ("INT", "2.0", "1.9"),
    ("BIGINT", "4 / 2", "3 / 2"),
    ("DECIMAL(4,1)", "0.200", "0.25"),
    ("DECIMAL(4,1)", "0.1D", "0.25D"),
    ("DECIMAL(4,1)", "0.1F", "1e-30"),
    ("DECIMAL(4,1)", "' +010.50e1'", "'0.04'"),
    ("FLOAT", "0.123456789012D", "1e300"),
    ("FLOAT", "16777216", "16777217"),
    ("DOUBLE", "3.14159265358979323846", "9007199254740993"),
    ("DOUBLE", "'-Infinity'", "'1e999'"),
    ("STRING", "x'c3a9'", "x'ff'"),
    ("DATE", "timestamp'2024-01-02'", "timestamp'2024-01-02 00:00:01'"),
    ("DATE", "'2024-01-02 00:00:00'", "'2024-01-02 10:00:00'"),
    ("TIMESTAMP", "'2024-01-02 03:04:05.123456000Z'", "'2024-01-02 03:04:05.1234567'"),
    ("TIMESTAMP", "date'2024-03-31'", "timestamp_ntz'2024-03-31 02:30:00'"),
    ("TIMESTAMP_NTZ", "timestamp'2024-10-27 01:30:00Z'", "'2024-01-02 03:04:05+02:00'"),
    ("ARRAY<INT>", "array(1.0, null)", "array(1.0, 1.5)"),
    ("MAP<STRING,INT>", "map('a', 1.0)", "map('a', 1.5)"),
    ("STRUCT<a: BIGINT, b: ARRAY<DATE>>", "(1, array('2024-01-02'))", "(1, array('2024-01-02 1'))"),
]


@pytest.mark.parametrize(("kind", "fits", "changes"), CASES)
def test_only_a_cast_may_change_a_value(catalog, rows, kind, fits, changes):
    catalog.sql(f"SET TIME ZONE 'Europe/Paris'; CREATE TABLE t (id INT PRIMARY KEY, c {kind})")
    with pytest.raises(lh.DataError, match=r"column 'c'.* CAST"):
        catalog.sql(f"INSERT INTO t VALUES (1, {fits}), (2, {changes})")
    catalog.sql(f"INSERT INTO t VALUES (1, {fits}), (2, CAST({changes} AS {kind})), (3, null)")
    assert rows("SELECT * FROM t") == rows(
        f"VALUES (1, CAST({fits} AS {kind})), (2, CAST({changes} AS {kind})), (3, null)"
    )


@pytest.fixture
def table(catalog):
    catalog.sql("""
        CREATE TABLE t (id INT PRIMARY KEY, price DECIMAL(6,2), s STRUCT<d: DECIMAL(6,2)>)
        PARTITIONED BY (n INT);
        INSERT INTO t VALUES (1, 9.99, struct(1), 3), (2, 1, null, 4)
    """)
    return catalog.table("t")


MERGE = "MERGE INTO t USING (VALUES (1, 1.005), (7, 1.005)) u(id, x) ON t.id = u.id WHEN"


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO t (id, price) SELECT id, price * 1.1 FROM t",
        "INSERT OVERWRITE t PARTITION (n = 3.5) SELECT 1, 1, null",
        "UPDATE t SET n = n / 2",
        "UPDATE t SET price = price + 0.001",
        "UPDATE t SET price = if(n * 2 > 0, 1.005, 0)",
        "UPDATE t SET s.d = 1.005 WHERE id IN (SELECT 1)",
        f"{MERGE} MATCHED THEN UPDATE SET price = x",
        f"{MERGE} NOT MATCHED THEN INSERT (id, price) VALUES (id, x)",
        "ALTER TABLE t DROP PARTITION (n = 3.5)",
        "ALTER TABLE t ALTER COLUMN n SET DEFAULT 1.5",
    ],
)
def test_every_statement_refuses_and_writes_nothing(catalog, table, statement):
    with pytest.raises(lh.DataError, match="unchanged in column"):
        catalog.sql(statement)
    assert table.version == 1


def test_set_rounds_its_own_products_and_quotients_into_a_decimal(table, rows):
    assert rows(f"""
        UPDATE t SET price = price * 1.1, s.d = 2 / 3 WHERE id = 1;
        UPDATE t SET n = n / 2 WHERE id = 2;
        {MERGE} MATCHED THEN UPDATE SET price = price * x + 1;
        SELECT price, s.d, n FROM t ORDER BY id
    """) == [(Decimal("1.00"), None, 2), (Decimal("12.04"), Decimal("0.67"), 3)]


def test_a_coarser_unit_of_time_keeps_its_values_or_refuses(catalog, rows):
    schema = {"id": pl.Int32, "at": pl.Datetime("ms"), "took": pl.Duration("ms")}
    catalog.create_table("t", schema, "id")
    for column, value in [
        ("at", "timestamp'2024-01-02 03:04:05.6789'"),
        ("at", "'2024-01-02 03:04:05.6789'"),
        ("took", "INTERVAL 1500 MICROSECONDS"),
    ]:
        with pytest.raises(lh.DataError, match=f"column '{column}'"):
            catalog.sql(f"INSERT INTO t (id, {column}) VALUES (1, {value})")
    assert rows("""
        INSERT INTO t SELECT 1, date_trunc('millisecond', '2024-01-02 03:04:05.6789'), null;
        SELECT at FROM t
    """) == [(datetime(2024, 1, 2, 3, 4, 5, 678000),)]
