"""Tables larger than memory should be, and metadata of 100,000 files and commits."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

import lakehouse as lh
from benchmarks import child, synthetic
from benchmarks.checking import Answer, WrongRows
from benchmarks.child import Cost, in_new_process
from benchmarks.data import KEY, ORDERING, Layout, StreamedFeed
from benchmarks.engines import Delta, Engine, Lakehouse
from benchmarks.results import BASELINE, DELTA, OURS, at_most, faster, within
from benchmarks.run import Run, scratch
from benchmarks.timing import race

_STEPS = ("streamed load with duplicates", "three upserts of 1%", "streamed scan", "compaction")


def measure(run: Run) -> None:
    _many_files(run)
    _many_commits(run)
    if OURS in run.settings.engines:
        # Random keys are the harder kind, and one kind takes minutes.
        kind = "random" if "random" in run.settings.keys else "integer"
        _many_rows(run.on(f"{kind} key"), kind)


def _many_rows(run: Run, kind: str) -> None:
    rows = run.settings.rows
    growth = {step: f"time per row, {step}, {10 * rows:,} rows beside {rows:,}" for step in _STEPS}
    if run.wants(*growth.values()):
        small, large = _life_cycle(run, rows, kind), _life_cycle(run, 10 * rows, kind)
        for step, name in growth.items():
            times = {
                OURS: large[step].milliseconds * 1e6 / (10 * rows),
                BASELINE: small[step].milliseconds * 1e6 / rows,
            }
            run.record(name, times, within((BASELINE,), 1.5), unit="ns")
    memory = {step: f"peak memory, {step}, {20 * rows:,} rows" for step in _STEPS}
    if run.wants(*memory.values()):
        for step, cost in _life_cycle(run, 20 * rows, kind).items():
            run.record(memory[step], {OURS: cost.peak_bytes / 1e9}, at_most(2, 1), unit="GB")


def _life_cycle(run: Run, rows: int, kind: str) -> dict[str, Cost]:
    """Each of `_STEPS` in a process of its own."""
    feed = StreamedFeed(rows, kind, run.settings.skew)
    with scratch() as folder:
        batches = []
        for number in range(4):
            feed.batch(feed.one_percent).write_parquet(file := folder / f"{number}.parquet")
            batches.append(pl.scan_parquet(file))
        path, duplicates = folder / OURS, batches.pop(0)
        table = lh.create_table(path, feed.source.collect_schema(), KEY, precombine=ORDERING)
        stream = pl.concat([feed.source, duplicates])
        load, _ = in_new_process(child.cost, child.upsert_each, path, [stream])
        upserts, _ = in_new_process(child.cost, child.upsert_each, path, batches)
        scan, streamed = in_new_process(child.cost, child.stream_out, path)
        compaction, _ = in_new_process(child.cost, child.compact_fully, path)
        answer = Answer.of(feed.expected())
        answer.check(OURS, table.scan())
    if streamed != answer.count:
        raise WrongRows(f"{OURS} streamed {streamed:,} rows, and Polars has {answer.count:,}")
    return dict(zip(_STEPS, (load, upserts, scan, compaction), strict=True))


def _real_rows() -> pl.DataFrame:
    rows = synthetic.FILES_PER_PARTITION * synthetic.ROWS_PER_FILE
    zero = pl.lit(0, pl.Int64)
    return pl.select(zero.alias(ORDERING), id=pl.int_range(rows), part=zero)


def _grown(
    run: Run, folder: Path, growers: Mapping[type[Engine], Callable[[Path, int], None]], size: int
) -> dict[str, Engine]:
    engines = {}
    for kind, grow in growers.items():
        if kind.name in run.settings.engines:
            engine = engines[kind.name] = kind(folder, Layout(("id",), "part"))
            engine.load(engine.native(_real_rows()))
            grow(engine.path, size)
    return engines


def _many_files(run: Run) -> None:
    files = run.settings.scaled(100_000, 100)
    partitions = files // synthetic.FILES_PER_PARTITION
    name = f"open and read one of {partitions:,} partitions, {files:,} files (synthetic metadata)"
    if not run.wants(name):
        return
    with scratch() as folder:
        growers = {Lakehouse: synthetic.add_files, Delta: synthetic.add_delta_files}
        calls = {
            engine.name: lambda engine=engine: engine.scan().filter(part=0).collect()
            for engine in _grown(run, folder, growers, files).values()
        }
        times = race(calls, Answer.of(_real_rows()).check, run.settings.repeats)
    run.record(name, times, faster((DELTA,), 1))


def _many_commits(run: Run) -> None:
    commits = run.settings.scaled(100_000, 200)
    run = run.on(f"{commits:,} synthetic commits")
    middle = commits // 2
    reads: dict[str, dict[str, Callable[[Path], pl.LazyFrame]]] = {
        "open and read": {OURS: lh.scan, DELTA: pl.scan_delta},
        "open and read an old version": {
            OURS: lambda path: lh.scan(path, as_of=middle),
            DELTA: lambda path: pl.scan_delta(path, version=middle),
        },
    }
    histories = {"history of the last 100": 100, "whole history": None}
    if not run.wants(*reads, *histories):
        return
    with scratch() as folder:
        growers = {Lakehouse: synthetic.add_commits, Delta: synthetic.add_delta_commits}
        engines = _grown(run, folder, growers, commits).values()
        for name, scans in reads.items():
            calls = {each.name: partial(_read, scans[each.name], each) for each in engines}
            times = race(calls, Answer.of(_real_rows()).check, run.settings.repeats)
            run.record(name, times, faster((DELTA,)))
        for name, limit in histories.items():
            if run.wants(name):
                calls = {each.name: partial(_history, each, limit) for each in engines}
                versions = pl.select(version=pl.int_range(commits + 1)).tail(limit or commits + 1)
                check = partial(_check_history, Answer.of(versions))
                times = race(calls, check, run.settings.repeats if limit else 1)
                run.record(name, times, faster((DELTA,)))


def _read(scan: Callable[[Path], pl.LazyFrame], engine: Engine) -> pl.DataFrame:
    return scan(engine.path).collect()


def _history(engine: Engine, limit: int | None) -> Any:
    commits = engine.open().history(limit)
    return list(commits) if engine.name == DELTA else commits  # deltalake reads as it yields.


def _check_history(answer: Answer, engine: str, history: Any) -> None:
    versions = history["version"] if engine == OURS else [each["version"] for each in history]
    answer.check(engine, pl.DataFrame({"version": versions}))
