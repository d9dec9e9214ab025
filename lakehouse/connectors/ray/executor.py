"""A Ray cluster as a `concurrent.futures.Executor`."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, ParamSpec, TypeVar

import ray
from ray.exceptions import RayError, RayTaskError

from lakehouse.errors import DefinitionError, LakehouseError
from timeline import redact

P = ParamSpec("P")
R = TypeVar("R")


@contextmanager
def ray_executor(address: str | None = None, **task_options: Any) -> Iterator[futures.Executor]:
    """Connects as `ray.init(address)` does, unless this process is connected already.

    `task_options` are those of `ray.remote`, such as `num_cpus`, `memory` and `max_retries`.
    """
    with ExitStack() as stack:
        if not ray.is_initialized():
            _connect(address)
            stack.callback(ray.shutdown)
        elif address not in (None, "auto", ray.get_runtime_context().gcs_address):
            raise DefinitionError(
                "this process is connected to another Ray cluster: give no address to use that "
                "one, or call ray.shutdown() first"
            )
        yield stack.enter_context(_RayExecutor(task_options))


def task_failure(error: BaseException) -> BaseException:
    """What the task itself raised, or our error if Ray could not run it."""
    if isinstance(error, RayTaskError):
        # Ray Data wraps the error once more.
        cause: BaseException = error.cause
        return task_failure(cause)
    if isinstance(error, RayError):
        return LakehouseError(f"Ray could not finish a task, and nothing was committed: {error}")
    return error


def _connect(address: str | None) -> None:
    try:
        # Workers' output would mix with the caller's, which may be JSON.
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError) as error:
        raise LakehouseError(redact(f"cannot connect to Ray at {address}: {error}")) from None


def _call(function: Callable[[], R]) -> R:
    return function()


class _RayExecutor(futures.Executor):
    """Ray runs a task again when its worker dies. A task that raises is not run again."""

    def __init__(self, task_options: dict[str, Any]) -> None:
        self._remote: Any = ray.remote(_call).options(**task_options)
        self._running: dict[futures.Future[Any], Any] = {}
        self._lock = threading.Lock()
        self._closed = False

    def submit(self, fn: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> futures.Future[R]:
        future: futures.Future[R] = futures.Future()
        # Ray cannot promise that a task has not begun, so `cancel` must not say so either.
        future.set_running_or_notify_cancel()
        with self._lock:
            if self._closed:
                raise RuntimeError("cannot schedule new futures after shutdown")
            reference = self._running[future] = self._remote.remote(partial(fn, *args, **kwargs))
        reference.future().add_done_callback(partial(self._finish, future))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._lock:
            self._closed = True
            running = dict(self._running)
        for reference in running.values() if cancel_futures else ():
            ray.cancel(reference)
        if wait:
            futures.wait(running)

    def _finish(self, future: futures.Future[R], outcome: futures.Future[R]) -> None:
        with self._lock:
            del self._running[future]
        if (error := outcome.exception()) is None:
            future.set_result(outcome.result())
        else:
            future.set_exception(task_failure(error))
