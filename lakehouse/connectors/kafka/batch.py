"""Messages as parallel lists.

Holding the client's message objects instead makes the garbage collector walk them all, again
and again, which costs as much as reading them.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, NamedTuple

from lakehouse.extras import needs_extra

with needs_extra("kafka"):
    from confluent_kafka import Message


class Mark(NamedTuple):
    """A partition's last message read. The time tells it from one in a topic made anew."""

    offset: int
    timestamp: int


@dataclass
class Batch:
    partitions: list[int] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)
    timestamps: list[int] = field(default_factory=list)
    keys: list[bytes | None] = field(default_factory=list)
    values: list[bytes | None] = field(default_factory=list)
    size: int = 0  # the bytes of the values added

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, part: slice) -> Batch:
        lists: Any = (self.partitions, self.offsets, self.timestamps, self.keys, self.values)
        return Batch(*(each[part] for each in lists))

    def halves(self) -> tuple[Batch, Batch]:
        return self[: len(self) // 2], self[len(self) // 2 :]

    def add(self, messages: list[Message]) -> None:
        read: Any = Message  # only an error has no partition or offset
        self.partitions += map(read.partition, messages)
        self.offsets += map(read.offset, messages)
        self.timestamps += map(itemgetter(1), map(read.timestamp, messages))
        self.keys += map(read.key, messages)
        self.values += map(read.value, messages)
        self.size += sum(map(len, messages))

    def mark(self, index: int) -> Mark:
        return Mark(self.offsets[index], self.timestamps[index])

    def marks(self) -> dict[int, Mark]:
        last = dict(zip(self.partitions, range(len(self)), strict=True))
        return {partition: self.mark(index) for partition, index in last.items()}
