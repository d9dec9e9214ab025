"""Load, upserts and reads of TPC-H orders, for each kind of key."""

from contextlib import ExitStack

from benchmarks.contest import Contest, contest
from benchmarks.data import KEY_KINDS, QUERIES, Feed
from benchmarks.engines import KEYED, CopyOnWrite, Delta, Parquet
from benchmarks.results import DELTA, LANCE, PARQUET, PEERS, at_most, faster, within
from benchmarks.run import Run

LOAD, BYTES = "load", "bytes after load"
UPSERT, UPSERT_AND_QUERY = "MOR upsert of 1%", "MOR upsert of 1% and a fresh group-by"
SMALL_UPSERT = "MOR upsert of 100 rows"
FRESH_KEY, WARM_KEY = "one key, fresh handle", "one key, warm handle"
SCANNED_KEY = "one key, fresh handle, peers through Polars"
COW, COW_RECENT = "COW upsert of 1%", "COW upsert of 1%, recent keys"
READS = {f"{name} after upserts": query for name, query in QUERIES.items()}
_AFTER_UPSERTS = (UPSERT, UPSERT_AND_QUERY, *READS, SCANNED_KEY, FRESH_KEY, WARM_KEY)


def measure(run: Run) -> None:
    for kind in run.settings.keys:
        case = run.on(f"{kind} key")
        feed = Feed(run.settings.rows, KEY_KINDS[kind], run.settings.skew)
        if case.wants(LOAD, BYTES, *_AFTER_UPSERTS, SMALL_UPSERT):
            with contest(case, feed, (*KEYED, Parquet)) as tables:
                _load(case, tables, in_order=kind == "integer")
                _merge_on_read(case, tables)
        _copy_on_write(case, feed)


def _load(run: Run, tables: Contest, in_order: bool) -> None:
    times = tables.load(repeats=3 if run.wants(LOAD) else 1)
    if in_order:
        run.record(LOAD, times, faster(PEERS, 1), within((PARQUET,), aim=1))
    else:
        run.record(LOAD, times, faster(PEERS, 0.5, 1))
    sizes = {name: engine.stored_bytes() / 1e6 for name, engine in tables.engines.items()}
    run.record(BYTES, sizes, within((DELTA,), 1, 0.7), unit="MB")


def _merge_on_read(run: Run, tables: Contest) -> None:
    if run.wants(*_AFTER_UPSERTS):
        times = tables.upserts(tables.feed.one_percent, run.rounds(10), query=True)
        run.record(UPSERT, times.upsert, faster((LANCE,), 2, 4), faster((DELTA,), 25))
        run.record(UPSERT_AND_QUERY, times.upsert_and_query, faster(PEERS, 2, 3))
    for name, query in READS.items():
        if run.wants(name):
            run.record(name, tables.read(query), within((PARQUET,), 1.35, 1.1))
    if run.wants(SCANNED_KEY, FRESH_KEY, WARM_KEY):
        with ExitStack() as stack:
            for engine in tables.engines.values():
                stack.enter_context(engine.tuned_for_lookups())
            run.record(SCANNED_KEY, tables.lookups(False, peers_scan=True), faster(PEERS, 4, 10))
            run.record(FRESH_KEY, tables.lookups(warm=False), faster(PEERS, 4, 10))
            run.record(WARM_KEY, tables.lookups(warm=True), faster(PEERS), at_most(None, 1))
    if run.wants(SMALL_UPSERT):
        times = tables.upserts(100, 4 * run.rounds(10), delta_rounds=2)
        run.record(SMALL_UPSERT, times.upsert, faster((LANCE,), 10))


def _copy_on_write(run: Run, feed: Feed) -> None:
    for name, recent, must, aim in ((COW, False, 1.4, 2), (COW_RECENT, True, None, 5)):
        if run.wants(name):
            with contest(run, feed, (CopyOnWrite, Delta)) as tables:
                tables.load()
                times = tables.upserts(feed.one_percent, min(run.rounds(3), 3), recent=recent)
            run.record(name, times.upsert, faster((DELTA,), must, aim))
