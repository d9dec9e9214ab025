"""Reads and appends commits. Commit N is won by creating its file: no lock, no rename."""

import re
import uuid
from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from timeline import clock
from timeline.errors import Damaged, Exists, Missing, StorageFailure
from timeline.instant import FORMAT_VERSION, Instant, require_format, seal, unseal
from timeline.paths import MARKER, Paths, version_in
from timeline.storage import Storage

_CREATE_TRIES = 3
_STEPS_BEFORE_LISTING = 2
_MOST_JUMPS = 2
_LISTING_INTERVAL = 5_000_000  # Microseconds.


class Timeline:
    def __init__(self, storage: Storage, table_id: str) -> None:
        self.storage = storage
        self.table_id = table_id
        self.paths = Paths(table_id)
        self._listed = 0

    @classmethod
    def open(cls, storage: Storage) -> "Timeline":
        """Raises `Missing` if the folder holds no timeline."""
        marker = unseal(storage.read(MARKER), MARKER)
        try:
            require_format(marker["reader_version"], "read")
            if re.fullmatch("[0-9a-f]{32}", marker["table_id"]):
                return cls(storage, marker["table_id"])
        except (KeyError, TypeError):
            pass
        raise Damaged(f"{MARKER} does not name a table")

    @classmethod
    def draft(
        cls, storage: Storage, action: str, details: dict[str, Any], state: dict[str, Any]
    ) -> tuple["Timeline", Instant]:
        """A new timeline and its first commit, for `start` to store."""
        first = Instant(0, clock.now(), uuid.uuid4().hex, action, details, state)
        return cls(storage, uuid.uuid4().hex), first

    def start(self, first: Instant, prepare: Callable[[], object] = bool) -> None:
        """Store `first`, call `prepare`, and store the marker that gives this the folder.

        Raises `Exists` if the folder holds a timeline.
        """
        path = self.paths.commit(first.version)
        self.storage.replace(path, first.encode())
        try:
            self.require_writable(first)
            prepare()
        except BaseException:
            self._withdraw(path)
            raise
        marker = seal({"table_id": self.table_id, "reader_version": FORMAT_VERSION})
        if not self._claim(MARKER, marker):
            self._withdraw(path)
            raise Exists(MARKER)

    def read(self, version: int) -> Instant:
        return self.read_file(self.paths.commit(version), version)

    def read_file(self, path: str, version: int) -> Instant:
        instant = Instant.from_body(unseal(self.storage.read(path), path), path)
        if instant.version != version:
            raise Damaged(f"{path} holds version {instant.version}")
        return instant

    def read_state(self, version: int) -> Instant:
        """A commit with its state, which after expiry only a kept one has."""
        with suppress(Missing):
            if (instant := self.read(version)).state is not None:
                return instant
        return self.read_file(self.paths.kept(version), version)

    def newest(self, known: Instant | None = None) -> Instant:
        """The newest commit in a listing, or `known` if the listing lags behind it."""
        began = clock.now()
        try:
            instant = self._first_listed(known)
        except Missing:
            if clock.now() - began < clock.DAY:
                raise
            return self.newest(known)  # We slept, and what we had listed may have expired.
        self._listed = began
        return instant

    def _first_listed(self, known: Instant | None) -> Instant:
        expired = None
        while True:
            path = self.storage.first_file(self.paths.commits, depth=2)
            if path is None:
                raise Missing(f"{self.paths.commits} holds no commit")
            version = version_in(path)
            if version is None or version == expired:
                raise Damaged(f"{path} is not the newest commit of a table")
            if known and known.state is not None and version <= known.version:
                ours = self.paths.commit(known.version)
                if version < known.version and not self.storage.exists(ours):
                    raise Missing(f"{ours} is missing")
                return known
            if (instant := self.read(version)).state is not None:
                return instant
            expired = version  # Overtaken and cleaned since the listing.

    def latest(self, known: Instant) -> Instant:
        """Catch up from `known`, which is returned if nothing followed it.

        Raises `Missing` if the folder no longer holds this timeline.
        """
        instant, steps, jumps = known, 0, 0
        # Listings that keep advancing are fresh, and writers faster than us would never end this.
        while jumps < _MOST_JUMPS:
            try:
                instant = self.read(instant.version + 1)
            except Missing:
                break
            if (steps := steps + 1) % _STEPS_BEFORE_LISTING == 0:
                reached, instant = instant, self.newest(instant)
                jumps += instant is not reached
        # A writer that raced with a drop has left its commit in a timeline that is no more.
        self.require_current()
        # Only a listing shows that commits were deleted. It costs a request, so a busy handle,
        # which cannot have fallen behind by the lifetime of a commit file, makes few.
        stale = not self.storage.remote or clock.now() - self._listed > _LISTING_INTERVAL
        return self.newest(instant) if stale or instant.state is None else instant

    def require_current(self) -> None:
        if Timeline.open(self.storage).table_id != self.table_id:
            raise Missing(f"{MARKER} names another table")

    def version_at(self, time: int, oldest: int, newest: int) -> int:
        """The last version committed by `time`; `oldest - 1` if none of them was."""
        versions = range(oldest, newest + 1)
        return oldest - 1 + bisect_right(versions, time, key=lambda each: self.read(each).time)

    def commit(
        self, previous: Instant, action: str, details: dict[str, Any], state: dict[str, Any]
    ) -> Instant | None:
        """Append to `previous`. None: another writer did. After an error it may have landed."""
        instant = previous.followed_by(action, details, state)
        return instant if self.append(previous, instant) else None

    def append(self, previous: Instant, instant: Instant) -> bool:
        self.require_writable(previous)
        return self._claim(self.paths.commit(instant.version), instant.encode())

    def require_writable(self, latest: Instant) -> None:
        require_format(latest.writer_version, "write to")
        if not self.storage.single_writer and not self.storage.creates_atomically(
            self.paths.commit(latest.version), latest.encode
        ):
            raise StorageFailure(
                "this storage cannot create a file atomically, so two writers could overwrite "
                "each other's commits. If only one process writes, pass single_writer=True"
            )

    def _claim(self, path: str, data: bytes) -> bool:
        """Whether `data`, which holds a unique id, became the file at `path`."""
        for tries_left in reversed(range(_CREATE_TRIES)):
            try:
                self.storage.create(path, data)
                return True
            except (Exists, StorageFailure) as error:
                # A write whose reply was lost looks like a failure or, when retried, like a loss.
                with suppress(Missing, StorageFailure):
                    return _same_commit(self.storage.read(path), data)
                if not tries_left:
                    raise StorageFailure(f"the commit may or may not be stored: {error}") from None
        raise AssertionError("unreachable")

    def _withdraw(self, path: str) -> None:
        with suppress(StorageFailure):
            self.storage.delete([path])
            self.storage.remove_empty_folders([path])


def _same_commit(stored: bytes, ours: bytes) -> bool:
    if stored == ours:
        return True
    # A cleaner may have dropped the state from our commit already; it leaves the id.
    theirs = unseal(stored, "a commit").get("id")
    return theirs is not None and theirs == unseal(ours, "a commit").get("id")
