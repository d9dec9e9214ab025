"""Requests, bytes and time on S3, with 30 ms added to each request.

The server is moto, which is slow with large objects, so the table has a tenth of the rows.
"""

from collections.abc import Callable
from functools import partial
from statistics import fmean

import fsspec

import lakehouse as lh
from benchmarks import synthetic
from benchmarks.checking import Answer
from benchmarks.contest import contest
from benchmarks.data import KEY, KEY_KINDS, ORDERING, QUERIES, Feed
from benchmarks.engines import Lakehouse
from benchmarks.results import OURS, Target, at_most
from benchmarks.run import Run
from benchmarks.slow_s3 import BUCKET, SlowS3, Traffic, slow_s3

_DELAY_SECONDS = 0.03
_TABLETS = 64
_REAL_COMMITS = 100
LOAD, SMALL_UPSERT, COMPACTION = "load", "upsert of 100 rows, warm handle", "full compaction"
GET = "one key, fresh handle"


def measure(run: Run) -> None:
    if OURS not in run.settings.engines:
        return
    rows = max(run.settings.rows // 10, 1000)
    with slow_s3() as s3:
        for kind in run.settings.keys:
            feed = Feed(rows, KEY_KINDS[kind], run.settings.skew)
            case = run.on(f"{kind} key, {rows:,} rows, {_TABLETS} tablets")
            _life_cycle(case, s3, feed, f"s3://{BUCKET}/{kind}")
        # Last, because moto's listings slow down with every object in the bucket.
        _many_commits(run, s3, feed, f"s3://{BUCKET}/aged")


def _record(run: Run, name: str, calls: list[Traffic], *request_targets: Target) -> None:
    requests = fmean(each.requests for each in calls)
    run.record(f"{name}: requests", {OURS: requests}, *request_targets, unit="requests")
    run.record(f"{name}: bytes", {OURS: fmean(each.bytes for each in calls) / 1000}, unit="kB")
    run.record(f"{name}: time", {OURS: fmean(each.milliseconds for each in calls)})


def _wants(run: Run, *names: str) -> bool:
    kinds = ("requests", "bytes", "time")
    return run.wants(*(f"{name}: {kind}" for name in names for kind in kinds))


def _life_cycle(run: Run, s3: SlowS3, feed: Feed, uri: str) -> None:
    if not _wants(run, LOAD, SMALL_UPSERT, *QUERIES, GET, COMPACTION):
        return
    table = lh.create_table(
        uri,
        feed.loaded.schema,
        KEY,
        precombine=ORDERING,
        partition_by=[lh.Bucket(KEY, _TABLETS)],
        storage_options=s3.options,
    )
    reopen = partial(lh.open_table, uri, s3.options)

    def write(name: str, calls: list[Callable[[], object]], *targets: Target) -> None:
        traffic = [s3.watch(call, _DELAY_SECONDS)[0] for call in calls]
        Answer.of(feed.expected()).check(OURS, reopen().scan())
        _record(run, name, traffic, *targets)

    write(LOAD, [partial(table.upsert, feed.loaded)])
    upserts = [partial(table.upsert, feed.batch(100)) for _ in range(run.rounds(50))]
    write(SMALL_UPSERT, upserts, at_most(6, 3))
    rows = feed.expected()
    row = rows.sample(seed=0)
    reads = {
        name: (lambda query=query: query(reopen().scan()).collect(), query(rows.lazy()))
        for name, query in QUERIES.items()
    }
    for name, (read, expected) in (reads | {GET: (lambda: reopen().get(row[[KEY]]), row)}).items():
        if _wants(run, name):
            traffic, found = s3.watch(read, _DELAY_SECONDS)
            Answer.of(expected).check(OURS, found)
            _record(run, name, [traffic])
    if _wants(run, COMPACTION):
        write(COMPACTION, [partial(table.compact, full=True)])


def _many_commits(run: Run, s3: SlowS3, feed: Feed, uri: str) -> None:
    """The table is grown on disk, and uploaded."""
    commits = run.settings.scaled(5000, 20)
    real = min(_REAL_COMMITS, commits // 4)
    name = f"open at {commits:,} commits, all but {real} synthetic"
    if not _wants(run, name):
        return
    with contest(run, feed, (Lakehouse,)) as tables:
        tables.load()
        tables.upserts(100, real)
        path = tables.engines[OURS].path
        synthetic.add_commits(path, commits)
        fsspec.filesystem("s3", **s3.options).put(str(path), uri, recursive=True, batch_size=8)
    traffic, table = s3.watch(partial(lh.open_table, uri, s3.options), _DELAY_SECONDS)
    Answer.of(feed.expected()).check(OURS, table.scan(as_of=commits))
    _record(run, name, [traffic], at_most(6, 3))
