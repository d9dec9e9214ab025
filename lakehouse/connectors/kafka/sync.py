"""Reads a topic into a table, batch by batch."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lakehouse.connectors.kafka.batch import Batch
from lakehouse.connectors.kafka.debezium import DebeziumEvents
from lakehouse.connectors.kafka.formats import Format, JsonRows
from lakehouse.connectors.kafka.records import Layout
from lakehouse.connectors.kafka.sink import Sink
from lakehouse.connectors.kafka.topic import Topic
from lakehouse.errors import DefinitionError, StorageError

if TYPE_CHECKING:
    from lakehouse.table import Table

_FORMATS: dict[str, type[Format]] = {"json": JsonRows, "debezium": DebeziumEvents}
_BATCH_MESSAGES = 1_000_000
_BATCH_BYTES = 64 << 20
_BEHIND_FACTOR = 4  # with a backlog, fewer and larger commits catch up sooner

log = logging.getLogger(__package__)


@dataclass(frozen=True)
class KafkaResult:
    messages: int
    rejected: int  # of those, the ones in the dead-letter file


def sync_kafka(
    brokers: str,
    topic: str,
    table: Table,
    *,
    format: str = "json",
    once: bool = False,
    dead_letter: str | Path | None = None,
    op_field: str | None = None,
    encodings: Mapping[str, str] | None = None,
    ignore_unknown: bool = False,
    from_beginning: bool = False,
    interval: float = 0.5,
    config: Mapping[str, Any] | None = None,
    stop: threading.Event | None = None,
) -> KafkaResult:
    """Apply each message of `topic` to `table` exactly once.

    Runs until `stop` is set or, with `once`, until it has read what the topic had at the start.
    Commits every `interval` seconds. `config` holds librdkafka's options.
    """
    if format not in _FORMATS:
        raise DefinitionError(f"the format must be one of {', '.join(_FORMATS)}, not {format!r}")
    layout = Layout(table.schema, table.primary_key, encodings or {}, ignore_unknown, op_field)
    letters = Path(dead_letter) if dead_letter else None
    sink = Sink(table, topic, _FORMATS[format], layout, letters, from_beginning)
    with Topic(brokers, topic, config or {}) as source:
        place = "the stored offsets" if sink.marks else "its start"
        sink.marks = source.start(sink.marks)
        log.info("reading %s from %s", topic, place)
        for batch in _batches(source, once, interval, stop or threading.Event()):
            sink.write(batch)
    return KafkaResult(sink.messages, sink.rejected)


def _batches(source: Topic, once: bool, interval: float, stop: threading.Event) -> Iterator[Batch]:
    def finished() -> bool:
        return stop.is_set() or (once and source.caught_up)

    while not finished():
        batch, start = Batch(), time.monotonic()
        while not finished() and len(batch) < _BATCH_MESSAGES and batch.size < _BATCH_BYTES:
            behind = source.poll(batch)
            if time.monotonic() - start >= interval * (_BEHIND_FACTOR if behind else 1):
                break
        if batch:
            yield batch
        try:
            source.refresh()
        except StorageError as error:
            if once:
                raise
            log.warning("%s; trying again", error)
