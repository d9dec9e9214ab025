"""Keeps a copy of a table on other storage: each commit's files first, then the commit."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from lakehouse.boundary import guarded
from lakehouse.errors import AlreadyExistsError, ConflictError, DefinitionError
from lakehouse.format.datafile import DataFile
from lakehouse.format.objects import ObjectRef
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.store import Store
from lakehouse.format.tasks import in_parallel
from lakehouse.format.transaction import READ_ERRORS
from lakehouse.services.cleaning import Sweep
from timeline import Exists, Instant, Missing, Storage, Timeline, archive
from timeline.instant import seal
from timeline.paths import SHARD

_COMMITS_PER_STEP = 64
_FILES_AT_ONCE = 8  # Each is held in memory.


@dataclass(frozen=True)
class ReplicationResult:
    """The replica is at `version`. The rest counts what this call copied, and deleted."""

    version: int
    commits: int = 0
    files: int = 0
    bytes: int = 0
    deleted_files: int = 0


def replicate(store: Store, target: Storage) -> ReplicationResult:
    """Brings `target` up to the latest version. The source is only read."""
    # Inside one another, each would take the other's files for its own strays.
    if contains(store.storage, target) or contains(target, store.storage):
        raise DefinitionError(f"the target {target} and the source must not contain each other")
    replica = _Replica(store, target)
    while True:
        latest = store.latest()
        try:
            replica.catch_up(latest)
        except Exists:
            continue  # Another process wrote to the target: see whether it is still ours.
        except READ_ERRORS:
            if _cutoffs(store.latest()) == _cutoffs(latest):
                raise
            continue  # A cleaner took what was being read.
        return replica.result


def _cutoffs(snapshot: Snapshot) -> list[int]:
    """Every commit of `clean` changes these."""
    return [snapshot.oldest_version, snapshot.strays_before]


def contains(outer: Storage, inner: Storage) -> bool:
    """Whether `inner` is the folder `outer` or lies in it, however each is spelled."""

    def place(storage: Storage) -> str:
        if not storage.remote:
            return os.path.join(os.path.realpath(storage.root), "")
        client = getattr(storage.fs, "client_kwargs", None) or {}
        server = storage.options.get("endpoint_url") or client.get("endpoint_url")
        return f"{server} {storage.uri.replace('s3a://', 's3://', 1)}/"

    return place(inner).startswith(place(outer))


class _Replica:
    def __init__(self, source: Store, target: Storage) -> None:
        self._source, self._target = source, target
        self._timeline = Timeline(target, source.timeline.table_id)
        self.result = ReplicationResult(0)

    def catch_up(self, latest: Snapshot) -> None:
        source = self._source
        head = self._head()
        oldest = max(latest.oldest_version, _oldest_of(head))
        first = max(head.version + 1 if head else 0, oldest)
        if head and head.version >= oldest:
            previous: Snapshot | None = source.read(head.version)
        else:
            previous = None
            self._keep(version for version in latest.pinned if version < oldest)

        for start in range(first, latest.version + 1, _COMMITS_PER_STEP):
            versions = range(start, min(start + _COMMITS_PER_STEP, latest.version + 1))
            instants = source.storage.each(source.timeline.read_state, versions)
            needed: list[DataFile | ObjectRef] = []
            for index, instant in enumerate(instants):
                snapshot = Snapshot.of(source.objects, instant, previous)
                needed += _new_files(snapshot, previous)
                instants[index] = _since(oldest, latest.pinned, instant, snapshot)
                previous = snapshot
            self._copy(needed)
            for instant in instants:
                self._append(head, instant)
                head = instant

        assert head is not None
        self.result = replace(self.result, version=head.version)
        if head.version == latest.version and latest.strays_before:
            self._follow_cleaning(head, latest)

    def _head(self) -> Instant | None:
        """The replica's newest commit, which must be one of the source's."""
        with guarded(self._target):
            try:
                found = Timeline.open(self._target)
            except Missing:
                return None
            if found.table_id != self._timeline.table_id:
                raise AlreadyExistsError("the target holds another table, and not a replica")
            head = self._timeline.newest()
        ours = archive.history(self._source.timeline, head.version, head.version)
        if [instant.id for instant in ours] != [head.id]:
            raise ConflictError(
                f"the target {self._target} has diverged: its version {head.version} "
                f"({head.action}) is not the source's. Replicate to a new place, or drop the target"
            )
        return head

    def _append(self, head: Instant | None, instant: Instant) -> None:
        with guarded(self._target):
            if head is None:
                self._timeline.start(instant)
            elif not self._timeline.append(head, instant):
                raise Exists(self._timeline.paths.commit(instant.version))
        self.result = replace(self.result, commits=self.result.commits + 1)

    def _keep(self, versions: Iterable[int]) -> None:
        """Copies the pinned versions from before the commits that are left."""
        for version in versions:
            instant = self._source.timeline.read_state(version)
            self._copy(_new_files(Snapshot.of(self._source.objects, instant), None))
            with guarded(self._target):
                self._target.replace(self._timeline.paths.kept(version), instant.encode())

    def _copy(self, files: Sequence[DataFile | ObjectRef]) -> None:
        def copy(file: DataFile | ObjectRef) -> int:
            with guarded(self._target):
                if self._target.exists(file.path):  # Whole, as `replace` left it.
                    return 0
            data = self._source.objects.read_checked(file)
            with guarded(self._target):
                self._target.replace(file.path, data)
            return len(data)

        distinct = {file.path: file for file in files}.values()
        sizes = list(filter(None, in_parallel(copy, distinct, _FILES_AT_ONCE)))
        done = self.result
        self.result = replace(done, files=done.files + len(sizes), bytes=done.bytes + sum(sizes))

    def _follow_cleaning(self, head: Instant, latest: Snapshot) -> None:
        """Deletes what the source's `clean` did. A note, written last, says that this is done."""
        target = self._target
        note, done = f"{self._timeline.paths.root}/replica.json", seal(_cutoffs(latest))
        with guarded(target), suppress(Missing):
            if target.read(note) == done:
                return
        past = archive.history(self._source.timeline, 0, head.version)
        with guarded(target):
            stored = target.files()
            self._fill_history(past, latest.oldest_version, set(stored))
            _, garbage = Sweep(Store(self._timeline, head)).delete()
            target.delete(path for path in stored if target.is_abandoned(f"/{path}"))
            target.replace(note, done)
        self.result = replace(self.result, deleted_files=self.result.deleted_files + len(garbage))

    def _fill_history(self, past: list[Instant], oldest: int, stored: set[str]) -> None:
        """Stores, without state, the commits that were cleaned before they were copied."""
        paths, target = self._timeline.paths, self._target
        archived = oldest - oldest % SHARD
        for start in range(0, archived, SHARD):
            if paths.archive(start) not in stored:
                shard = [each for each in past if start <= each.version < start + SHARD]
                target.replace(paths.archive(start), seal(shard))
        missing = (
            each
            for each in past
            if each.version < oldest and paths.commit(each.version) not in stored
            # An open handle looks for the commit after its own, even where there is an archive.
            if each.version >= archived or paths.commit(each.version - 1) in stored
        )
        target.each(lambda each: target.replace(paths.commit(each.version), each.encode()), missing)


def _oldest_of(instant: Instant | None) -> int:
    return int(instant.state["oldest_version"]) if instant and instant.state else 0


def _new_files(snapshot: Snapshot, previous: Snapshot | None) -> list[DataFile | ObjectRef]:
    if previous is None:
        return [*snapshot.files.all(), *snapshot.references]
    return [
        *snapshot.files.without(previous.files),
        *({*snapshot.references} - {*previous.references}),
    ]


def _since(oldest: int, kept: set[int], instant: Instant, snapshot: Snapshot) -> Instant:
    """The commit, offering no version that the source has cleaned, and the replica may lack."""
    if snapshot.oldest_version >= oldest:
        return instant

    def is_there(version: int) -> bool:
        return version >= oldest or version in kept

    draft = replace(
        snapshot,
        oldest_version=oldest,
        savepoints={name: at for name, at in snapshot.savepoints.items() if is_there(at)},
        published={name: list(filter(is_there, pins)) for name, pins in snapshot.published.items()},
    )
    return replace(instant, state={**(instant.state or {}), **draft.to_state()})
