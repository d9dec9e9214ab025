"""Several engines, fed the same rows in turn, timed, and checked against plain Polars."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import polars as pl

from benchmarks.checking import Answer
from benchmarks.data import Feed, Query, group_by
from benchmarks.engines import Engine
from benchmarks.results import DELTA, OURS, PARQUET
from benchmarks.run import Run, scratch
from benchmarks.timing import in_turn, means, medians, race, timed


@dataclass(frozen=True)
class Rounds:
    """Mean times of a round, for each engine."""

    upsert: dict[str, float]
    upsert_and_query: dict[str, float]


def upsert_time(engine: Engine, batch: pl.DataFrame) -> float:
    return timed(engine.upsert, engine.native(batch))[0]


@dataclass
class Contest:
    feed: Feed
    engines: dict[str, Engine]
    repeats: int
    _taken: dict[str, int] = field(default_factory=dict)  # Batches that each engine has.

    def load(self, repeats: int = 1) -> dict[str, float]:
        self.feed.restart()
        self._taken = dict.fromkeys(self.engines, 0)
        times: dict[str, list[float]] = {name: [] for name in self.engines}
        for turn in range(repeats):
            for engine in in_turn(self.engines.values(), turn):
                engine.drop()
                times[engine.name].append(timed(engine.load, engine.native(self.feed.loaded))[0])
                os.sync()  # Or the next engine that syncs would pay for this one's bytes.
        self.check(self.engines)
        return medians(times)

    def upserts(
        self,
        size: int,
        rounds: int,
        *,
        recent: bool = False,
        query: bool = False,
        delta_rounds: int | None = None,
        maintain_every: int | None = None,
        write_time: Callable[[Engine, pl.DataFrame], float] = upsert_time,
    ) -> Rounds:
        """With `query`, a fresh group-by follows each upsert. Plain Parquet takes no part.

        deltalake rewrites the table each round, so `delta_rounds` may stop it early. It is then
        behind the feed, and out of the contest.
        """
        writers = [engine for engine in self.engines.values() if engine.name != PARQUET]
        writes: dict[str, list[float]] = {engine.name: [] for engine in writers}
        totals: dict[str, list[float]] = {engine.name: [] for engine in writers}
        answers = {}
        for turn in range(rounds):
            batch = self.feed.batch(size, recent)
            for engine in in_turn(writers, turn):
                if engine.name == DELTA and turn >= (delta_rounds or rounds):
                    continue
                write = write_time(engine, batch)
                if maintain_every and (turn + 1) % maintain_every == 0:
                    write += timed(engine.maintain)[0]
                read = 0.0
                if query:
                    read, answers[engine.name] = timed(engine.query, group_by)
                writes[engine.name].append(write)
                totals[engine.name].append(write + read)
                self._taken[engine.name] += 1
        self.check(writes)
        for name, answer in answers.items():
            Answer.of(group_by(self.feed.expected(self._taken[name]).lazy())).check(name, answer)
        if DELTA in writes and self._taken[DELTA] < len(self.feed.batches):
            self.engines.pop(DELTA).drop()
        return Rounds(means(writes), means(totals))

    def current_rows(self) -> pl.DataFrame:
        """What every engine should hold. Plain Parquet catches up here, by a rewrite."""
        rows = self.feed.expected()
        if PARQUET in self.engines and self._taken[PARQUET] < len(self.feed.batches):
            self.engines[PARQUET].load(rows.rechunk())
            self._taken[PARQUET] = len(self.feed.batches)
        return rows

    def read(self, query: Query) -> dict[str, float]:
        answer = Answer.of(query(self.current_rows().lazy()))
        calls = {name: partial(engine.query, query) for name, engine in self.engines.items()}
        return race(calls, answer.check, self.repeats)

    def lookups(self, warm: bool, peers_scan: bool = False) -> dict[str, float]:
        """Each call asks for another key, so a warm handle has not just read that very row.

        With `peers_scan`, the peers are asked through their Polars scans, as for other reads.
        """
        rows, (key,) = self.current_rows(), self.feed.shape.layout.key
        times: dict[str, list[float]] = {name: [] for name in self.engines}
        wanted = rows.sample(3 * self.repeats, seed=int(warm))
        for turn, row in enumerate(wanted.iter_slices(1)):
            for engine in in_turn(self.engines.values(), turn):
                get = Engine.get if peers_scan and engine.name != OURS else type(engine).get
                took, found = timed(get, engine, row[key].item(), warm)
                Answer.of(row).check(engine.name, found)
                times[engine.name].append(took)
        return medians(times)

    def check(self, names: Collection[str]) -> None:
        for taken in {self._taken[name] for name in names}:
            answer = Answer.of(self.feed.expected(taken))
            for name in names:
                if self._taken[name] == taken:
                    answer.check(name, self.engines[name].scan().collect())


@contextmanager
def contest(run: Run, feed: Feed, kinds: Sequence[type[Engine]]) -> Iterator[Contest]:
    """Among those of `kinds` that the run includes, in a folder that goes afterwards."""
    with scratch() as folder:
        chosen = (kind for kind in kinds if kind.name in run.settings.engines)
        engines = {kind.name: kind(folder, feed.shape.layout) for kind in chosen}
        yield Contest(feed, engines, run.settings.repeats)
