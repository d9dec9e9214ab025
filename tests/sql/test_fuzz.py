"""Any text runs, or fails with one of our errors. SQL_SEEDS=200 makes a longer run."""

import os
import random
import re

import pytest

import lakehouse as lh
from tests.sql import spark_oracle

SEEDS = range(int(os.environ.get("SQL_SEEDS", "2")))
TABLE = "CREATE TABLE w (id INT PRIMARY KEY, v STRING DEFAULT 'a') PARTITIONED BY (p INT)"
STATEMENTS = [
    *(query for query in spark_oracle.cases() if len(query) < 200),
    *[
        "CREATE TABLE n (a INT, b MAP<INT, DATE> NOT NULL) USING hudi OPTIONS (primaryKey = 'a')",
        "CREATE TABLE n (a INT PRIMARY KEY) PARTITION BY RANGE (a) (PARTITION 0 <= VALUES < 5)",
        "INSERT INTO w (id, v) VALUES (1, 'x'), (2, DEFAULT)",
        "INSERT OVERWRITE w PARTITION (p = 1) SELECT k, s FROM t",
        "UPDATE w x SET v = v || 'a', p = (SELECT 1) WHERE id IN (1, 2)",
        "DELETE FROM w WHERE id > 3",
        "MERGE INTO w USING t ON id = k WHEN MATCHED AND i > 0 THEN UPDATE SET v = s "
        "WHEN NOT MATCHED THEN INSERT (id) VALUES (k) WHEN NOT MATCHED BY SOURCE THEN DELETE",
        "ALTER TABLE w ALTER COLUMN v SET DEFAULT 'b'",
        "SELECT * FROM w VERSION AS OF 0 JOIN hudi_table_changes('w', 'cdc', 0) USING (id)",
        "CALL show_commits(table => 'w', limit => 1)",
        "SHOW PARTITIONS w PARTITION (p = 1)",
    ]
    * 4,
]
TOKENS = [re.findall(r"'[^']*'|\w+|[<=>|-]+|\S", statement) for statement in STATEMENTS]
ODD = ["''", "`", "9" * 50, "1e999", "-1", "0", "null", "*", "()", "\0", "é", "/*", "?", "x'1'"]
ARGUMENTS = [
    *("i", "l", "d", "f", "s", "day", "ts", "a", "m", "r", "i > 0", "array(s)", "array(r)"),
    *("null", "0", "-1", "2", "2147483647", "-9223372036854775808", "1e300", "0.5", "''", "'a'"),
    *("'yyyy'", "x'ff'", "true", "array()", "interval 1 day", "interval 1 month", "x -> x"),
    *("cast(null AS STRING)", "cast(null AS INT)", "date'9999-12-31'"),
]


@pytest.fixture
def survives(catalog):
    catalog.sql(spark_oracle.VIEW)
    frames = {"t": catalog.sql("SELECT * FROM t").collect()}
    catalog.sql(f"DROP VIEW t; {TABLE}")

    def check(statement):
        try:
            result = catalog.sql(statement, frames)
            if hasattr(result, "collect"):
                result.collect()
        except lh.LakehouseError as error:
            assert not str(error).startswith("Polars"), statement
        except BaseException as error:
            raise AssertionError(statement) from error

    return check


def mutations(seed, count):
    rng = random.Random(seed)
    for _ in range(count):
        tokens = list(rng.choice(TOKENS))
        for _ in range(rng.randint(1, 2)):
            at, other = rng.randrange(len(tokens) + 1), rng.choice(TOKENS)
            start = rng.randrange(len(other))
            new = rng.choice([[], [rng.choice(ODD)], other[start:][: rng.randint(1, 3)]])
            tokens[at : at + rng.choice([0, 1, 1, 2])] = new
        yield " ".join(tokens)


def calls(seed, count, functions):
    rng = random.Random(seed)
    operators = ["+", "-", "*", "/", "%", "div", "=", "<", "||", "&", "LIKE"]
    kinds = ["INT", "DECIMAL(38,9)", "STRING", "DATE", "TIMESTAMP", "BOOLEAN", "ARRAY<STRING>"]
    for _ in range(count):
        a, b, c = rng.choices(ARGUMENTS, k=3)
        call = f"{rng.choice(functions)}({', '.join([a, b, c][: rng.choice([1, 1, 2, 2, 3])])})"
        others = [f"({a}) {rng.choice(operators)} ({b})", f"cast({a} AS {rng.choice(kinds)})"]
        over = f"{call} OVER ({rng.choice(['', f'ORDER BY {c}', f'PARTITION BY {c}'])})"
        yield f"SELECT {rng.choice([call] * 6 + others + [over])} FROM t"


@pytest.mark.parametrize("seed", SEEDS)
def test_damaged_statements(survives, seed):
    for statement in mutations(seed, 400):
        survives(statement)


@pytest.mark.parametrize("seed", SEEDS)
def test_functions_and_operators_with_any_arguments(catalog, survives, seed):
    functions = catalog.sql("SHOW FUNCTIONS").collect()["function"].to_list()
    for statement in calls(seed, 400, functions):
        survives(statement)
