"""SQL against the same work through the API, and a VALUES list against sqlglot's own parse."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import sqlglot
import typer
from polars.testing import assert_frame_equal

import lakehouse as lh
from benchmarks.timing import paired, timed

Work = Callable[[lh.Catalog], object]


@dataclass(frozen=True)
class Case:
    name: str
    statement: str
    api: Callable[[lh.Table], object]


def orders(ids: np.ndarray, stamp: int) -> pl.DataFrame:
    random = np.random.default_rng(stamp)
    return pl.DataFrame(
        {
            "id": ids,
            "customer": random.integers(0, 100_000, len(ids)),
            "price": random.random(len(ids)),
        }
    ).with_columns(
        ts=pl.lit(stamp, pl.Int64),
        status=pl.format("status {}", pl.col("customer") % 7),
        note=pl.format("order {} of customer {}", "id", "customer"),
    )


def cases(new: pl.DataFrame) -> list[Case]:
    price, customer = pl.col("price"), pl.col("customer")

    def merge(stored: pl.LazyFrame) -> tuple[pl.LazyFrame, None]:
        pairs = new.lazy().join(stored.select("id", old="price"), on="id", how="left")
        return pairs.filter((price > pl.col("old")).fill_null(True)).drop("old"), None

    return [
        Case("Scan", "SELECT * FROM t", lambda t: t.scan()),
        Case(
            "Filter",
            "SELECT id, note FROM t WHERE price < 0.1 AND status = 'status 3'",
            lambda t: t.scan().filter(price < 0.1, status="status 3").select("id", "note"),
        ),
        Case(
            "Group by",
            "SELECT status, count(*) n, sum(price) total, max(id) id FROM t GROUP BY status",
            lambda t: (
                t.scan().group_by("status").agg(n=pl.len(), total=price.sum(), id=pl.max("id"))
            ),
        ),
        Case(
            "Join",
            "SELECT t.id, t.note, new.price FROM t JOIN new ON t.id = new.id",
            lambda t: t.scan().select("id", "note").join(new.lazy().select("id", "price"), on="id"),
        ),
        Case("INSERT", "INSERT INTO t SELECT * FROM new", lambda t: t.upsert(new)),
        Case(
            "UPDATE",
            "UPDATE t SET price = price * 2, ts = ts + 1 WHERE customer < 10000",
            lambda t: t.update_where(
                customer < 10_000, {"price": price * 2, "ts": pl.col("ts") + 1}
            ),
        ),
        Case("DELETE", "DELETE FROM t WHERE price < 0.1", lambda t: t.delete_where(price < 0.1)),
        Case(
            "MERGE",
            "MERGE INTO t USING new ON t.id = new.id "
            "WHEN MATCHED AND new.price > t.price THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *",
            lambda t: t.modify(merge, new.select("id")),
        ),
        Case(
            "MERGE that upserts",
            "MERGE INTO t USING new ON t.id = new.id "
            "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *",
            lambda t: t.upsert(new),
        ),
        Case(
            "MERGE of one column",
            "MERGE INTO t USING new ON t.id = new.id "
            "WHEN MATCHED THEN UPDATE SET price = new.price",
            lambda t: t.update(new.select("id", "price"), missing="ignore"),
        ),
    ]


class OnCopies:
    """Times work on a fresh copy of the warehouse, and keeps the query's rows or the table's."""

    def __init__(self, template: Path, work: Work) -> None:
        self._template, self._work = template, work
        self.rows = pl.DataFrame()

    def __call__(self) -> float:
        with TemporaryDirectory() as folder:
            catalog = lh.Catalog(shutil.copytree(self._template, Path(folder, "copy")))
            took, rows = timed(self._run, catalog)
            self.rows = catalog.table("t").scan().collect() if rows is None else rows
            return took

    def _run(self, catalog: lh.Catalog) -> pl.DataFrame | None:
        result = self._work(catalog)
        return result.collect() if isinstance(result, pl.LazyFrame) else None


def compare(template: Path, case: Case, new: pl.DataFrame, repeats: int) -> list[float]:
    sql = OnCopies(template, lambda catalog: catalog.sql(case.statement, {"new": new}))
    api = OnCopies(template, lambda catalog: case.api(catalog.table("t")))
    figures = paired((sql, api), repeats)
    assert_frame_equal(sql.rows.sort("id"), api.rows.sort("id"), check_dtypes=False)
    return figures


def values_list(template: Path, rows: pl.DataFrame, repeats: int) -> list[float]:
    statement = f"INSERT INTO t VALUES {', '.join(map(repr, rows.rows()))}"
    sql = OnCopies(template, lambda catalog: catalog.sql(statement))
    figures = paired((sql, lambda: timed(sqlglot.parse, statement, "spark")[0]), repeats)
    assert_frame_equal(sql.rows.join(rows, on="id", how="semi").sort("id"), rows, check_exact=True)
    return figures


def main(rows: int = 3_000_000, values: int = 10_000, repeats: int = 15) -> None:
    def report(name: str, against: str, ours: float, theirs: float, ratio: float) -> None:
        print(f"| {name} | {ours:,.0f} | {against} | {theirs:,.0f} | {ratio:.2f} |", flush=True)

    new = orders(np.arange(rows // 5, rows + rows // 5, 10), stamp=2)
    with TemporaryDirectory() as folder:
        data = orders(np.arange(rows), stamp=1)
        lh.Catalog(folder).create_table("t", data.schema, "id", precombine="ts").upsert(data)
        print("| Statement | SQL, ms | Against | ms | Ratio |\n| --- | ---: | --- | ---: | ---: |")
        for case in cases(new):
            report(case.name, "API", *compare(Path(folder), case, new, repeats))
        listed = orders(np.arange(values), stamp=3)
        report(
            f"INSERT of {values:,} VALUES",
            "sqlglot.parse",
            *values_list(Path(folder), listed, repeats),
        )


if __name__ == "__main__":
    typer.run(main)
