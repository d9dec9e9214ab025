"""The one commit loop: propose a draft on the latest snapshot until one lands."""

import random
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from posixpath import basename
from typing import Any, Self

import polars as pl

from lakehouse.errors import ConflictError, CorruptionError, DataError, NotFoundError
from lakehouse.format import names
from lakehouse.format.cutting import write_files
from lakehouse.format.datafile import DataFile, checksum
from lakehouse.format.fileset import FileSet
from lakehouse.format.masks import Masks, encode_masks, fits_in_commit, restack
from lakehouse.format.objects import ObjectRef
from lakehouse.format.patches import Patch, PatchRef, encode_patch, restacked
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.store import Store
from lakehouse.format.tasks import meanwhile
from timeline import Instant, Missing, TimelineError

# What reading a version raises once a cleaner has deleted its files.
READ_ERRORS = (Missing, OSError, pl.exceptions.ComputeError, NotFoundError, CorruptionError)

MAX_RACES = 1000
_RACES_IF_SLOW, _SLOW_SECONDS = 20, 600
_LONGEST_PAUSE_SECONDS = 0.03
_OVERLAP_BYTES = 2**18
EXPIRE = "expire tombstones"
_KEEPS_ROWS = {"compaction", "clean", "savepoint", "publish"}


@dataclass(frozen=True)
class Proposal:
    draft: Snapshot
    action: str
    operation: str
    rows: int | None = None
    checkpoint: bool = False  # Write one even if it is not due.
    job: str | None = None  # Identifies a write whose files were staged elsewhere.

    @property
    def keeps_entries(self) -> bool:
        """Whether every row and tombstone stays as it is."""
        return self.action in _KEEPS_ROWS and self.operation != EXPIRE


