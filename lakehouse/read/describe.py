"""A table's timeline, files and tablets as frames."""

import polars as pl

from lakehouse.format.snapshot import Snapshot
from lakehouse.format.store import Store
from lakehouse.read.filescan import FileScan
from lakehouse.read.settle import settle
from timeline import archive


def summary(snapshot: Snapshot) -> str:
    definition = snapshot.definition
    levels = (level.spec(definition.schema) for level in definition.partitioning.levels)
    facts = {
        "key": definition.key,
        "precombine": definition.precombine,
        "partitioned by": list(map(str, levels)),
        "columns": [f"{name} {dtype}" for name, dtype in definition.schema.types.items()],
    }
    listed = (
        f"{label} ({', '.join(items[:12])}{', ...' * (len(items) > 12)})"
        for label, items in facts.items()
        if items
    )
    return ", ".join([definition.table_type, f"version {snapshot.version}", *listed])


def history(store: Store, limit: int | None) -> pl.DataFrame:
    last = store.latest().version
    first = 0 if limit is None else max(last - limit + 1, 0)
    rows = [
        (each.version, each.time, each.action, each.details["operation"], each.details["rows"])
        for each in archive.history(store.timeline, first, last)
    ]
    types = {"version": pl.Int64, "time": pl.Int64, "action": pl.String, "operation": pl.String}
    frame = pl.DataFrame(rows, schema={**types, "rows": pl.Int64}, orient="row")
    return frame.cast({"time": pl.Datetime("us", "UTC")})


def files(snapshot: Snapshot) -> pl.DataFrame:
    frame = snapshot.file_frame("kind", "tablet", "sequence", "rows", "bytes")
    pending = (pl.col("sequence") > snapshot.settled_through).alias("pending")
    return frame.select("path", "kind", "tablet", pending, "rows", "dead_rows", "bytes")


def partitions(snapshot: Snapshot) -> pl.DataFrame:
    """A log that tablets share counts for each one that has live rows in it, by those rows."""
    view = settle(snapshot)
    definition = view.definition
    owned = files(view).filter(pl.col("tablet").is_not_null()).drop("path", "pending")
    shares = []
    for file in view.files.where(pl.col("tablet").is_null() & (pl.col("kind") == "log")):
        rows = FileScan(view, [file]).lazy(definition.partitioning.columns).collect()
        tablets = definition.partitioning.tablets(rows, definition.schema)
        shares += [
            ("log", tablet, len(at), 0, file.bytes * len(at) // rows.height)
            for tablet, at in tablets.items()
        ]
    is_log, live = pl.col("kind") == "log", pl.col("rows") - pl.col("dead_rows")
    return (
        owned.vstack(pl.DataFrame(shares, schema=owned.schema, orient="row"))
        .group_by("tablet")
        .agg(
            base_files=(~is_log).sum().cast(pl.Int64),
            log_files=is_log.sum().cast(pl.Int64),
            rows=live.sum(),
            log_rows=live.filter(is_log).sum(),
            dead_rows=pl.col("dead_rows").sum(),
            bytes=pl.col("bytes").sum(),
        )
        .sort("tablet")
    )
