"""A sync's place in its source, kept in the same commits as the rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import orjson

from lakehouse.errors import ConflictError
from lakehouse.write.batch_ids import BatchId, Producer

if TYPE_CHECKING:
    from lakehouse.table import Table

R = TypeVar("R")


class Bookmark:
    """The note of a table's last batch of one name.

    Batches are numbered one by one, so of two syncs that start from the same note only one
    can commit the next, and none can after a restore took that note back.
    """

    def __init__(self, table: Table, name: str) -> None:
        self._table = table
        self._name = name
        self._last = table.last_batch(name)

    @property
    def note(self) -> Any:
        """What the last commit stored, or None before the first."""
        return orjson.loads(self._last.note) if self._last and self._last.note else None

    def commit(self, note: object, write: Callable[[BatchId], R]) -> R:
        """Call `write` with the next batch id, which it must pass to exactly one commit."""
        number = self._last.number + 1 if self._last else 1
        checked = Producer.of((self._name, number, orjson.dumps(note).decode()))
        assert checked is not None
        if self._table.last_batch(self._name) == self._last:
            result = write(replace(checked, consecutive=True))
            if self._table.last_batch(self._name) == checked.batch:
                self._last = checked.batch
                return result
        raise ConflictError(
            f"table {self._table.uri}: another sync is writing to it, or it was restored. "
            "Run one sync a table; started again, it goes on from the table's position"
        )
