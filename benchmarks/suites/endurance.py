"""Whether speed lasts: over many rounds, many commits, and a larger table."""

import os
from functools import partial

from benchmarks.checking import Answer
from benchmarks.contest import contest, upsert_time
from benchmarks.data import KEY_KINDS, QUERIES, Feed, Layout, StreamedFeed
from benchmarks.engines import KEYED, Lakehouse
from benchmarks.results import BASELINE, OURS, PEERS, faster, within
from benchmarks.run import Run, scratch
from benchmarks.timing import in_turn, means, race

# Lance advises compacting regularly, as each merge adds a fragment and deletion files.
_PEERS_COMPACT_EVERY = 10
_DELTA_ROUNDS = 5
LARGER = "upsert of 100 rows on 10 times the rows, beside the usual table"


def measure(run: Run) -> None:
    for kind in run.settings.keys:
        case = run.on(f"{kind} key")
        feed = Feed(run.settings.rows, KEY_KINDS[kind], run.settings.skew)
        _many_rounds(case, feed)
        if OURS in run.settings.engines:
            _many_commits(case, feed)
            _larger_table(case, kind)


def _many_rounds(run: Run, feed: Feed) -> None:
    rounds = run.rounds(100)
    note = f"{rounds} rounds with compaction; deltalake {min(rounds, _DELTA_ROUNDS)}"
    names = f"upsert of 1%, {note}", f"upsert of 1% and a fresh group-by, {note}"
    if not run.wants(*names):
        return
    with contest(run, feed, KEYED) as tables:
        tables.load()
        times = tables.upserts(
            feed.one_percent,
            rounds,
            query=True,
            delta_rounds=_DELTA_ROUNDS,
            maintain_every=min(_PEERS_COMPACT_EVERY, rounds),
        )
    run.record(names[0], times.upsert, faster(PEERS))
    run.record(names[1], times.upsert_and_query, faster(PEERS, 1.5, 3))


def _many_commits(run: Run, feed: Feed) -> None:
    commits = run.settings.scaled(5000, 5)
    write = f"upsert of 100 rows, mean of {commits:,}"
    reads = {
        f"open and {name} after {commits:,} commits, beside a fresh load": QUERIES[name]
        for name in ("full scan", "group-by")
    }
    if not run.wants(write, *reads):
        return
    with contest(run, feed, (Lakehouse,)) as tables:
        tables.load()
        run.record(write, tables.upserts(100, commits).upsert)
        aged, rows = tables.engines[OURS], feed.expected()
        fresh = Lakehouse(aged.path.parent / BASELINE, aged.layout)
        fresh.load(rows)
        for name, query in reads.items():
            calls = {OURS: partial(aged.query, query), BASELINE: partial(fresh.query, query)}
            times = race(calls, Answer.of(query(rows.lazy())).check, tables.repeats)
            run.record(name, times, within((BASELINE,), 1.5))


def _larger_table(run: Run, kind: str) -> None:
    if not run.wants(LARGER):
        return
    rows, skew = run.settings.rows, run.settings.skew
    feeds = {OURS: StreamedFeed(10 * rows, kind, skew), BASELINE: StreamedFeed(rows, kind, skew)}
    with scratch() as folder:
        engines = {name: Lakehouse(folder / name, Layout()) for name in feeds}
        for name, engine in engines.items():
            engine.load(feeds[name].source)
        os.sync()
        times: dict[str, list[float]] = {name: [] for name in feeds}
        for turn in range(3 * run.rounds(100)):
            for name in in_turn(feeds, turn):
                times[name].append(upsert_time(engines[name], feeds[name].batch(100)))
        for name, engine in engines.items():
            Answer.of(feeds[name].expected()).check(name, engine.scan())
    run.record(LARGER, means(times), within((BASELINE,), 1.5, 1.1))
