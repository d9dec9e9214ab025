"""The one source of the time, so that tests can move it."""

import time
from datetime import timedelta

DAY = 86_400_000_000


def now() -> int:
    """Microseconds since 1970, UTC."""
    return time.time_ns() // 1000


def micros(span: timedelta) -> int:
    return span // timedelta(microseconds=1)
