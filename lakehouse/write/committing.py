"""Commits a write, as if it had run alone after every commit that got in first."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from lakehouse.format.datafile import checksum
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.store import Store
from lakehouse.format.transaction import Proposal, Transaction
from lakehouse.read.keycache import KeyCache
from lakehouse.services import planning
from lakehouse.services.compaction import maintain
from lakehouse.services.rewriting import Resources
from lakehouse.write.batch_ids import BatchId, Producer
from lakehouse.write.chunked import stage_input
from lakehouse.write.conflicts import invalidates
from lakehouse.write.edit import Edit
from lakehouse.write.inputs import Input
from lakehouse.write.staging import Operation
from timeline import archive, clock

Stage = Callable[[Transaction, Snapshot], Edit]


@dataclass(frozen=True)
class WriteResult:
    """`rows` were given or matched; `skipped` of them were passed over by "ignore".

    `replayed`: the batch id had been committed before, so nothing was written.
    """

    version: int
    rows: int = 0
    skipped: int = 0
    replayed: bool = False


class Write:
    """One write. `stage` reads its input against a snapshot, and may be asked to do so again."""

    def __init__(
        self,
        store: Store,
        operation: str,
        stage: Stage,
        batch_id: BatchId | None = None,
        resources: Resources | None = None,
    ) -> None:
        self.transaction = Transaction(store)
        self._operation, self._stage = operation, stage
        self._producer = Producer.of(batch_id)
        self._resources = resources or Resources()
        self._edit: Edit | None = None
        self._basis: Snapshot | None = None
        self._started = self._unchecked = 0
        self._job: str | None = None
        self._raced = self._replayed = self._prepared = False

    def resume(self, edit: Edit, basis: Snapshot, started: int) -> None:
        """Start from an edit that was staged elsewhere."""
        self._edit, self._basis, self._started = edit, basis, started
        # An engine may repeat the call, after a failure or a lost reply, with the same files.
        self.transaction.borrow(edit.files)
        if edit.files:
            self._job = checksum(min(file.path for file in edit.files).encode())
            self._unchecked = basis.version + 1

    def prepare(self) -> None:
        """Stage now, against the snapshot last seen. The caller has entered the transaction."""
        self._started, self._basis = clock.now(), self.transaction.store.known
        self._edit, self._prepared = self._stage(self.transaction, self._basis), True

    def run(self) -> WriteResult:
        with self.transaction:
            snapshot = self.transaction.run(self._propose, patient=self._cannot_conflict)
        if self._replayed:
            return WriteResult(snapshot.version, replayed=True)
        if self.transaction.committed and self._edit:
            if not snapshot.pending:
                KeyCache(snapshot).keep_written(self._edit.files)
            is_minor = (
                not self._edit.erasure
                and sum(f.rows for f in self._edit.files) < planning.INLINE.min_rows
            )
            if not self._only_erased_little(snapshot):
                maintain(self.transaction.store, self._raced, self._basis if is_minor else None)
        return self.result(snapshot.version)

    def result(self, version: int) -> WriteResult:
        assert self._edit is not None
        return WriteResult(version, self._edit.rows, self._edit.skipped)

    def _only_erased_little(self, after: Snapshot) -> bool:
        """Then no file is near a rewrite for its dead rows, and planning one is a waste."""
        edit, basis = self._edit, self._basis
        if not (edit and basis and edit.erasure) or edit.runs or basis.pending:
            return False
        share = 1 - planning.INLINE.waste / 2
        return all(after.live_rows(file) > share * file.rows for file in edit.erasure.scan.files)

    def _has_landed(self, snapshot: Snapshot) -> bool:
        """Whether an earlier call committed the files that this one was resumed with."""
        if self._job is None:
            return False
        since = archive.history(self.transaction.store.timeline, self._unchecked, snapshot.version)
        self._unchecked = snapshot.version + 1
        return any(instant.details.get("job") == self._job for instant in since)

    def _cannot_conflict(self) -> bool:
        edit = self._edit
        return edit is not None and edit.is_blind and not edit.definition.copy_on_write

    def _propose(self, snapshot: Snapshot) -> Proposal | None:
        if (self._producer and self._producer.is_replay(snapshot)) or self._has_landed(snapshot):
            self._replayed = True
            return None
        on_time = self._prepared and snapshot is self._basis
        edit = self._carried_over(snapshot)
        self._raced, self._prepared = edit is not None and not on_time, False
        if edit is None:
            self._started = clock.now()
            edit = self._stage(self.transaction, snapshot)
        self._edit, self._basis = edit, snapshot
        if not self._producer and not edit.changes(snapshot):
            return None
        draft = edit.draft(self.transaction, snapshot, not self._raced, self._resources)
        draft = self._producer.recorded(draft) if self._producer else draft
        action = "commit" if edit.definition.copy_on_write else "deltacommit"
        return Proposal(draft, action, self._operation, edit.rows, job=self._job)

    def _carried_over(self, snapshot: Snapshot) -> Edit | None:
        """The edit of the last attempt, if it holds for `snapshot` too."""
        edit, basis, self._edit = self._edit, self._basis, None
        if (
            edit is None
            or basis is None
            or (snapshot.restores, snapshot.definition) != (basis.restores, basis.definition)
            or snapshot.strays_before > self._started
            or (not edit.is_blind and basis.version < snapshot.oldest_version)
        ):
            return None
        if edit.erasure and snapshot.version != basis.version:
            edit = self._erasing_by_key(edit, basis)
        if edit.patching and snapshot.version != basis.version:
            edit = self._in_whole_rows(edit, basis)
        return None if invalidates(edit, basis, snapshot) else edit

    def _in_whole_rows(self, edit: Edit, basis: Snapshot) -> Edit:
        assert edit.patching is not None
        source = Input(edit.patching.chunk)
        whole = stage_input(self.transaction, basis, edit.patching.operation, source)
        read_keys = [*edit.read_keys, *whole.read_keys]
        return replace(edit, patching=None, runs=whole.runs, read_keys=read_keys)

    def _erasing_by_key(self, edit: Edit, basis: Snapshot) -> Edit:
        """Positions hold for one snapshot only."""
        assert edit.erasure is not None
        deletes = stage_input(
            self.transaction,
            basis,
            Operation("delete"),
            Input(edit.erasure.keys(), from_table=True),
        )
        return replace(
            edit,
            erasure=None,
            runs=[*deletes.runs, *edit.runs],
            read_keys=[*edit.read_keys, *deletes.files],
        )
