"""Builds a table with every kind of file and action.

`python -m tests.frozen.build tests/frozen/vN.zip` stores one for a new format version. The
stored ones are never built again: they stand for what users have.
"""

import shutil
import sys
import tempfile
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

import lakehouse as lh
from lakehouse.format import masks
from lakehouse.read import settle
from timeline import archive, paths

SCHEMA = {
    "shop": pl.String,
    "id": pl.Int32,
    "ts": pl.Int64,
    "day": pl.Date,
    "price": pl.Decimal(10, 2),
    "tags": pl.List(pl.String),
    "note": pl.String,
    "junk": pl.Binary,
}


def row(id, ts, **others):
    shop = ["eu/west", "us"][id % 2]
    values = {"day": date(2024, 1 + id % 3, 5), "price": Decimal(id) / 4, "tags": [shop] * (id % 3)}
    return {"shop": shop, "id": id, "ts": ts, **values, "note": f"n{ts}", **others}


def build(folder):
    """Writes `mor/` and `cow/`, and beside each the rows of every version that can be read."""
    levels = ["shop", lh.Range("day", every="1mo"), lh.Range("id", splits=[20]), lh.Bucket("id", 2)]
    for table_type in ("mor", "cow"):
        table = lh.create_table(
            folder / table_type,
            SCHEMA,
            ["shop", "id"],
            precombine="ts",
            table_type=table_type,
            partition_by=levels if table_type == "mor" else lh.Bucket(["shop", "id"], 2),
            defaults={"note": "none"},
            not_null="note",
            auto_compact=False,
        )
        with pytest.MonkeyPatch.context() as patch:
            fill(table, patch)
        for version in range(table.version + 1):
            try:
                rows = table.scan(version).collect().sort("shop", "id")
            except lh.NotFoundError:
                continue
            rows.write_parquet(folder / f"{table_type}-v{version}.parquet")


def fill(table, patch):
    table.upsert([row(id, 1) for id in range(40)], batch_id=("feed", 1, "offset 40"))
    table.savepoint("loaded")
    for number in range(paths.SHARD if table.table_type == "mor" else 0):
        table.upsert([], batch_id=("idle", number))  # Enough commits for an archive.
    with pytest.MonkeyPatch.context() as full:
        full.setattr(masks, "_ROWS_IN_COMMIT", 0)
        table.upsert([row(id, 2) for id in range(0, 40, 7)])
    with pytest.MonkeyPatch.context() as aged:
        aged.setattr(archive, "_COMMIT_FILE_LIFETIME", 0)
        table.clean(timedelta(0))
    table.apply_changes([{**row(3, 5), "op": "d"}, {**row(4, 5), "op": "u"}])
    table.update_where(pl.col("id") < 25, {"price": pl.col("price") + 1, "note": "patched"})
    table.update([{"shop": "us", "id": 1, "price": None}])
    if table.table_type == "mor":
        table.repartition(table.partition_by[::-1])
    table.publish("delta")
    with table.alter() as change:
        change.rename_column("note", "remark")
        change.drop_column("junk")
        change.widen_column("id", pl.Int64)
        change.add_column("note", pl.Datetime("us", "UTC"), datetime(2020, 1, 1, tzinfo=UTC))
        change.add_column("place", pl.Struct({"x": pl.Float64}), {"x": 1.5})
    before = table.version
    table.delete_where(pl.col("id") > 10)
    table.restore(before)
    table.update([{"shop": "us", "id": 5, "remark": "changed"}])
    table.compact(full=True)
    table.delete_where(pl.col("id") == 6)
    patch.setattr(settle, "STORED_PER_PENDING", 0)
    late = {"note": None, "place": None, "remark": "late"}
    table.upsert([row(3, 4, **late), row(8, 9, **late), row(9, 0, **late)])
    table.delete([("us", 11)])
    table.apply_changes([{"shop": "us", "id": 13, "ts": 7, "op": "d"}])
    table.update([{"shop": "eu/west", "id": 8, "ts": 0}])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        build(Path(scratch))
        shutil.make_archive(sys.argv[1].removesuffix(".zip"), "zip", scratch)
