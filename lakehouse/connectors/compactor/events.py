"""What the service reports. Logs and metrics are both made from these."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class Job:
    tablet: str | None
    reason: str
    files: int
    bytes: int


@dataclass(frozen=True)
class Surveyed:
    """What readers of a table pay for today."""

    name: ClassVar[str] = "surveyed"
    table: str
    log_files: int
    pending_rows: int
    dead_rows: int

    @property
    def read_overhead(self) -> float:
        """A scan's extra work in rows: settling costs more than skipping, and so does a file."""
        return 4 * self.pending_rows + self.dead_rows + 10_000 * self.log_files


@dataclass(frozen=True)
class Compacted:
    name: ClassVar[str] = "compacted"
    table: str
    dry_run: bool
    version: int
    settled_logs: int
    jobs: tuple[Job, ...]
    expired_tombstones: int
    bytes: int
    seconds: float


@dataclass(frozen=True)
class Idle:
    """The table needs no compaction."""

    name: ClassVar[str] = "idle"
    table: str


@dataclass(frozen=True)
class Deferred:
    """The table has work, but other tables used up the round's budget."""

    name: ClassVar[str] = "deferred"
    table: str


@dataclass(frozen=True)
class Cleaned:
    name: ClassVar[str] = "cleaned"
    table: str
    dry_run: bool
    oldest_version: int
    files: int
    bytes: int


@dataclass(frozen=True)
class Published:
    name: ClassVar[str] = "published"
    table: str
    format: str
    version: int


@dataclass(frozen=True)
class Failed:
    name: ClassVar[str] = "failed"
    table: str
    step: str
    error: str


@dataclass(frozen=True)
class RoundEnded:
    name: ClassVar[str] = "round"
    tables: tuple[str, ...]
    failures: int


Event = Surveyed | Compacted | Idle | Deferred | Cleaned | Published | Failed | RoundEnded
