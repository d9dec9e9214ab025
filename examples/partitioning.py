"""Hash, range and multilevel partitioning, and a range that is added later."""

import tempfile

import polars as pl

import lakehouse as lh

rows = pl.select(id=pl.int_range(100), region=pl.Series(["eu", "us"] * 50))
decades = lh.Range("id", bounds=[(low, low + 10) for low in range(0, 100, 10)])
layouts = {
    "by_hash": lh.Bucket("id", 4),
    "by_range": decades,
    "multilevel": ["region", lh.Range("id", splits=[50]), lh.Bucket("id", 2)],
}

with tempfile.TemporaryDirectory() as folder:
    catalog = lh.Catalog(folder)
    for name, partition_by in layouts.items():
        table = catalog.create_table(name, rows.schema, "id", partition_by=partition_by)
        table.insert(rows)
        print(f"{name}: {table.partitions().height} tablets")

    with pl.Config(fmt_str_lengths=50):
        print(catalog.table("multilevel").partitions().select("tablet", "rows"))

    table, newcomer = catalog.table("by_range"), [{"id": 115, "region": "eu"}]
    try:
        table.insert(newcomer)
    except lh.DataError as error:
        print("refused:", error)

    with table.alter() as change:
        change.add_range(110, 120)
        change.drop_range(0, 10)  # Deletes its rows.
    table.insert(newcomer)
    ids = table.scan().collect()["id"]
    print(f"ids now run from {ids.min()} to {ids.max()}")
