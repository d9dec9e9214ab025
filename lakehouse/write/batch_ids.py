"""Batch ids, by which a producer's repeated write is skipped."""

import logging
from dataclasses import dataclass, replace
from typing import Any

from lakehouse.errors import ConflictError, DefinitionError
from lakehouse.format.limits import MAX_NAME_LENGTH, MAX_NOTE_LENGTH
from lakehouse.format.snapshot import Batch, Snapshot

log = logging.getLogger("lakehouse")


@dataclass(frozen=True)
class Producer:
    """A checked batch id. A `consecutive` one commits only right after the number before it."""

    name: str
    batch: Batch
    consecutive: bool = False

    @classmethod
    def of(cls, batch_id: Any) -> "Producer | None":
        match batch_id:
            case None | Producer():
                return batch_id
            case (str(name), number, *note) if (
                0 < len(name) <= MAX_NAME_LENGTH
                and hasattr(number, "__index__")
                and -(2**63) <= number < 2**63
                and len(note) < 2
                and all(isinstance(each, str) and len(each) <= MAX_NOTE_LENGTH for each in note)
            ):
                return cls(name, Batch(int(number), *note))
        raise DefinitionError(
            "batch_id is (name, 64-bit integer), or that and a note of up to "
            f"{MAX_NOTE_LENGTH} characters, not {batch_id!r:.200}"
        )

    def is_replay(self, snapshot: Snapshot) -> bool:
        last = snapshot.batches.get(self.name)
        if self.consecutive and self.batch.number > (last.number if last else 0) + 1:
            raise ConflictError(
                "it was restored while a sync wrote to it. "
                "Started again, the sync goes on from the table's position"
            )
        if last and self.batch.number < last.number:
            log.warning(
                "batch %d of %r is skipped: batch %d is already committed",
                *(self.batch.number, self.name, last.number),
            )
        return last is not None and self.batch.number <= last.number

    def recorded(self, draft: Snapshot) -> Snapshot:
        return replace(draft, batches={**draft.batches, self.name: self.batch})


BatchId = tuple[str, int] | tuple[str, int, str] | Producer
