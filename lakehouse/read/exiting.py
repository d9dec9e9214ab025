"""Holds Python's exit for Polars's threads. One that calls Python any later aborts the process."""

import atexit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event
from time import monotonic

_SECONDS_TO_END = 2

_open: dict[Event, Callable[[], None]] = {}


@contextmanager
def awaited_at_exit(stop: Callable[[], None] = lambda: None) -> Iterator[None]:
    """If Python exits during the block, it calls `stop` and waits a little for the block to end."""
    _open[ended := Event()] = stop
    try:
        yield
    finally:
        del _open[ended]
        ended.set()


@atexit.register
def _await_all() -> None:
    blocks, deadline = _open.copy(), monotonic() + _SECONDS_TO_END
    for stop in blocks.values():
        stop()
    for ended in blocks:
        ended.wait(deadline - monotonic())
