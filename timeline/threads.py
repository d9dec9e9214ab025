"""A thread pool that also serves threads that outlive the main one, and `atexit` handlers."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


class Threads(ThreadPoolExecutor):
    """Once Python refuses work for pools, the caller does it."""

    def submit(self, call: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Future[R]:
        try:
            return super().submit(call, *args, **kwargs)
        except RuntimeError as refusal:
            if "interpreter shutdown" not in str(refusal):
                raise
        done: Future[R] = Future()
        done.set_result(call(*args, **kwargs))
        return done
