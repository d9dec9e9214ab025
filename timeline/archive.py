"""The past of a timeline: reading it in bulk, and letting go of it."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from timeline import clock
from timeline.errors import Missing
from timeline.instant import Instant, seal, unseal
from timeline.log import Timeline
from timeline.paths import SHARD, version_in

# A deleted commit file lets a stalled writer win its number again, so the name outlives the state.
_COMMIT_FILE_LIFETIME = 30 * clock.DAY


def history(timeline: Timeline, first: int, last: int) -> list[Instant]:
    """The commits from `first` to `last` that are still known, without their states."""
    storage = timeline.storage
    archived = _versions(timeline, timeline.paths.archives)

    def shard(start: int) -> list[Instant]:
        path = timeline.paths.archive(start)
        return [Instant.from_body(body, path) for body in unseal(storage.read(path), path)]

    def single(version: int) -> list[Instant]:
        try:
            return [replace(timeline.read(version), state=None)]
        except Missing:
            return []

    starts = range(first - first % SHARD, last + 1, SHARD)
    loose = [
        version
        for start in starts
        if start not in archived
        for version in range(max(start, first), min(start + SHARD, last + 1))
    ]
    parts = storage.each(shard, archived.intersection(starts)) + storage.each(single, loose)
    found = (instant for part in parts for instant in part if first <= instant.version <= last)
    return sorted(found, key=lambda instant: instant.version)


def expire(timeline: Timeline, past: list[Instant], oldest: int, keep: Collection[int]) -> None:
    """Drop the state of the versions before `oldest`, except those in `keep`.

    `past` is the whole history. Each step can be repeated after a crash.
    """
    storage, paths = timeline.storage, timeline.paths
    kept = _versions(timeline, paths.kept_commits)
    for version in keep:
        if version < oldest and version not in kept:
            with suppress(Missing):  # A later cleaner found it no longer wanted.
                storage.replace(paths.kept(version), timeline.read_state(version).encode())
    storage.delete(paths.kept(each) for each in kept if each < oldest and each not in keep)

    shards: dict[int, list[Instant]] = {}
    for instant in past:
        shards.setdefault(instant.version - instant.version % SHARD, []).append(instant)
    archived = _versions(timeline, paths.archives)
    for start, instants in shards.items():
        if start not in archived and instants[-1].version == start + SHARD - 1:
            storage.replace(paths.archive(start), seal(instants))
            archived.add(start)

    sizes = storage.files(paths.root)
    storage.delete(filter(storage.is_abandoned, sizes))
    horizon = clock.now() - _COMMIT_FILE_LIFETIME
    for start, instants in shards.items():
        expired = [each for each in instants if each.version < oldest]
        files = {path: each for each in expired if (path := paths.commit(each.version)) in sizes}
        if start in archived and start + SHARD <= oldest and instants[-1].time < horizon:
            for path in files:  # Oldest first, which `Timeline.latest` relies on.
                storage.delete([path])
            storage.remove_empty_folders(files)
        else:
            bare = ((path, instant.encode()) for path, instant in files.items())
            storage.each(
                lambda file: storage.replace(*file),
                ((path, data) for path, data in bare if sizes[path] != len(data)),
            )


def _versions(timeline: Timeline, folder: str) -> set[int]:
    found = (version_in(name) for name in timeline.storage.children(folder))
    return {version for version in found if version is not None}
