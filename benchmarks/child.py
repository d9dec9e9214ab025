"""Work in a new process. This module imports no peer, whose memory would count as ours."""

import multiprocessing
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import polars as pl

import lakehouse as lh
from benchmarks.timing import timed

T = TypeVar("T")
SPAWN = multiprocessing.get_context("spawn")  # Polars hangs after a fork.


@dataclass(frozen=True)
class Cost:
    milliseconds: float
    peak_bytes: int


def in_new_process(work: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, SPAWN) as pool:
        return pool.submit(work, *arguments).result()


def cost(step: Callable[..., T], path: Path, *arguments: object) -> tuple[Cost, T]:
    """Of `step(table, *arguments)`, and of all that this process did before. Linux only."""
    took, outcome = timed(step, lh.open_table(path), *arguments)
    # getrusage would not do: its peak starts at that of the parent.
    (peak,) = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return Cost(took, int(peak) * 1024), outcome


def upsert_each(table: lh.Table, batches: list[pl.LazyFrame]) -> None:
    for batch in batches:
        table.upsert(batch)


def stream_out(table: lh.Table) -> int:
    return sum(batch.height for batch in table.scan().collect_batches())


def compact_fully(table: lh.Table) -> None:
    table.compact(full=True)
