"""Stops a process's work at a chosen storage call, or lets other work happen there."""

import threading
from contextlib import contextmanager
from unittest.mock import patch

from timeline import Storage


class Killed(BaseException):
    pass


@contextmanager
def at_call(number, action, only=None):
    """Runs `action` before storage call `number`. Gives a list that is empty if there was none."""
    original, lock = Storage._call, threading.RLock()
    calls, reached, killed = [0], [], []

    def call(storage, verb, path, reading=True):
        with lock:
            if killed:
                raise Killed
            if not reached and (only is None or verb in only):
                calls[0] += 1
                if calls[0] > number:
                    reached.append(f"{verb} {path}")
                    try:
                        action()
                    except Killed:
                        killed.append(True)
                        raise
        return original(storage, verb, path, reading)

    with patch.object(Storage, "_call", call):
        yield reached


def killed_at(number, work, only=None):
    """Whether `work` made that many calls. No call after it reaches storage."""

    def kill():
        raise Killed

    with at_call(number, kill, only) as reached:
        try:
            work()
        except Killed:
            assert reached
    return bool(reached)
