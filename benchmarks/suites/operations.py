"""Every operation of a table, on 1% of the rows and on 100."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from itertools import count

import polars as pl

import lakehouse as lh
from benchmarks.checking import Answer, WrongRows
from benchmarks.contest import Contest, contest
from benchmarks.data import KEY, KEY_KINDS, PRICE, QUERIES, Feed
from benchmarks.engines import KEYED, Lakehouse
from benchmarks.results import BASELINE, DELTA, OURS, PEERS, at_least, faster, within
from benchmarks.run import Run
from benchmarks.timing import in_turn, means, race, timed
from benchmarks.writes import WRITES, Inputs, Write

LARGE, SMALL = "1%", "100 rows"
ALTER = "alter, beside a table of 1,000 rows"
_SESSION_ROWS = {"background": 1_000_000, "manual": 1_000_000, "sync": 100}
_SESSION_TARGET = at_least(200_000, 1_000_000)
_SESSION_LOAD = "session into an empty table, background flush"
_MANUAL_FLUSH_ROWS = 250_000


def measure(run: Run) -> None:
    for kind in run.settings.keys:
        case = run.on(f"{kind} key")
        feed = Feed(run.settings.rows, KEY_KINDS[kind], run.settings.skew)
        _writes(case, feed)
        if OURS in run.settings.engines:
            reads, sessions = (_changes_and_gets, _patched_reads), (_sessions, _session_load)
            for part in (*reads, *sessions, _alter, _upkeep):
                with contest(case, feed, (Lakehouse,)) as tables:
                    part(case, tables)


def _sizes(feed: Feed) -> dict[str, int]:
    return {LARGE: feed.one_percent, SMALL: 100}


def _writes(run: Run, feed: Feed) -> None:
    """One after another on the same tables. An engine that skips a write is out from there on."""
    plan = [
        (write, size)
        for contested in (True, False)
        for size in (LARGE, SMALL)
        for write in WRITES
        if (len(write.calls) > 1) == contested and run.wants(f"{write.name}, {size}")
    ]
    if not plan:
        return
    with contest(run, feed, KEYED) as tables:
        tables.load()
        rows, seeds = feed.loaded, count()
        for write, size in plan:
            engines = [
                engine
                for name, engine in tables.engines.items()
                # deltalake rewrites as much for 100 rows as for 1%: once is slow enough.
                if name in write.calls and (name != DELTA or size == LARGE)
            ]
            tables.engines = {engine.name: engine for engine in engines}
            times: dict[str, list[float]] = {name: [] for name in tables.engines}
            for turn in range(run.rounds(3)):
                given = write.make_input(Inputs(feed, rows, _sizes(feed)[size], next(seeds)))
                for engine in in_turn(engines, turn):
                    native = engine.native(given) if isinstance(given, pl.DataFrame) else given
                    times[engine.name].append(timed(write.calls[engine.name], engine, native)[0])
                rows = write.answer(rows, given)
            _record_write(run, tables, write, size, Answer.of(rows), means(times))


def _record_write(
    run: Run, tables: Contest, write: Write, size: str, answer: Answer, times: dict[str, float]
) -> None:
    for name, engine in tables.engines.items():
        answer.check(name, engine.scan().collect())
    run.record(f"{write.name}, {size}", times, faster(PEERS, write.must if size == LARGE else None))


def _changes_and_gets(run: Run, tables: Contest) -> None:
    changes = {size: f"changes over an upsert of {size}, beside a scan" for size in (LARGE, SMALL)}
    gets = {size: f"get, {size}" for size in (LARGE, SMALL)}
    if not run.wants(*changes.values(), *gets.values()):
        return
    tables.load()
    engine, feed = tables.engines[OURS], tables.feed
    for size, must in ((LARGE, 1), (SMALL, 0.1)):
        before, since = feed.expected(), engine.handle.version
        tables.upserts(_sizes(feed)[size], 1)
        after, keys = feed.expected(), feed.batches[-1].select(KEY)
        old, new = (rows.join(keys, on=KEY, how="semi") for rows in (before, after))
        answers = {OURS: Answer.of(_net_changes(old, new)), BASELINE: Answer.of(after)}
        calls = {
            OURS: lambda since=since: engine.open().changes(since).collect(),
            BASELINE: lambda: engine.scan().collect(),
        }
        times = race(
            calls, lambda name, rows, of=answers: of[name].check(name, rows), tables.repeats
        )
        run.record(changes[size], times, within((BASELINE,), must))
        get = {OURS: lambda keys=keys: engine.open().get(keys)}
        run.record(gets[size], race(get, Answer.of(new).check, tables.repeats))


def _net_changes(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    changed = new.join(old, on=new.columns, how="anti")
    parts = {
        "insert": changed.join(old, on=KEY, how="anti"),
        "update_postimage": changed.join(old, on=KEY, how="semi"),
        "update_preimage": old.join(changed, on=KEY, how="semi"),
    }
    return pl.concat(rows.with_columns(_change_type=pl.lit(kind)) for kind, rows in parts.items())


def _patched_reads(run: Run, tables: Contest) -> None:
    reads = {
        f"{name} after a partial update of 1% in its column, beside before": QUERIES[name]
        for name in ("full scan", "group-by")
    }
    if not run.wants(*reads):
        return
    tables.load()
    engine, before = tables.engines[OURS], tables.feed.loaded
    version = engine.handle.version
    given = before.sample(tables.feed.one_percent, seed=0).select(KEY, -pl.col(PRICE))
    engine.handle.update(given)
    rows = {OURS: before.update(given, on=KEY), BASELINE: before}
    for name, query in reads.items():
        answers = {side: Answer.of(query(each.lazy())) for side, each in rows.items()}
        calls = {
            OURS: partial(engine.query, query),
            BASELINE: lambda query=query: query(engine.open().scan(version)).collect(),
        }
        times = race(calls, lambda side, got, of=answers: of[side].check(side, got), tables.repeats)
        run.record(name, times, within((BASELINE,), 1.35))


def _sessions(run: Run, tables: Contest) -> None:
    """From the first row to the end of `close`, so every row is durable.

    Each on a table of its own, and long enough to pay for a rewrite of the base files.
    """
    names = {flush: f"session, {flush} flush" for flush in _SESSION_ROWS}
    if not run.wants(*names.values()):
        return
    for flush, name in names.items():
        tables.load()
        rows = tables.feed.batch(run.settings.scaled(_SESSION_ROWS[flush], 20)).to_dicts()
        took, _ = timed(_write_singly, tables.engines[OURS].handle, flush, rows)
        Answer.of(tables.feed.expected()).check(OURS, tables.engines[OURS].scan())
        targets = () if flush == "sync" else (_SESSION_TARGET,)
        run.record(name, {OURS: len(rows) / took * 1000}, *targets, unit="rows/s")


def _session_load(run: Run, tables: Contest) -> None:
    if not run.wants(_SESSION_LOAD):
        return
    engine = tables.engines[OURS]
    given = tables.feed.loaded.head(run.settings.scaled(_SESSION_ROWS["background"], 20))
    engine.load(given.clear())
    took, _ = timed(_write_singly, engine.handle, "background", given.to_dicts())
    Answer.of(given).check(OURS, engine.scan())
    run.record(_SESSION_LOAD, {OURS: given.height / took * 1000}, _SESSION_TARGET, unit="rows/s")


def _write_singly(table: lh.Table, flush: str, rows: list[dict[str, object]]) -> None:
    with table.session(flush) as session:
        for start in range(0, len(rows), _MANUAL_FLUSH_ROWS):
            for row in rows[start : start + _MANUAL_FLUSH_ROWS]:
                session.upsert(row)
            if flush == "manual":
                session.flush()


def _alter(run: Run, tables: Contest) -> None:
    if not run.wants(ALTER):
        return
    tables.load()
    large = tables.engines[OURS]
    small = Lakehouse(large.path.parent / BASELINE, large.layout)
    small.load(tables.feed.loaded.head(1000))
    calls = {
        OURS: partial(_alter_twice, large.handle),
        BASELINE: partial(_alter_twice, small.handle),
    }
    times = race(calls, lambda *_: None, 3 * tables.repeats)
    tables.check([OURS])
    run.record(ALTER, {name: took / 2 for name, took in times.items()}, within((BASELINE,), 1.5))


def _alter_twice(table: lh.Table) -> None:
    with table.alter() as change:
        change.add_column("note", pl.String)
        change.rename_column("o_clerk", "clerk")
    with table.alter() as change:
        change.drop_column("note")
        change.rename_column("clerk", "o_clerk")


def _verify(table: lh.Table) -> None:
    if problems := table.verify().problems:
        raise WrongRows(f"{OURS} does not verify: {problems[0]}")


def _upkeep(run: Run, tables: Contest) -> None:
    """In this order, after three upserts of 1%. None of them changes the rows."""
    steps: dict[str, Callable[[lh.Table], object]] = {
        "savepoint": lambda table: table.savepoint("upserted"),
        "full compaction": lambda table: table.compact(full=True),
        "repartition into 16 buckets": lambda table: table.repartition([lh.Bucket(KEY, 16)]),
        "restore": lambda table: table.restore("upserted"),
        "clean": lambda table: table.clean(retain=timedelta(0)),
        "verify": _verify,
    }
    if not run.wants(*steps):
        return
    tables.load()
    tables.upserts(tables.feed.one_percent, 3)
    for name, step in steps.items():
        took, _ = timed(step, tables.engines[OURS].handle)
        tables.check([OURS])
        run.record(name, {OURS: took})
