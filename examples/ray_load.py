"""Loads, corrects, compacts and reads a table on Ray.

python examples/ray_load.py /tmp/readings [--address auto]
"""

import argparse

import polars as pl
import ray

import lakehouse as lh
from lakehouse.connectors.ray import ray_executor, read_lakehouse, write_lakehouse

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table", help="a place that every worker can reach")
parser.add_argument("--address", help="a running cluster; by default Ray starts a local one")
options = parser.parse_args()

table = lh.create_table(
    options.table,
    {"id": pl.Int64, "revision": pl.Int64, "value": pl.Float64},
    primary_key="id",
    precombine="revision",
    partition_by=lh.Bucket("id", 4),
    exist_ok=True,
)

with ray_executor(options.address) as executor:
    readings = ray.data.range(20_000).map_batches(
        lambda batch: {"id": batch["id"], "revision": batch["id"] * 0, "value": batch["id"] / 10}
    )
    write_lakehouse(readings, table)

    corrections = pl.select(id=pl.int_range(1000), revision=1, value=0.0)
    table.upsert(corrections, executor=executor)
    table.compact(full=True, executor=executor)

    corrected = read_lakehouse(table, where=pl.col("revision") > 0)
    print(f"{read_lakehouse(table).count()} rows, {corrected.count()} of them corrected")
