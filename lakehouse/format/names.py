"""Builds and parses the name of every file that a table writes outside its timeline."""

import os
import re

import xxhash

from lakehouse.errors import CorruptionError
from timeline import clock

MASKS = "_masks"
PATCHES = "_patches"
CHECKPOINTS = "_checkpoints"
DELETES = "_deletes"
SHARED_LOGS = "logs"  # Delta allows no data files in folders that start with an underscore.
# Where `publish` keeps each format's metadata.
PUBLISHED = {"delta": ("_delta_log", "_delta_vectors"), "iceberg": ("_iceberg",)}
NULL_FOLDER = "~null"

_OBJECT = re.compile(r"(?:^|/)([0-9a-f]{8})-([0-9a-f]{14})-[0-9a-f]{16}\.(?:parquet|arrow)$")
_UNSAFE = re.compile(rb"[^A-Za-z0-9_.-]|\.$")
_LONGEST_SEGMENT = 48


def new_name(table_id: str, folder: str, suffix: str) -> str:
    """Says which table wrote the file and when, so that only its own old strays get deleted."""
    name = f"{table_id[:8]}-{clock.now():014x}-{os.urandom(8).hex()}.{suffix}"
    return f"{folder}/{name}" if folder else name


def written_at(table_id: str, path: str) -> int | None:
    """When this table named the file. None: the file is not this table's."""
    match = _OBJECT.search(path)
    return int(match[2], 16) if match and match[1] == table_id[:8] else None


def require_inside(path: str) -> None:
    """A table from elsewhere must not make us read, or copy to, files beside it."""
    if not isinstance(path, str) or "/../" in f"/{path}/":
        raise CorruptionError(f"the timeline names {path!r}, which is not in the table's folder")


def folder_text(text: str | None) -> str:
    """Users' text as part of a folder name. Different texts give different names."""
    if text is None:
        return NULL_FOLDER
    # `~` escapes because some readers decode `%` in paths and others do not.
    safe = _UNSAFE.sub(lambda match: b"~%02X" % match[0][0], text.encode()).decode()
    if len(safe) <= _LONGEST_SEGMENT:
        return safe
    return f"{safe[:_LONGEST_SEGMENT]}~~{xxhash.xxh3_128_hexdigest(text.encode())}"
