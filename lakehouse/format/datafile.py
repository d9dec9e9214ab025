"""One Parquet file of a table, as the timeline knows it."""

from dataclasses import dataclass, field, fields, replace
from mmap import mmap
from typing import Any, Literal

import polars as pl
import xxhash

from lakehouse.format.definition import Definition
from lakehouse.format.keys import KeyText, key_texts
from lakehouse.format.names import require_inside
from lakehouse.format.records import from_fields
from lakehouse.format.schema import PRIVATE
from lakehouse.format.statistics import Statistics, statistics_of

Kind = Literal["base", "log", "deletes"]
DELETED_AT = f"{PRIVATE}deleted_at"  # In delete files: microseconds since 1970.


@dataclass
class Content:
    """The rows of a file that no commit names yet. Many never need to be written."""

    rows: pl.DataFrame
    definition: Definition
    codec: Any = "zstd"  # None: whatever reads fastest from local disk.
    written: tuple[int, str] | None = None  # Size and checksum, kept across lost races.


@dataclass(frozen=True)
class DataFile:
    """Immutable, sorted by key, and with each key at most once."""

    path: str
    kind: Kind
    tablet: str | None  # None: delete files, and logs that tablets share.
    sequence: int  # Orders pending files. 0: written by compaction.
    direct: bool
    layout: int
    rows: int
    memory: int  # Estimated bytes of the rows in memory.
    first_key: KeyText
    last_key: KeyText
    bytes: int = 0
    checksum: str = ""
    # By field id: minimum, maximum, nulls. Left empty for files read from a checkpoint.
    stats: Statistics = field(default_factory=dict, compare=False)
    content: Content | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        require_inside(self.path)

    @classmethod
    def of(
        cls,
        path: str,
        kind: Kind,
        tablet: str | None,
        rows: pl.DataFrame,
        definition: Definition,
        lasting: bool = True,
    ) -> "DataFile":
        first, last = key_texts(rows[list(definition.key)][[0, rows.height - 1]])
        return cls(
            *(path, kind, tablet, 0, False, definition.schema.layout),
            *(rows.height, int(rows.estimated_size()), first, last),
            stats=statistics_of(rows, definition, first[0], last[0], lasting),
            content=Content(rows, definition),
        )

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _STORED_FIELDS}

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> "DataFile":
        keys = {"first_key": tuple(body["first_key"]), "last_key": tuple(body["last_key"])}
        return from_fields(cls, body, **keys)

    def without_content(self) -> "DataFile":
        if self.content is None:
            return self
        assert self.content.written is not None
        size, digest = self.content.written
        return replace(self, bytes=size, checksum=digest, content=None)


_STORED_FIELDS = [each.name for each in fields(DataFile) if each.name != "content"]


def checksum(data: bytes | mmap) -> str:
    return xxhash.xxh3_64_hexdigest(data)
