"""Expires old versions, and deletes the files that only they needed."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from posixpath import basename

from lakehouse.errors import CorruptionError, DefinitionError
from lakehouse.format.names import written_at
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.store import Store
from lakehouse.format.transaction import READ_ERRORS, Proposal, Transaction
from lakehouse.services.publish import expire_published
from timeline import Damaged, Instant, Missing, Timeline, archive, clock
from timeline.paths import table_id_in

# A file that no commit names may belong to a write under way, whatever the retention.
STRAY_GRACE = clock.DAY


@dataclass(frozen=True)
class CleanResult:
    """`files` were deleted, or in a dry run, would be."""

    version: int
    oldest_version: int
    files: tuple[str, ...]
    bytes: int


def clean(store: Store, retain: timedelta, dry_run: bool) -> CleanResult:
    if not isinstance(retain, timedelta) or retain < timedelta(0):
        raise DefinitionError(f"retain is a timedelta that is not negative, not {retain!r}")
    now, latest = clock.now(), store.latest()
    sweep = Sweep(store)
    horizon = now - clock.micros(retain)
    # A version counts as superseded from the time of the commit after it.
    due = [each for each in sweep.past(latest) if each.time <= horizon or not retain]
    oldest = max(due[-1].version if due else 0, latest.oldest_version)

    def with_cutoffs(snapshot: Snapshot) -> Snapshot:
        return replace(
            snapshot,
            oldest_version=max(oldest, snapshot.oldest_version),
            strays_before=max(now - STRAY_GRACE, snapshot.strays_before),
        )

    snapshot, garbage = sweep.garbage(with_cutoffs(latest))
    if not dry_run:
        store.timeline.require_writable(store.head()[0])
        # Else an idle table would gain a commit for each clean, only to expire the last one.
        expires = any(e.action != "clean" for e in due if e.version > latest.oldest_version)
        if garbage or expires:
            with Transaction(store) as transaction:
                transaction.run(lambda current: Proposal(with_cutoffs(current), "clean", "clean"))
        snapshot, garbage = sweep.delete()
        expire_published(store, snapshot)
    return CleanResult(
        snapshot.version, snapshot.oldest_version, tuple(garbage), sum(garbage.values())
    )


def abandoned(timeline: Timeline, paths: Collection[str], before: int) -> set[str]:
    """What loads left that died before their table appeared, and wrote nothing since `before`."""
    found: set[str] = set()
    for other in {table_id_in(path) for path in paths} - {None, timeline.table_id}:
        dead = Timeline(timeline.storage, str(other))
        # More would be the history of a table, such as a copy in a folder within ours.
        if (commits := [p for p in paths if dead.paths.root in p]) != [dead.paths.commit(0)]:
            continue
        times = {p: time for p in paths if (time := written_at(dead.table_id, p)) is not None}
        with suppress(Missing, Damaged):
            if max([dead.read(0).time, *times.values()]) < before:
                found.update(commits, times)
    return found


class Sweep:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._sizes = store.storage.files()
        self._past: list[Instant] = []

    def past(self, snapshot: Snapshot) -> list[Instant]:
        first = self._past[-1].version + 1 if self._past else 0
        self._past += archive.history(self._store.timeline, first, snapshot.version)
        return self._past

    def delete(self) -> tuple[Snapshot, dict[str, int]]:
        """Acts on the committed cut-offs: no others are safe."""
        store = self._store
        snapshot, garbage = self.garbage(store.known)
        store.storage.delete(garbage)
        store.storage.remove_empty_folders(garbage)
        past = self.past(snapshot)
        archive.expire(store.timeline, past, snapshot.oldest_version, snapshot.pinned)
        return snapshot, garbage

    def garbage(self, snapshot: Snapshot) -> tuple[Snapshot, dict[str, int]]:
        """The files that neither `snapshot` nor any later version can reach, with their sizes."""
        store = self._store
        past = self.past(snapshot)
        try:
            needed = self._needed(snapshot, past)
        except READ_ERRORS:
            latest = store.latest()
            if (latest.oldest_version, latest.pinned) == (
                snapshot.oldest_version,
                snapshot.pinned,
            ) or latest.version == snapshot.version:
                raise
            return self.garbage(latest)  # Another cleaner went further.
        committed = {name for instant in past for name in instant.details["wrote"]}
        unneeded = abandoned(store.timeline, self._sizes, snapshot.strays_before) | {
            path
            for path in self._sizes
            if basename(path) not in needed
            and (time := written_at(store.timeline.table_id, path)) is not None
            and (basename(path) in committed or time < snapshot.strays_before)
        }
        return snapshot, {path: self._sizes[path] for path in sorted(unneeded)}

    def _needed(self, snapshot: Snapshot, past: list[Instant]) -> set[str]:
        retained = [instant for instant in past if instant.version > snapshot.oldest_version]
        if len(retained) < snapshot.version - snapshot.oldest_version:
            raise CorruptionError("a commit is missing, so nothing was deleted: run verify")
        needed = {name for instant in retained for name in instant.details["wrote"]}
        restores = (instant.version for instant in retained if instant.action == "restore")
        for version in {snapshot.oldest_version, *snapshot.pinned, *restores}:
            needed.update(map(basename, self._store.read(version).object_paths()))
        return needed.union(map(basename, snapshot.object_paths()))
