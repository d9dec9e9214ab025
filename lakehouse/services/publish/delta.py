"""A Delta log in the table's folder.

`deltalake` can neither commit a deletion vector nor write to a table that is closed to writers,
so the log is written here.
"""

import os
import posixpath
import re
import uuid
from typing import Any
from urllib.parse import quote

import orjson

from lakehouse.format.names import PUBLISHED, SHARED_LOGS, written_at
from lakehouse.services.publish import delta_vectors
from lakehouse.services.publish.delta_schema import (
    NO_ZONE,
    check_files,
    schema_string,
    statistics_string,
)
from lakehouse.services.publish.delta_state import (
    Action,
    State,
    decode_checkpoint,
    encode_checkpoint,
)
from lakehouse.services.publish.log import READ_ONLY, Log
from lakehouse.services.publish.view import View
from timeline import Exists, Storage, clock

# A writer must refuse a table with a writer feature that it does not know.
_READ_ONLY_FEATURE = "lakehouseReadOnly"
_CONFIGURATION = {
    "delta.enableDeletionVectors": "true",
    # Some tools vacuum whatever the features say. This leaves them nothing old enough.
    "delta.deletedFileRetentionDuration": "interval 5200 weeks",
}
_MASK_TAG = "lakehouse.mask"
_COMMITS_PER_CHECKPOINT = 10
_CHECKPOINT = re.compile(r"(\d{20})\.checkpoint\.parquet")
_NUMBERED = re.compile(r"(\d{20})\.")


