"""Tables that need compaction."""

import polars as pl


def backlogged(catalog, name, rows=100, logs=3):
    """`rows` compacted rows, of which each of `logs` later commits replaced one."""
    schema = {"id": pl.Int64, "n": pl.Int64}
    table = catalog.create_table(name, schema, primary_key="id", auto_compact=False)
    table.upsert(pl.select(id=pl.int_range(rows)).with_columns(n=pl.col("id").hash(1) % 2**62))
    table.compact(full=True)
    for n in range(logs):
        table.upsert([{"id": n, "n": n}])
    return table


def log_files(table):
    return table.files().filter(kind="log").height


def break_timeline(folder):
    for path in folder.rglob("*"):
        if path.is_file():
            path.write_bytes(b"damaged")
