"""Other shapes of data and of use, each beside the best peer; and start-up times."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import polars as pl

from benchmarks.child import in_new_process
from benchmarks.contest import contest, upsert_time
from benchmarks.data import KEY, KEY_KINDS, PRICE, QUERIES, RANDOM_KEY, Feed, Layout, Shape
from benchmarks.engines import KEYED, Delta, Engine, Lakehouse, Lance, Unmaintained
from benchmarks.results import DELTA, LANCE, OURS, PARQUET, PEERS, faster, within
from benchmarks.run import Run, Settings
from benchmarks.timing import race

LOAD, PENDING = "load", "files left unsettled"
_READS = ("full scan", "group-by")
_IMPORTS = {OURS: "lakehouse", DELTA: "deltalake", LANCE: "lance", PARQUET: "polars"}

_key, _customer = pl.col(KEY), pl.col("o_custkey")
_MANY_COLUMNS = Shape(
    tuple(
        (pl.col("o_clerk"), (_customer * n) % 1000, (_key * n % 100_003) / 100)[n % 3].alias(
            f"c{n}"
        )
        for n in range(190)
    )
)
_COMPOSITE_KEY = Shape(layout=Layout(("o_clerk", "o_orderdate", KEY)))
_LONG_KEY = Shape(  # 200 characters, of which the first 40 are the same in every row.
    (
        pl.concat_str(pl.lit("tenants/eu-west/accounts/archive/orders/"), *[RANDOM_KEY] * 5).alias(
            KEY
        ),
    )
)
_NESTED = Shape(
    (
        pl.col("o_comment").str.split(" ").alias("words"),
        pl.struct("o_clerk", "o_orderdate", total=pl.col(PRICE).cast(pl.Float64)).alias("sale"),
        pl.concat_list(pl.struct(item=_customer + n, count=_key % 7) for n in range(3)).alias(
            "lines"
        ),
    )
)


@dataclass(frozen=True)
class Case:
    name: str
    rows: int
    shape: Shape
    recent: bool = False
    write_time: Callable[[Engine, pl.DataFrame], float] = upsert_time
    pending: bool = False  # Small upserts, to a table that is left to a compaction service.


def _cases(settings: Settings) -> list[Case]:
    rows, partitions = max(settings.rows // 3, 1000), settings.scaled(1000, 10)
    partitioned = Shape(((_customer % partitions).alias("part"),), Layout(partition="part"))
    cases = [
        Case("200 columns", max(rows // 10, 1000), _MANY_COLUMNS),
        Case("composite key", rows, _COMPOSITE_KEY),
        Case("200-character key", rows, _LONG_KEY),
        Case("nested values", rows, _NESTED),
        Case(f"{partitions:,} partitions", rows, partitioned),
    ]
    for kind in settings.keys:
        shape, key = KEY_KINDS[kind], f"{kind} key"
        cases += [
            Case(f"recent updates, {key}", rows, shape, recent=True),
            Case(f"new writer process, {key}", rows, shape, write_time=_upsert_in_new_process),
            Case(f"logs pending, {key}", rows, shape, pending=True),
            Case(f"small table, {key}", min(settings.rows, 10_000), shape),
        ]
        if settings.huge:
            cases.append(Case(f"large table, {key}", 10 * settings.rows, shape))
    return cases


def _upsert_in_new_process(engine: Engine, batch: pl.DataFrame) -> float:
    """Opening the table is timed, and importing is not."""
    return in_new_process(upsert_time, engine, batch)


def measure(run: Run) -> None:
    for case in _cases(run.settings):
        _measure_case(run.on(f"{case.name}, {case.rows:,} rows"), case)
    _start_up(run)


def _measure_case(run: Run, case: Case) -> None:
    upsert = "upsert of 100 rows" if case.pending else "upsert of 1%"
    if not run.wants(LOAD, upsert, *_READS, *[PENDING] * case.pending):
        return
    feed = Feed(case.rows, case.shape, run.settings.skew)
    with contest(run, feed, (Unmaintained, Delta, Lance) if case.pending else KEYED) as tables:
        run.record(LOAD, tables.load(), faster(PEERS))  # The peers' loads know no key.
        size, rounds = (100, run.rounds(8)) if case.pending else (feed.one_percent, run.rounds(3))
        times = tables.upserts(size, rounds, recent=case.recent, write_time=case.write_time)
        run.record(upsert, times.upsert, faster(PEERS, 1))
        if case.pending and OURS in tables.engines:
            pending = tables.engines[OURS].handle.files()["pending"].sum()
            run.record(PENDING, {OURS: pending}, unit="files")
        for name in _READS:
            if run.wants(name):
                run.record(name, tables.read(QUERIES[name]), within(PEERS, 1.35))


def _python(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def _start_up(run: Run) -> None:
    def time(name: str, commands: dict[str, tuple[object, ...]]) -> None:
        if run.wants(name):
            chosen = commands.keys() & run.settings.engines
            calls = {each: partial(_python, *commands[each]) for each in sorted(chosen)}
            run.record(name, race(calls, lambda *_: None, min(run.settings.repeats, 3)))

    # `import *` also pays for names that a package loads lazily.
    imports = {name: ("-c", f"from {module} import *") for name, module in _IMPORTS.items()}
    time("start Python and import; parquet is Polars", imports)
    time("lakehouse --help", {OURS: ("-m", "lakehouse", "--help")})
    with contest(run, Feed(1000, Shape()), (Lakehouse,)) as tables:
        tables.load()
        commands = {
            name: ("-m", "lakehouse", "info", engine.path)
            for name, engine in tables.engines.items()
        }
        time("lakehouse info", commands)
