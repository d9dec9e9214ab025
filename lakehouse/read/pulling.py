"""Makes an iterator of a query that hands its frames to a function."""

from collections.abc import Callable, Iterator
from queue import SimpleQueue
from threading import Event, Semaphore, Thread

import polars as pl

from lakehouse.read.exiting import awaited_at_exit

Offer = Callable[[pl.DataFrame], bool]  # Answers whether to stop.

_FRAMES_AHEAD = 2


def pulled(query: Callable[[Offer], object]) -> Iterator[pl.DataFrame]:
    """The query runs little ahead of its consumer, and stops when that does."""
    ready: SimpleQueue[pl.DataFrame | BaseException | None] = SimpleQueue()
    room, stopped = Semaphore(_FRAMES_AHEAD), Event()

    def offer(frame: pl.DataFrame) -> bool:
        if not stopped.is_set():
            room.acquire()
            ready.put(frame)
        return stopped.is_set()

    def stop() -> None:
        stopped.set()
        room.release()

    def run() -> None:
        with awaited_at_exit(stop):
            try:
                query(offer)
                ready.put(RuntimeError("Python is exiting") if stopped.is_set() else None)
            except BaseException as error:
                ready.put(error)

    Thread(target=run, name="lakehouse", daemon=True).start()
    try:
        while isinstance(item := ready.get(), pl.DataFrame):
            room.release()
            yield item
    finally:
        stop()
    if item is not None:
        raise item
