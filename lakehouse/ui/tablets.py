"""The picture of tablet sizes: one bar a tablet, split by what compaction would do to it."""

from dataclasses import dataclass

import polars as pl

MAX_BARS = 64


@dataclass(frozen=True)
class Bar:
    # None stands for the logs that several tablets share.
    tablet: str | None
    files: int
    rows: int
    bytes: int
    # Each part's name, left edge and width, in percent of the largest tablet.
    parts: tuple[tuple[str, float, float], ...]
    backlog: float


def tablet_bars(files: pl.DataFrame) -> tuple[list[Bar], int]:
    """The bars of the largest tablets, in the order of their names, and how many are left out."""
    size, pending = pl.col("bytes"), pl.col("pending")
    dead = size * pl.col("dead_rows") / pl.col("rows").clip(1)
    is_log = pl.col("kind") == "log"
    parts = {
        "base": (size - dead).filter(~is_log & ~pending).sum(),
        "log": (size - dead).filter(is_log & ~pending).sum(),
        "pending": (size - dead).filter(pending).sum(),
        "dead": dead.sum(),
    }
    tablets = files.group_by("tablet").agg(
        size.sum(),
        files=pl.len(),
        rows=(pl.col("rows") - pl.col("dead_rows")).filter(pl.col("kind") != "deletes").sum(),
        **parts,
    )
    shown = tablets.top_k(MAX_BARS, by=[pl.col("tablet").is_null(), "bytes", "tablet"])
    # Padded numbers sort bucket 2 before bucket 10.
    name = pl.col("tablet").str.replace_all(r"[0-9]+", "0" * 20 + "${0}")
    shown = shown.sort(name.str.replace_all(r"0*([0-9]{20})", "${1}"), nulls_last=True)
    largest = max(shown["bytes"], default=1)
    bars = []
    for row in shown.iter_rows(named=True):
        edge, pieces = 0.0, []
        for part in parts:
            width = 100 * row[part] / largest
            if width:
                pieces.append((part, round(edge, 3), round(width, 3)))
            edge += width
        backlog = 1 - row["base"] / row["bytes"]
        bars.append(
            Bar(row["tablet"], row["files"], row["rows"], row["bytes"], tuple(pieces), backlog)
        )
    return bars, tablets.height - len(bars)
