"""Code that Ray's workers import."""

import os
import signal
from pathlib import Path


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def die_once(marker):
    try:
        Path(marker).touch(exist_ok=False)
    except FileExistsError:
        return
    die()


def die_once_after(marker, function, *args):
    """The worker dies with its files written, before it can report them."""
    result = function(*args)
    die_once(marker)
    return result