class DeltaLog(Log):
    format = "delta"
    folder = PUBLISHED["delta"][0]
    publication = re.compile(r"(\d{20})\.json")

    @property
    def location(self) -> str:
        return str(self.storage)

    def check(self, view: View) -> None:
        schema_string(view.snapshot.definition.schema)
        check_files(view)

    def append(self, previous: int | None, view: View) -> None:
        number, now = 0 if previous is None else previous + 1, clock.now() // 1000
        state = State() if previous is None else self._state(previous)
        info = {"timestamp": now, "operation": "PUBLISH", "operationParameters": {}}
        actions = [
            {"commitInfo": {**info, "engineInfo": "lakehouse", **self._stamp(view)}},
            *self._definition(state, view),
            *self._files(state, view, number, now),
        ]
        lines = (orjson.dumps(action, option=orjson.OPT_APPEND_NEWLINE) for action in actions)
        self.storage.create(self._commit_path(number), b"".join(lines))
        if number and number % _COMMITS_PER_CHECKPOINT == 0:
            state.apply(actions)
            self._checkpoint(number, state)

    def expire(self, oldest: int, newest: int) -> None:
        state = self._state(oldest)
        if oldest == newest and self._supersede_erasure(newest, state):
            oldest = newest = newest + 1
        if oldest and not self.storage.exists(self._checkpoint_path(oldest)):
            self._checkpoint(oldest, state)
        kept = {self._commit_path(oldest), self._checkpoint_path(oldest)}
        self._delete_unused(self.folder, _NUMBERED, oldest, kept)
        adds = (*state.adds.values(), *self._state(newest).adds.values())
        vectors = filter(None, (add.get("deletionVector") for add in adds))
        used = set(map(delta_vectors.path_of, vectors))
        self._delete_unused(delta_vectors.FOLDER, delta_vectors.NUMBERED, oldest, used)

    def _supersede_erasure(self, number: int, state: State) -> bool:
        """Appends an empty commit if this one names a folder, and so a value, that is gone."""
        commit = self.storage.read(self._commit_path(number))
        first, *actions = map(orjson.loads, commit.splitlines())
        removed = {posixpath.dirname(a["remove"]["path"]) for a in actions if "remove" in a}
        if removed <= {"", SHARED_LOGS, *map(posixpath.dirname, state.adds)}:
            return False
        first["commitInfo"]["timestamp"] = clock.now() // 1000
        try:
            self.storage.create(self._commit_path(number + 1), orjson.dumps(first) + b"\n")
        except Exists:
            return False
        return True

    def _definition(self, state: State, view: View) -> list[Action]:
        schema = schema_string(view.snapshot.definition.schema)
        features = {"deletionVectors", *(state.protocol or {}).get("readerFeatures", ())}
        if f'"{NO_ZONE}"' in schema:
            features.add("timestampNtz")
        if view.masks and _misleads_polars(self.storage):
            features.add("vacuumProtocolCheck")
        protocol = {
            "minReaderVersion": 3,
            "minWriterVersion": 7,
            "readerFeatures": sorted(features),
            "writerFeatures": sorted({*features, "invariants", _READ_ONLY_FEATURE}),
        }
        metadata = {
            "id": str(uuid.UUID(self.table_id)),
            "description": READ_ONLY,
            "format": {"provider": "parquet", "options": {}},
            "schemaString": schema,
            "partitionColumns": [],  # They are inside the files, whose statistics prune as well.
            "configuration": _CONFIGURATION,
        }
        parts = (("protocol", protocol, state.protocol), ("metaData", metadata, state.metadata))
        return [{name: wanted} for name, wanted, stored in parts if wanted != stored]

    def _files(self, state: State, view: View, number: int, now: int) -> list[Action]:
        """To Delta, a file whose mask changed is one file removed and another added."""
        stale, fresh = dict(state.adds), []
        for path in view.files:
            known, mask = stale.get(_spelled(path)), view.masks.get(path)
            if known and (known.get("tags") or {}).get(_MASK_TAG) == (mask and mask.digest):
                del stale[known["path"]]
            else:
                fresh.append(path)

        masks = {path: view.masks[path] for path in fresh if path in view.masks}
        data, vectors = delta_vectors.encode(number, masks)
        if vectors:
            self.storage.write(delta_vectors.path_of(next(iter(vectors.values()))), data)

        actions: list[Action] = []
        for add in stale.values():
            file = {name: add[name] for name in ("path", "deletionVector") if add.get(name)}
            actions.append({"remove": {**file, "deletionTimestamp": now, "dataChange": True}})
        for path, statistics in view.statistics(fresh).items():
            add = {
                "path": _spelled(path),
                "partitionValues": {},
                "size": view.files[path].bytes,
                "modificationTime": (written_at(self.table_id, path) or 0) // 1000,
                "dataChange": True,
                "stats": statistics_string(view.files[path], statistics),
            }
            if path in masks:
                add |= {"deletionVector": vectors[path], "tags": {_MASK_TAG: masks[path].digest}}
            actions.append({"add": add})
        return actions

    def _state(self, number: int) -> State:
        found = map(_CHECKPOINT.fullmatch, self.storage.children(self.folder))
        base = max((int(each[1]) for each in found if each and int(each[1]) <= number), default=-1)
        state = State()
        if base >= 0:
            state.apply(decode_checkpoint(self.storage.read(self._checkpoint_path(base))))
        paths = map(self._commit_path, range(base + 1, number + 1))
        for commit in self.storage.each(self.storage.read, paths):
            state.apply(map(orjson.loads, commit.splitlines()))
        return state

    def _checkpoint(self, number: int, state: State) -> None:
        # The log is short, so readers list it: there is no _last_checkpoint that could go stale.
        self.storage.replace(self._checkpoint_path(number), encode_checkpoint(state))

    def _read_stamp(self, number: int) -> Any:
        first = self.storage.read(self._commit_path(number)).partition(b"\n")[0]
        return orjson.loads(first)["commitInfo"]

    def _commit_path(self, number: int) -> str:
        return f"{self.folder}/{number:020}.json"

    def _checkpoint_path(self, number: int) -> str:
        return f"{self.folder}/{number:020}.checkpoint.parquet"


def _spelled(path: str) -> str:
    return quote(path, safe="/=")


def _misleads_polars(storage: Storage) -> bool:
    """Under a local path that a URL escapes, Polars 2.2 silently ignores deletion vectors.

    There the table gets a harmless feature that Polars refuses: an error, in place of wrong rows.
    """
    path = os.path.realpath(storage.root)
    return not storage.remote and quote(path, safe="/!$&'()*+,:;=@") != path
