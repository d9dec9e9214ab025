"""What a format of messages does, and the plainest one: JSON rows."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Protocol

from lakehouse.connectors.kafka.batch import Batch
from lakehouse.connectors.kafka.records import Layout, Records
from lakehouse.errors import DataError


class Format(Protocol):
    def __init__(self, layout: Layout) -> None: ...

    def records(self, batch: Batch) -> Iterable[Any]:
        """The changes in order. Raises DataError or msgspec's errors if a message is ill formed."""


class JsonRows:
    """An object a row. A message with no value deletes the row that its key names."""

    def __init__(self, layout: Layout) -> None:
        self._records = Records(layout)

    def records(self, batch: Batch) -> Iterable[Any]:
        decode = self._records.decode
        return [
            self._deletion(key) if value is None else decode(value)
            for key, value in zip(batch.keys, batch.values, strict=True)
        ]

    def _deletion(self, key: bytes | None) -> Any:
        if key is None or not key.lstrip().startswith(b"{"):
            raise DataError("it has no value, and its key is not a JSON object to delete by")
        return self._records.deletion(key)
