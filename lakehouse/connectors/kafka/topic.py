"""Reads all partitions of a topic from given places, with no consumer group."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from lakehouse.connectors.kafka.batch import Batch, Mark
from lakehouse.errors import DefinitionError, NotFoundError, StorageError
from lakehouse.extras import needs_extra

with needs_extra("kafka"):
    from confluent_kafka import (
        OFFSET_BEGINNING,
        Consumer,
        KafkaError,
        KafkaException,
        Message,
        TopicPartition,
    )

DEFAULTS = {
    "client.id": "lakehouse",
    "group.id": "lakehouse",  # the client demands one; the group is never joined
    "isolation.level": "read_committed",
    "allow.auto.create.topics": False,
    "enable.metrics.push": False,
    "check.crcs": True,
    "fetch.queue.backoff.ms": 10,  # the default idles for a second whenever the queue fills
    "fetch.wait.max.ms": 100,
    "log_level": 2,  # leaves out the problems that also come to the callback
}
# What exactly-once rests on.
_FIXED = {"enable.auto.commit": False, "auto.offset.reset": "error", "enable.partition.eof": True}
TIMEOUT_SECONDS = 15.0
_REFRESH_SECONDS = 10.0
# Under the 700 new objects that start the garbage collector, which would walk them for nothing.
_POLL_MESSAGES = 500
_POLL_SECONDS = 0.05
_NO_TIMESTAMP = -1


class Topic:
    def __init__(self, brokers: str, name: str, config: Mapping[str, Any]) -> None:
        if not (brokers.strip() and name):
            raise DefinitionError("give a topic and at least one Kafka broker, as HOST:PORT")
        if fixed := config.keys() & {*_FIXED, "bootstrap.servers", "metadata.broker.list"}:
            raise DefinitionError(f"the sync sets the Kafka option {min(fixed)} itself")
        self._name = name
        self._brokers = brokers
        self._last_problem = ""
        self._partitions: set[int] = set()
        self._ends: dict[int, int] = {}  # of the partitions that have not got there yet
        self._unchecked: dict[int, Mark] = {}
        self._refreshed = 0.0
        ours = {"bootstrap.servers": brokers, "error_cb": self._note_problem}
        try:
            self._consumer = Consumer({**DEFAULTS, **config, **_FIXED, **ours})
        except KafkaException as error:
            raise DefinitionError(f"bad Kafka option: {error.args[0].str()}") from None

    def __enter__(self) -> Topic:
        return self

    def __exit__(self, *_: object) -> None:
        self._consumer.close()

    @property
    def caught_up(self) -> bool:
        """Whether every message that the topic had at `start` has been given out."""
        return not self._ends

    def start(self, marks: Mapping[int, Mark]) -> dict[int, Mark]:
        """Read each partition from after its mark; with no marks at all, from its first message.

        Returns the marks to go on from. A partition that has none is unread from offset 0.
        """
        starts, floors = {}, {}
        try:
            partitions = self._list_partitions()
            if missing := marks.keys() - partitions:
                raise self._replaced(min(missing))
            for partition in partitions:
                place = TopicPartition(self._name, partition)
                first, end = self._consumer.get_watermark_offsets(place, TIMEOUT_SECONDS)
                if end > first:
                    self._ends[partition] = end
                mark = marks.get(partition)
                if marks and first > (mark.offset + 1 if mark else 0):
                    raise self._expired(partition)
                if mark:
                    if mark.offset >= end:
                        raise self._replaced(partition)
                    # The marked message is read again if it is still there, to be compared.
                    starts[partition] = max(mark.offset, first)
                    self._unchecked[partition] = mark
                elif first:
                    floors[partition] = Mark(first - 1, _NO_TIMESTAMP)
        except KafkaException as error:
            self._consumer.poll(0)  # lets the callback tell why
            raise self._failure(error.args[0]) from None
        self._assign(partitions, starts)
        return {**marks, **floors}

    def refresh(self) -> None:
        """Every few seconds, take on new partitions. Raises StorageError if no broker answers."""
        if time.monotonic() - self._refreshed >= _REFRESH_SECONDS:
            try:
                self._assign(self._list_partitions(), {})
            except KafkaException as error:
                raise self._failure(error.args[0]) from None
            finally:
                self._refreshed = time.monotonic()

    def poll(self, batch: Batch) -> bool:
        """Add the messages that have come, and say whether more are waiting."""
        messages = self._consumer.consume(_POLL_MESSAGES, _POLL_SECONDS)
        more = len(messages) == _POLL_MESSAGES
        if any(map(Message.error, messages)):
            messages = [message for message in messages if self._is_data(message)]
        if self._ends or self._unchecked:
            last: dict[Any, Any] = dict(
                zip(map(Message.partition, messages), messages, strict=True)
            )
            for partition, message in last.items():
                if message.offset() + 1 >= self._ends.get(partition, 0):
                    self._ends.pop(partition, None)
            if last.keys() & self._unchecked.keys():
                messages = [message for message in messages if self._is_new(message)]
        batch.add(messages)
        return more

    def _is_data(self, message: Any) -> bool:
        error = message.error()
        if error is None:
            return True
        if error.code() == KafkaError._PARTITION_EOF:
            # Transaction markers and compaction leave offsets that no message has.
            self._ends.pop(message.partition(), None)
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            raise self._expired(message.partition())
        else:
            # The client may have passed over messages, such as those that fail their checksum.
            raise self._failure(error)
        return False

    def _is_new(self, message: Any) -> bool:
        mark = self._unchecked.pop(message.partition(), None)
        if mark is None or message.offset() > mark.offset:
            return True
        if message.timestamp()[1] != mark.timestamp:
            raise self._replaced(message.partition())
        return False

    def _list_partitions(self) -> set[int]:
        topic = self._consumer.list_topics(self._name, TIMEOUT_SECONDS).topics[self._name]
        if topic.error is None:
            return set(topic.partitions)
        if topic.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            raise NotFoundError(f"Kafka at {self._brokers} has no topic {self._name}")
        raise KafkaException(topic.error)

    def _assign(self, partitions: set[int], starts: Mapping[int, int]) -> None:
        if new := partitions - self._partitions:
            self._consumer.incremental_assign(
                [TopicPartition(self._name, n, starts.get(n, OFFSET_BEGINNING)) for n in new]
            )
            self._partitions |= new

    def _note_problem(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_problem = error.str()

    def _failure(self, error: KafkaError) -> StorageError:
        cause = f" (last problem: {self._last_problem})" if self._last_problem else ""
        return StorageError(f"topic {self._name} at {self._brokers}: {error.str()}{cause}")

    def _expired(self, partition: int) -> NotFoundError:
        return NotFoundError(
            f"topic {self._name}, partition {partition}: messages were deleted before they were "
            "read. To go on without them, run once with --from-beginning"
        )

    def _replaced(self, partition: int) -> NotFoundError:
        return NotFoundError(
            f"topic {self._name}, partition {partition}, is not what the table has read: it was "
            "made anew, or this is another cluster. To read it, run once with --from-beginning"
        )
