"""A commit log on any fsspec filesystem. What a commit says is up to its user."""

from timeline.errors import (
    Damaged,
    Exists,
    Missing,
    NewerFormat,
    StorageFailure,
    TimelineError,
    Unstorable,
)
from timeline.instant import Instant
from timeline.log import Timeline
from timeline.storage import Storage, connect, redact

__all__ = [
    "Damaged",
    "Exists",
    "Instant",
    "Missing",
    "NewerFormat",
    "Storage",
    "StorageFailure",
    "Timeline",
    "TimelineError",
    "Unstorable",
    "connect",
    "redact",
]
