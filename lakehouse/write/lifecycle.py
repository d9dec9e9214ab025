"""Creating and dropping tables."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from lakehouse.errors import AlreadyExistsError, CorruptionError, NotFoundError
from lakehouse.format.definition import Definition
from lakehouse.format.fileset import FileSet
from lakehouse.format.names import PUBLISHED, written_at
from lakehouse.format.objects import Objects
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.store import DROP, Store, open_timeline
from lakehouse.services.cleaning import STRAY_GRACE, abandoned
from timeline import Damaged, Exists, Instant, Missing, NewerFormat, Storage, Timeline, clock
from timeline.paths import MARKER

_NO_DETAILS: dict[str, object] = {"rows": None, "wrote": []}


def create(
    storage: Storage,
    definition: Definition,
    exist_ok: bool,
    prepare: Callable[[Store], object] = bool,
) -> Store:
    """`prepare` gets the new table before anyone can see it. If it raises, nobody ever does."""
    state = Snapshot(0, definition, FileSet(Objects(storage, ""))).to_state()
    while True:
        try:
            store = Store.open(storage)
        except NotFoundError:
            with suppress(NotFoundError):
                _finish_dropping(open_timeline(storage))
            with suppress(Exists):
                details = {"operation": "create", **_NO_DETAILS}
                timeline, first = Timeline.draft(storage, "create", details, state)
                store = Store(timeline, first)
                timeline.start(first, partial(prepare, store))
                return store
            continue
        if not exist_ok:
            raise AlreadyExistsError("there is a table here already")
        if difference := _difference(store.known.definition, definition):
            raise AlreadyExistsError(f"there is a table here already, with another {difference}")
        return store


def exists(storage: Storage) -> bool:
    try:
        Store.open(storage)
    except NotFoundError:
        return False
    except (CorruptionError, Damaged):
        pass
    return True


def drop(storage: Storage) -> None:
    """The table is gone with one commit. If deleting its files fails, drop it again."""
    timeline = open_timeline(storage)
    try:
        last = timeline.newest()
        while last.action != DROP:
            last = _commit_drop(timeline, last) or timeline.latest(last)
    except NewerFormat:
        raise
    except (Missing, Damaged):
        _delete_files(timeline, None)
    else:
        _delete_files(timeline, last)


def drop_if_unwritten(store: Store) -> bool:
    """Takes back a creation, unless any commit followed it, also one that races with this call."""
    first, _ = store.refresh()
    if first.version or not (last := _commit_drop(store.timeline, first)):
        return False
    _delete_files(store.timeline, last)
    return True


def _commit_drop(timeline: Timeline, last: Instant) -> Instant | None:
    state = {"published": (last.state or {}).get("published", {})}
    return timeline.commit(last, DROP, {"operation": DROP, **_NO_DETAILS}, state)


def _finish_dropping(timeline: Timeline) -> None:
    with suppress(Missing):
        if (last := timeline.newest()).action == DROP:
            _delete_files(timeline, last)


def _delete_files(timeline: Timeline, last: Instant | None) -> None:
    storage = timeline.storage
    formats = last.state["published"] if last and last.state else ()
    folders = [timeline.paths.root, *(folder for name in formats for folder in PUBLISHED[name])]
    inside = tuple(f"{folder}/" for folder in folders)
    stored = storage.files()
    own = abandoned(timeline, stored, clock.now() - STRAY_GRACE) | {
        path
        for path in stored
        if path.startswith(inside) or written_at(timeline.table_id, path) is not None
    }
    tombstone = {timeline.paths.commit(last.version)} if last else set()
    storage.delete(own - tombstone)
    with suppress(Missing):
        if Timeline.open(storage).table_id == timeline.table_id:
            storage.delete([MARKER])
    storage.delete(tombstone)
    storage.remove_empty_folders([*own, MARKER])


def _difference(stored: Definition, wanted: Definition) -> str | None:
    """Properties aside: they are tuning, and change over a table's life."""

    def aspects(definition: Definition) -> dict[str, object]:
        schema = definition.schema
        return {
            "schema": list(schema.types.items()),
            "primary key": definition.key,
            "precombine": definition.precombine,
            "table type": definition.table_type,
            "partitioning": [replace(level, label="") for level in definition.partitioning.levels],
            "set of defaults": [column.default for column in schema],
            "set of not-null columns": [column.not_null for column in schema],
        }

    asked = aspects(wanted)
    return next((name for name, value in aspects(stored).items() if value != asked[name]), None)
