"""Spark reading a table, beside the same rows through a bare Python Arrow source.

python -m benchmarks.spark [--rows 3000000] [--rounds 3]
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql.datasource import DataSource, DataSourceReader, InputPartition
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import StructType

import lakehouse as lh
from lakehouse.connectors.spark import register
from tests.connectors.spark.session import local_spark

FILES = 4


class BareSource(DataSource):
    """The least that a Python source can do: a task a file, handed over batch by batch."""

    def schema(self) -> StructType:
        return from_arrow_schema(pq.read_schema(f"{self.options['path']}/0.parquet"))

    def reader(self, schema: StructType) -> DataSourceReader:
        return BareReader(self.options["path"], to_arrow_schema(schema, timezone="UTC"))


class BareReader(DataSourceReader):
    def __init__(self, folder: str, schema: pa.Schema) -> None:
        self.folder, self.schema = folder, schema

    def partitions(self) -> list[InputPartition]:
        return [InputPartition(f"{self.folder}/{n}.parquet") for n in range(FILES)]

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        return (each.cast(self.schema) for each in pq.ParquetFile(partition.value).iter_batches())


def make_rows(ids: pl.Series, ts: int) -> pl.DataFrame:
    number = pl.col("id")
    return ids.to_frame("id").with_columns(
        ts=pl.lit(ts, pl.Int64),
        customer=number * 7919 % 100_003,
        total=(number * 31 + ts) % 100_000 / 4,
        day=(number % 2400 + 8000).cast(pl.Date),
        note=pl.format("order note {}", number * 13 % 50_000),
    )


def make_table(uri: str, count: int) -> lh.Table:
    """A load, then three upserts of 1% that are spread over it."""
    rows = make_rows(pl.int_range(count, eager=True), 0)
    table = lh.create_table(uri, rows.schema, "id", precombine="ts")
    table.upsert(rows)
    for ts in (1, 2, 3):
        table.upsert(make_rows(pl.int_range(ts, count, 100, eager=True), ts))
    return table


def timed(load: Callable[[], DataFrame]) -> tuple[float, tuple[int, int]]:
    """Planning included. The checksum reads every cell."""
    start = time.perf_counter()
    (answer,) = load().selectExpr("count(*)", "bit_xor(xxhash64(*))").collect()
    return time.perf_counter() - start, tuple(answer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, local_spark(folder) as spark:
        table, plain = make_table(f"{folder}/orders", options.rows), Path(folder, "plain")
        plain.mkdir()
        for n, part in enumerate(table.scan().collect().iter_slices(-(-options.rows // FILES))):
            part.write_parquet(plain / f"{n}.parquet")
        register(spark)
        spark.dataSource.register(BareSource)
        loads = {
            "Bare Python Arrow source": lambda: spark.read.format("BareSource").load(str(plain)),
            "lakehouse": lambda: spark.read.format("lakehouse").load(table.uri),
            "Spark's own Parquet reader": lambda: spark.read.parquet(str(plain)),
        }
        # The first round warms the JVM and the Python workers.
        _, *rounds = [list(map(timed, loads.values())) for _ in range(options.rounds + 1)]
    (answer,) = {answer for results in rounds for _, answer in results}
    assert answer[0] == options.rows
    best = [min(seconds for seconds, _ in results) for results in zip(*rounds, strict=True)]
    print(f"| Reading {options.rows:,} rows | Seconds | To the bare source |\n| --- | --- | --- |")
    for name, seconds in zip(loads, best, strict=True):
        print(f"| {name} | {seconds:.2f} | {seconds / best[0]:.2f} |")


if __name__ == "__main__":
    main()
