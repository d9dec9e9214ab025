"""Spark's answers to the queries of spark_cases.sql.

`python -m tests.sql.spark_oracle` asks Spark about new cases and rewrites spark_answers.jsonl.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

ANSWERS = Path(__file__).with_name("spark_answers.jsonl")
VIEW = """
CREATE OR REPLACE TEMPORARY VIEW t AS SELECT * FROM VALUES
  (1, 1, 3, 10L, 1.25, 2.5D, 'Ab', date'2020-01-31', timestamp'2020-01-31 23:30:15.5',
   array(3, 1, 3), map('k', 1), named_struct('x', 1, 'y', 'p')),
  (2, 1, -7, -7L, -20.35, -0.1D, ' héllo wORLD ', date'2021-01-03', timestamp'1969-12-31 23:59:59',
   array(2, null), map('j', 2, 'k', null), named_struct('x', 2, 'y', null)),
  (3, 2, 1, 3000000000L, 0.05, double('nan'), '', date'2020-02-29', timestamp'2020-02-29',
   array(), map('z', 3), named_struct('x', 1, 'y', 'q')),
  (4, null, null, null, null, null, null, null, null, null, null, null),
  (5, 2, 6, null, 7.00, 1e10, '12', date'1999-12-31', timestamp'2021-06-01 12:00:00',
   array(1), map('k', 5), named_struct('x', null, 'y', 'r'))
AS v(k, g, i, l, d, f, s, day, ts, a, m, r)
"""


def cases() -> list[str]:
    def query(line: str) -> str:
        if line.startswith("@"):
            return f"SELECT{line[1:]}" + ("" if " FROM t" in line else " FROM t")
        return line if line.startswith(("SELECT", "WITH", "VALUES", "SET")) else f"SELECT {line}"

    lines = Path(__file__).with_name("spark_cases.sql").read_text("utf-8").splitlines()
    return [query(line) for line in lines if not line.startswith("--")]


def recorded() -> dict[str, dict]:
    lines = ANSWERS.read_text("utf-8").splitlines() if ANSWERS.exists() else []
    return dict(map(json.loads, lines))


def answer(query: str, types: list[str], rows: Iterable[Iterable]) -> dict:
    """A result in a form that JSON keeps, with its rows sorted unless the query orders them."""
    cells = [[_plain(cell) for cell in row] for row in rows]
    ordered = "ORDER BY" in query.rpartition(")")[2] or "ORDER BY max" in query
    # Spark's interval types also name their first and last field.
    types = [name.partition(" ")[0] for name in types]
    return {"types": types, "rows": cells if ordered else sorted(cells, key=json.dumps)}


def _plain(cell: object) -> object:
    if hasattr(cell, "asDict"):
        cell = cell.asDict()
    if isinstance(cell, dict):
        return [[_plain(key), _plain(value)] for key, value in cell.items()]
    if isinstance(cell, list):
        return [_plain(item) for item in cell]
    if isinstance(cell, datetime) and cell.tzinfo:
        return str(cell.astimezone(UTC))
    return cell if isinstance(cell, int | str | None) else str(cell)


@contextmanager
def spark_session() -> Iterator:
    from pyspark.sql import SparkSession

    with TemporaryDirectory() as folder:
        settings = {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "OFF",
            "spark.sql.shuffle.partitions": "1",
            "spark.sql.codegen.wholeStage": "false",
            "spark.sql.adaptive.enabled": "false",
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
            "spark.sql.warehouse.dir": folder,
        }
        spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
        try:
            spark.sql(VIEW)
            yield spark
        finally:
            spark.stop()


def ask(spark, query: str) -> dict:
    from py4j.protocol import Py4JJavaError
    from pyspark.errors import PySparkException

    try:
        for statement in ["SET TIME ZONE 'UTC'", *query.split("; ")]:
            result = spark.sql(statement)
        rows = result.collect()
    except PySparkException as error:
        return {"error": error.getCondition()}
    except Py4JJavaError as error:
        return {"error": error.java_exception.getCondition()}
    types = [name for _, name in result.dtypes]

    def zoned(cell, kind):
        """PySpark gives an instant as this machine's local time."""
        return cell.astimezone() if cell and kind == "timestamp" else cell

    return answer(query, types, (map(zoned, row, types) for row in rows))


if __name__ == "__main__":
    known = recorded()
    with spark_session() as session, ANSWERS.open("w", encoding="utf-8") as file:
        for query in cases():
            pair = [query, known.get(query) or ask(session, query)]
            print(json.dumps(pair, ensure_ascii=False), file=file, flush=True)
