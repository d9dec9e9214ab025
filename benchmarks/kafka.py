"""The Kafka sync beside a consumer that stores nothing, on librdkafka's own broker.

python -m benchmarks.kafka [--messages 600000] [--rounds 3]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial

import orjson
import polars as pl
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

import lakehouse as lh
from lakehouse.connectors.kafka.sync import sync_kafka
from lakehouse.connectors.kafka.topic import DEFAULTS
from tests.connectors.kafka.broker import Broker

PARTITIONS = 4


def make_rows(count: int) -> pl.DataFrame:
    """A fifth of the rows replace an earlier one."""
    number = pl.int_range(count)
    return pl.select(
        id=number % (count * 4 // 5),
        customer=number % 997,
        status=pl.when(number % 3 == 0).then(pl.lit("shipped")).otherwise(pl.lit("new")),
        total=number % 1000 / 4,
        note=pl.format("order note {}", number % 5000),
    )


def produce(broker: Broker, rows: pl.DataFrame, wrap: Callable[[dict], dict]) -> str:
    # Compressed, because the broker keeps only 5 MB of a partition.
    topic = broker.new_topic()
    settings = {"compression.type": "zstd", "linger.ms": 200, "queue.buffering.max.messages": 0}
    producer = Producer({"bootstrap.servers": broker.address, **settings})
    for row in rows.iter_rows(named=True):
        producer.produce(topic, orjson.dumps(wrap(row)), partition=row["id"] % PARTITIONS)
    assert producer.flush(60) == 0
    return topic


def consume(broker: Broker, topic: str, count: int, parse: bool) -> float:
    start = time.perf_counter()
    consumer = Consumer({**DEFAULTS, "bootstrap.servers": broker.address})
    consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in range(PARTITIONS)])
    while count:
        assert time.perf_counter() - start < 60, "the broker dropped messages: use fewer"
        for message in consumer.consume(min(count, 10_000), 0.05):
            count -= 1
            if message.error() is None and parse:
                orjson.loads(message.value())
            else:
                message.value()
    consumer.close()
    return time.perf_counter() - start


def sync(broker: Broker, topic: str, rows: pl.DataFrame, format: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        table = lh.create_table(f"{folder}/orders", rows.schema, primary_key="id")
        start = time.perf_counter()
        sync_kafka(broker.address, topic, table, format=format, once=True)
        seconds = time.perf_counter() - start
        assert table.scan().sort("id").collect().equals(rows.unique("id", keep="last").sort("id"))
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=600_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    rows, broker = make_rows(options.messages), Broker()
    source = {"connector": "mysql", "db": "shop", "table": "orders", "file": "binlog.000001"}
    formats = {
        "json": lambda row: row,
        "debezium": lambda row: {"before": None, "after": row, "source": source, "op": "c"},
    }
    print("| Messages a second | Bare consumer | With orjson | Sync | To bare | To orjson |")
    print("| --- | --- | --- | --- | --- | --- |")
    for format, wrap in formats.items():
        topic = produce(broker, rows, wrap)
        runs = [partial(consume, broker, topic, rows.height, parse) for parse in (False, True)]
        runs.append(partial(sync, broker, topic, rows, format))
        rounds = [[run() for run in runs] for _ in range(options.rounds)]
        bare, parsed, ours = (rows.height / min(times) for times in zip(*rounds, strict=True))
        rates = f"{bare:,.0f} | {parsed:,.0f} | {ours:,.0f}"
        print(f"| {format} | {rates} | {ours / bare:.2f} | {ours / parsed:.2f} |")
    broker.close()


if __name__ == "__main__":
    main()