class Transaction:
    """On exit, deletes the files it wrote that surely are in no commit."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.committed = False
        self._in_doubt: Instant | None = None
        self._unused: set[str] = set()
        self._borrowed: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if garbage := self._unused - (set() if self.committed else self._borrowed):
            with suppress(TimelineError):  # What stays is a stray, for `clean`.
                self.store.storage.delete(garbage)
                self.store.storage.remove_empty_folders(garbage)

    def write(self, files: Sequence[DataFile]) -> list[DataFile]:
        self.adopt(file for file in files if file.content and not file.content.written)
        return write_files(self.store.objects, files)

    def writing(self, files: Sequence[DataFile]) -> AbstractContextManager[None]:
        """Encodes and stores the sizeable logs among `files` while the block runs."""
        logs = [
            file
            for file in files
            if file.kind == "log"
            and file.memory > _OVERLAP_BYTES
            and file.content
            and not (file.content.written or file.content.definition.copy_on_write)
        ]
        return meanwhile(partial(self.write, logs)) if logs else nullcontext()

    def adopt(self, files: Iterable[DataFile]) -> None:
        self._unused.update(file.path for file in files)

    def borrow(self, files: Sequence[DataFile]) -> None:
        """Like `adopt`, but the files stay unless this transaction commits."""
        self.adopt(files)
        self._borrowed.update(file.path for file in files)

    def write_object(self, folder: str, data: bytes, suffix: str = "arrow") -> ObjectRef:
        path = names.new_name(self.store.timeline.table_id, folder, suffix)
        self._unused.add(path)
        self.store.storage.write(path, data)
        return ObjectRef(path, len(data), checksum(data))

    def run(
        self,
        propose: Callable[[Snapshot], Proposal | None],
        *,
        fresh: bool = False,
        patient: Callable[[], bool] = bool,
    ) -> Snapshot:
        """The snapshot that was committed, or the one for which `propose` had nothing.

        `fresh`: the store was just refreshed. While `patient()`, lost races are not limited.
        After an error, `propose` must forget what it kept from earlier snapshots.
        """
        store, began = self.store, time.monotonic()
        basis = None  # The oldest version that `propose` may still read from.
        for races in count():
            instant, snapshot = store.head() if fresh and not races else store.refresh()
            store.timeline.require_writable(instant)
            basis = snapshot.version if basis is None else basis
            try:
                if (proposal := propose(snapshot)) is None:
                    return snapshot
                draft = self._flush(snapshot, proposal)
            except (*READ_ERRORS, DataError):  # The input may be a scan of this table.
                # A restore reads an older version, which any clean since may have taken.
                now = store.latest()
                cleaned = now.has_cleaned(basis) or now.has_cleaned(snapshot.version)
                if not cleaned and now.strays_before == snapshot.strays_before:
                    raise
                basis = None
            else:
                if store.is_current(snapshot) and self._commit(instant, draft, proposal):
                    return draft
            slow = races >= _RACES_IF_SLOW and time.monotonic() - began > _SLOW_SECONDS
            if (races >= MAX_RACES or slow) and not patient():
                break
            time.sleep(random.uniform(0, min(races * 0.001, _LONGEST_PAUSE_SECONDS)))
        raise ConflictError(f"other writers won {races + 1} races in a row; nothing was written")

    def landed_after_all(self) -> int | None:
        """After an error: the version of the commit, if storage kept it nonetheless."""
        if ours := self._in_doubt:
            with suppress(Missing):
                if self.store.timeline.read(ours.version).id == ours.id:
                    return ours.version
        return None

    def _flush(self, snapshot: Snapshot, proposal: Proposal) -> Snapshot:
        """Stores what the draft holds in memory, except masks that fit into the commit."""
        draft = proposal.draft
        if any(file.content for file in draft.files.added):
            written = replace(draft.files, added=tuple(self.write(draft.files.added)))
            draft = replace(draft, files=written)
        shrank = _shrank(snapshot, draft.files)
        draft = self._flush_masks(draft, shrank)
        if draft.fresh_patches or shrank or draft.definition is not snapshot.definition:
            draft = self._flush_patches(draft)
        files = draft.files
        if files.needs_checkpoint or proposal.checkpoint:
            checkpoint = self.write_object(names.CHECKPOINTS, files.encode_checkpoint())
            files = FileSet(draft.objects, checkpoint)
        version = snapshot.version + 1
        rows_version = snapshot.rows_version if proposal.keeps_entries else version
        return replace(draft, version=version, files=files, rows_version=rows_version)

    def _flush_masks(self, draft: Snapshot, shrank: bool) -> Snapshot:
        is_live = draft.files.__contains__
        fresh: Masks = {path: dead for path, dead in draft.recent_masks.items() if is_live(path)}
        spilled, staying = ({}, fresh) if fits_in_commit(fresh) else (fresh, {})
        refs = list(draft.mask_objects)
        if spilled or shrank:
            refs, top = restack(draft.objects, draft.mask_objects, spilled, is_live)
            if top:
                refs.append(self.write_object(names.MASKS, encode_masks(top)))
                draft.objects.remember(refs[-1].path, top, 4 * refs[-1].bytes)
        return replace(draft, mask_objects=tuple(refs), recent_masks=staying)

    def _flush_patches(self, draft: Snapshot) -> Snapshot:
        def stored(item: PatchRef | tuple[int, Patch]) -> PatchRef:
            if isinstance(item, PatchRef):
                return item
            column, patch = item
            ref = self.write_object(names.PATCHES, encode_patch(patch), "parquet")
            draft.objects.remember(ref.path, patch, 2 * patch.memory)
            return PatchRef(**vars(ref), column=column, memory=patch.memory)

        if not (draft.patch_objects or draft.fresh_patches):
            return draft
        types = {column.id: column.dtype for column in draft.definition.schema}
        items = restacked(
            draft.objects, draft.patch_objects, draft.fresh_patches, types, draft.files.__contains__
        )
        refs = tuple(draft.objects.storage.each(stored, list(items)))
        return replace(draft, patch_objects=refs, fresh_patches={})

    def _commit(self, previous: Instant, draft: Snapshot, proposal: Proposal) -> bool:
        named = {file.path for file in proposal.draft.files.added} | {
            r.path for r in draft.references
        }
        wrote = self._unused & named
        details: dict[str, Any] = {
            "operation": proposal.operation,
            "rows": proposal.rows,
            # Without folders: a partition's value must be erasable, and details stay for ever.
            "wrote": sorted(map(basename, wrote)),
            **({"job": proposal.job} if proposal.job else {}),
        }
        self._unused -= wrote  # From here on an error does not mean that the commit failed.
        self._in_doubt = instant = previous.followed_by(proposal.action, details, draft.to_state())
        won = self.store.timeline.append(previous, instant)
        self._in_doubt = None
        if not won:
            self._unused |= wrote
            return False
        self.store.advance(instant, draft)
        self.committed = True
        return True


def _shrank(snapshot: Snapshot, after: FileSet) -> bool:
    """Whether a settled file left, so that a mask object or patch may have become useless."""
    before = snapshot.files
    settled = (file for file in before.added if file.sequence <= snapshot.settled_through)
    changed = (after.checkpoint, after.removed) != (before.checkpoint, before.removed)
    return changed or any(file.path not in after for file in settled)
