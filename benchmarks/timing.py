"""Clocks. All times are milliseconds."""

import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

T = TypeVar("T")


def timed(work: Callable[..., T], *arguments: object) -> tuple[float, T]:
    started = time.perf_counter()
    outcome = work(*arguments)
    return (time.perf_counter() - started) * 1000, outcome


def in_turn(entrants: Iterable[T], turn: int) -> Iterator[T]:
    """A different one goes first each turn, so that drift and warm caches hit all alike."""
    listed = list(entrants)
    return (listed[(turn + at) % len(listed)] for at in range(len(listed)))


def race(
    calls: Mapping[str, Callable[[], T]], check: Callable[[str, T], None], repeats: int
) -> dict[str, float]:
    """The median time of each call. One untimed call comes first, and its answer is checked."""
    for name, call in calls.items():
        check(name, call())
    times: dict[str, list[float]] = {name: [] for name in calls}
    for turn in range(repeats):
        for name in in_turn(calls, turn):
            times[name].append(timed(calls[name])[0])
    return medians(times)


def paired(calls: tuple[Callable[[], float], Callable[[], float]], rounds: int) -> list[float]:
    """Each call returns a time. Gives the median of each, and of the first over the second.

    Within a round, the machine's load is much the same for both.
    """
    times = [{side: calls[side]() for side in in_turn((0, 1), turn)} for turn in range(rounds)]
    return [*map(statistics.median, zip(*((t[0], t[1], t[0] / t[1]) for t in times), strict=True))]


def medians(times: Mapping[str, Sequence[float]]) -> dict[str, float]:
    return {name: statistics.median(each) for name, each in times.items()}


def means(times: Mapping[str, Sequence[float]]) -> dict[str, float]:
    """For writes, whose occasional maintenance a median would hide."""
    return {name: statistics.fmean(each) for name, each in times.items()}
