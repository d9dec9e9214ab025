"""A JSON Lines file of the messages that could not be stored."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from lakehouse.connectors.kafka.batch import Batch, Mark
from lakehouse.errors import DefinitionError
from lakehouse.extras import needs_extra

with needs_extra("kafka"):
    import msgspec

_LINE_START = b'{"topic":'


class _Letter(msgspec.Struct):
    topic: str
    partition: int
    offset: int
    timestamp: int
    error: str
    key: bytes | None  # base64 in the file
    value: bytes | None

    @property
    def place(self) -> tuple[int, Mark]:
        return self.partition, Mark(self.offset, self.timestamp)


class DeadLetters:
    """Letters are on disk before the commit that passes their offsets, and none is there twice."""

    def __init__(self, path: Path, topic: str, marks: Mapping[int, Mark]) -> None:
        self._path = path
        self._topic = topic
        self._written: set[tuple[int, Mark]] = set()  # of those that may be read again
        path.touch(0o600)
        with path.open("r+b") as file:
            for line in file:
                if not line.endswith(b"\n") and _LINE_START.startswith(line[: len(_LINE_START)]):
                    file.truncate(file.tell() - len(line))  # a crash cut it short
                    break
                try:
                    letter = msgspec.json.decode(line, type=_Letter)
                except ValueError:
                    raise DefinitionError(f"{path} is not a dead-letter file") from None
                if letter.topic == topic and _is_ahead(letter.place, marks):
                    self._written.add(letter.place)

    def add(self, rejected: Sequence[tuple[Batch, str]]) -> None:
        """Store batches of one message, each with the reason why it was refused."""
        letters = [
            _Letter(self._topic, m.partitions[0], *m.mark(0), why, m.keys[0], m.values[0])
            for m, why in rejected
        ]
        letters = [letter for letter in letters if letter.place not in self._written]
        # Opened each time, so that the file can be moved away while the sync runs.
        with open(self._path, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(msgspec.json.Encoder().encode_lines(letters))
            file.flush()
            os.fsync(file.fileno())
        self._written.update(letter.place for letter in letters)

    def committed(self, marks: Mapping[int, Mark]) -> None:
        """Forget the letters that will not be read again."""
        self._written = {place for place in self._written if _is_ahead(place, marks)}


def _is_ahead(place: tuple[int, Mark], marks: Mapping[int, Mark]) -> bool:
    partition, mark = place
    return partition not in marks or mark > marks[partition]
