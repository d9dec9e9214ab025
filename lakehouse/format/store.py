"""A table in storage: hands out its snapshots, and appends to its timeline."""

import threading
from datetime import UTC, datetime
from typing import Any

from lakehouse.errors import CorruptionError, DefinitionError, NotFoundError
from lakehouse.format.objects import Objects
from lakehouse.format.snapshot import Snapshot
from timeline import Instant, Missing, Storage, Timeline, clock

AsOf = int | datetime | str
DROP = "drop"
_RECHECK_AFTER = 60_000_000  # Microseconds.
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Store:
    def __init__(self, timeline: Timeline, instant: Instant) -> None:
        self.timeline = timeline
        self.storage = timeline.storage
        self.objects = Objects(timeline.storage, timeline.table_id)
        self._lock = threading.Lock()
        self._refreshed = clock.now()
        self._head = (instant, self._snapshot(instant, None))

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.timeline, self._head[0])

    @classmethod
    def open(cls, storage: Storage) -> "Store":
        timeline = open_timeline(storage)
        try:
            return cls(timeline, timeline.newest())
        except Missing as error:
            open_timeline(storage)  # It may have been dropped just now.
            raise CorruptionError(str(error)) from None

    @property
    def known(self) -> Snapshot:
        """The newest snapshot seen so far."""
        return self._head[1]

    def latest(self) -> Snapshot:
        return self.refresh()[1]

    def refresh(self) -> tuple[Instant, Snapshot]:
        (known, snapshot), began = self._head, clock.now()
        try:
            instant = self.timeline.latest(known)
        except Missing as error:
            if open_timeline(self.storage).table_id != self.timeline.table_id:
                raise NotFoundError("the table was dropped and created again: reopen it") from None
            raise CorruptionError(str(error)) from None
        if instant is not known:
            self.advance(instant, self._snapshot(instant, snapshot))
        self._refreshed = began
        return self._head

    def is_current(self, snapshot: Snapshot) -> bool:
        """A commit file is deleted at last, so a writer that stalled must look again."""
        recent = clock.now() - self._refreshed < _RECHECK_AFTER
        return (self.known if recent else self.latest()).version == snapshot.version

    def head(self) -> tuple[Instant, Snapshot]:
        return self._head

    def advance(self, instant: Instant, snapshot: Snapshot) -> None:
        with self._lock:
            if instant.version > self._head[0].version:
                self._head = (instant, snapshot)

    def at(self, as_of: AsOf | None, latest: Snapshot | None = None) -> Snapshot:
        latest = latest or self.latest()
        version = latest.version if as_of is None else self.version_at(as_of, latest)
        return latest if version == latest.version else self.read(version)

    def read(self, version: int) -> Snapshot:
        try:
            return self._snapshot(self.timeline.read_state(version), self.known)
        except Missing:
            if self.was_cleaned(version):
                raise NotFoundError(f"version {version} was cleaned") from None
            raise CorruptionError(f"{self._file_of(version)} is missing") from None

    def version_at(self, as_of: AsOf, latest: Snapshot) -> int:
        """The version that `as_of` names, which can still be read."""
        oldest = latest.oldest_version
        if isinstance(as_of, str):
            if as_of not in latest.savepoints:
                raise NotFoundError(f"there is no savepoint {as_of!r}")
            return latest.savepoints[as_of]
        if isinstance(as_of, datetime):
            time = clock.micros((as_of if as_of.tzinfo else as_of.replace(tzinfo=UTC)) - EPOCH)
            version = self.timeline.version_at(time, oldest, latest.version)
            if version < oldest:
                when = "were cleaned" if oldest else "do not exist"
                raise NotFoundError(f"versions as early as {as_of} {when}")
            return version
        if isinstance(as_of, bool) or not hasattr(as_of, "__index__"):
            raise DefinitionError(f"{as_of!r} is no version, datetime or savepoint name")
        version = int(as_of)
        if not 0 <= version <= latest.version:
            raise NotFoundError(f"there is no version {version}; the latest is {latest.version}")
        if latest.has_cleaned(version):
            raise NotFoundError(f"version {version} was cleaned; the oldest left is {oldest}")
        return version

    def was_cleaned(self, version: int) -> bool:
        return self.latest().has_cleaned(version)

    def _file_of(self, version: int) -> str:
        paths = self.timeline.paths
        return paths.kept(version) if version < self.known.oldest_version else paths.commit(version)

    def _snapshot(self, instant: Instant, like: Snapshot | None) -> Snapshot:
        if instant.action == DROP:
            raise NotFoundError("the table was dropped")
        return Snapshot.of(self.objects, instant, like)


def open_timeline(storage: Storage) -> Timeline:
    try:
        return Timeline.open(storage)
    except Missing:
        raise NotFoundError("there is no table here") from None
