"""Sizes and runs tasks, on threads or on any executor."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from typing import TypeVar

import polars as pl

from timeline.threads import Threads

T = TypeVar("T")
R = TypeVar("R")

CORES = pl.thread_pool_size()
TASK_BYTES = 128 * 2**20  # Of a task's rows in memory.


def pack(items: Iterable[T], size: Callable[[T], float], limit: float) -> Iterator[list[T]]:
    """Consecutive groups, each closed as soon as it reaches `limit`."""
    group: list[T] = []
    total = 0.0
    for item in items:
        group.append(item)
        total += size(item)
        if total >= limit:
            yield group
            group, total = [], 0
    if group:
        yield group


def in_parallel(call: Callable[[T], R], items: Iterable[T], workers: int = CORES) -> list[R]:
    items = list(items)
    if min(len(items), workers) < 2:
        return [call(item) for item in items]
    with Threads(workers) as pool:
        return list(pool.map(call, items))


@contextmanager
def meanwhile(call: Callable[[], object]) -> Iterator[None]:
    """Runs `call` on another thread during the block, and raises what it raised."""
    with Threads(1) as pool:
        running = pool.submit(call)
        yield
        running.result()


def run_tasks(
    call: Callable[[T], R],
    items: Iterable[T],
    executor: Executor,
    ahead: int,
    collect: Callable[[R], object] = id,
) -> Iterator[R]:
    """Results in order. Takes at most `ahead` items before their results are consumed.

    `collect` gets every result, also those that a failure leaves unconsumed.
    """
    running: deque[Future[R]] = deque()

    def oldest() -> R:
        collect(result := running.popleft().result())
        return result

    try:
        for item in items:
            running.append(executor.submit(call, item))
            del item
            if len(running) >= ahead:
                yield oldest()
        while running:
            yield oldest()
    finally:
        for future in [future for future in running if not future.cancel()]:
            if future.exception() is None:
                collect(future.result())
