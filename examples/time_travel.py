"""Find what a bad load did, and undo it."""

import tempfile

import polars as pl

import lakehouse as lh

with tempfile.TemporaryDirectory() as folder:
    prices = lh.create_table(folder, {"sku": pl.String, "cents": pl.Int64}, primary_key="sku")
    prices.upsert([{"sku": "tea", "cents": 350}, {"sku": "jam", "cents": 420}])
    prices.savepoint("before-load")

    bad = prices.upsert([{"sku": "tea", "cents": 3}, {"sku": "", "cents": 0}])

    print("now:", prices.get("tea").rows())
    print("before:", prices.get("tea", as_of="before-load").rows())
    print(prices.changes(since="before-load").sort("sku", "cents").collect())

    prices.restore("before-load")  # A new commit: the bad version can still be read.
    print("restored:", prices.scan().sort("sku").collect().rows())
    print("the bad version:", prices.scan(as_of=bad.version).collect().height, "rows")
    print(prices.history())
