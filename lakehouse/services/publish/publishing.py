"""Publishing in three steps: pin the version, write its metadata, release the earlier pins.

Whatever a format's metadata shows is therefore pinned at every instant, wherever a publisher stops.
"""

from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from lakehouse.errors import ConflictError, DefinitionError
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.store import Store
from lakehouse.format.transaction import MAX_RACES, READ_ERRORS, Proposal, Transaction
from lakehouse.services.compaction import rewrite_patched
from lakehouse.services.publish.delta import DeltaLog
from lakehouse.services.publish.iceberg import IcebergLog
from lakehouse.services.publish.log import Log
from lakehouse.services.publish.view import View
from timeline import Exists, Missing

_LOGS: dict[str, type[Log]] = {"delta": DeltaLog, "iceberg": IcebergLog}
# Every publish lists the log, so it stays short even if nobody cleans.
MOST_PUBLICATIONS = 100


def publish(store: Store, format: str) -> str:
    """Brings `format`'s metadata up to the latest version, and returns the location to read."""
    if not isinstance(format, str) or format.lower() not in _LOGS:
        raise DefinitionError(f"the format is 'delta' or 'iceberg', not {format!r}")
    log = _LOGS[format.lower()](store)
    for _ in range(MAX_RACES):
        numbers, snapshot = log.numbers(), store.latest()
        try:
            if _attempt(store, log, numbers, snapshot):
                return log.location
        except Exists:
            pass  # Another publisher took the number.
        except READ_ERRORS:
            if log.numbers() == numbers and not store.was_cleaned(snapshot.version):
                raise
    raise ConflictError("other publishers and cleaners kept winning; publish again")


def expire_published(store: Store, snapshot: Snapshot) -> None:
    """Deletes the superseded metadata of cleaned versions, whose statistics hold their values."""
    for log in (_LOGS[name](store) for name in snapshot.published):
        # Missing: another process is at it. DefinitionError: the metadata is not ours.
        with suppress(Missing, DefinitionError):
            if numbers := log.numbers():
                log.version_of(numbers[-1])
                numbers = log.point_at_newest()
                kept = bisect_left(numbers[:-1], snapshot.oldest_version, key=log.version_of)
                log.expire(numbers[kept], numbers[-1])


def _attempt(store: Store, log: Log, numbers: list[int], snapshot: Snapshot) -> bool:
    shown = log.version_of(numbers[-1]) if numbers else None
    if shown is not None and shown > snapshot.version:
        raise log.foreign(numbers[-1])
    if shown is None or not (_shows(store, log, shown, snapshot) and log.is_here(numbers[-1])):
        view = View.of(snapshot)
        log.check(view)  # Before the pin, so that a refusal leaves no trace.
        shown = snapshot.version
        if not _pin(store, log.format, shown):
            return False
        if snapshot.patch_objects:  # No format has them. Writers make none once there is a pin.
            rewrite_patched(store)
            return False
        log.append(numbers[-1] if numbers else None, view)
    # Listed again: after a long stall, the number just won may be one that had expired.
    numbers = log.point_at_newest()
    current = log.version_of(numbers[-1])
    _repin(store, log.format, lambda _, pins: {pin for pin in pins if pin >= current})
    if len(numbers) > MOST_PUBLICATIONS:
        log.expire(numbers[-MOST_PUBLICATIONS // 2], numbers[-1])
    return current >= shown


def _shows(store: Store, log: Log, shown: int, snapshot: Snapshot) -> bool:
    """Whether the commits since `shown` changed nothing that the format would see."""

    def content(each: Snapshot) -> tuple[object, ...]:
        return (
            each.files,
            each.mask_objects,
            each.recent_masks,
            each.patch_objects,
            each.definition.schema,
        )

    pinned = shown in snapshot.published.get(log.format, ())
    return pinned and content(store.read(shown)) == content(snapshot)


def _pin(store: Store, format: str, version: int) -> bool:
    """False: a cleaner took the version first."""

    def add(snapshot: Snapshot, pins: set[int]) -> set[int]:
        return pins | {version} if version >= snapshot.oldest_version else pins

    return version in _repin(store, format, add).published.get(format, ())


def _repin(store: Store, format: str, change: Callable[[Snapshot, set[int]], set[int]]) -> Snapshot:
    def propose(snapshot: Snapshot) -> Proposal | None:
        pins = set(snapshot.published.get(format, ()))
        if (wanted := change(snapshot, pins)) == pins:
            return None
        draft = replace(snapshot, published={**snapshot.published, format: sorted(wanted)})
        return Proposal(draft, "publish", f"{'publish' if wanted > pins else 'release'}_{format}")

    with Transaction(store) as transaction:
        return transaction.run(propose)
