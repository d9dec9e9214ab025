"""Feed a table from a topic of JSON rows, with one bad message among them.

    python examples/kafka_sync.py HOST:PORT FOLDER

It writes to the topic `example-orders`.
"""

import sys
from pathlib import Path

import polars as pl
from confluent_kafka import Producer

import lakehouse as lh
from lakehouse.connectors.kafka.sync import sync_kafka

brokers, folder = sys.argv[1], Path(sys.argv[2])
topic = "example-orders"

producer = Producer({"bootstrap.servers": brokers, "enable.metrics.push": False})
for key, value in [
    ('{"id": 1}', '{"id": 1, "status": "new", "total": 19.90}'),
    ('{"id": 2}', '{"id": 2, "status": "new", "total": 5}'),
    ('{"id": 1}', '{"id": 1, "status": "shipped"}'),  # keeps the total
    ('{"id": 2}', None),  # deletes the row
    ('{"id": 3}', '{"id": 3, "total": "a lot"}'),  # bad
]:
    producer.produce(topic, value, key)
if producer.flush(30):
    sys.exit(f"could not write to {brokers}")

schema = {"id": pl.Int64, "status": pl.String, "total": pl.Decimal(10, 2)}
table = lh.create_table(str(folder / "orders"), schema, primary_key="id", exist_ok=True)

# Without `once`, this never returns.
print(sync_kafka(brokers, topic, table, once=True, dead_letter=folder / "bad.jsonl"))
print(table.scan().collect().rows())
