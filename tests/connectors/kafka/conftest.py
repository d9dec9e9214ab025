import polars as pl
import pytest

import lakehouse as lh
from tests.connectors.kafka.broker import Broker


@pytest.fixture(scope="module")
def broker():
    broker = Broker()
    yield broker
    broker.close()


class Pipe:
    """A topic, and the table that it feeds."""

    def __init__(self, broker, folder):
        self.broker, self.topic = broker, broker.new_topic()
        self.uri, self.letters = str(folder / "table"), folder / "letters.jsonl"

    def create(self, columns=None, **options):
        schema = {"id": pl.Int64, **(columns or {"v": pl.String})}
        self.table = lh.create_table(self.uri, schema, primary_key="id", **options)

    def send(self, *values, **options):
        self.broker.send(self.topic, values, **options)

    def sync(self, once=True, **options):
        from lakehouse.connectors.kafka.sync import sync_kafka

        return sync_kafka(self.broker.address, self.topic, self.table, once=once, **options)

    def rows(self):
        return self.table.scan().collect().sort("id").rows()


@pytest.fixture
def pipe(broker, tmp_path):
    return Pipe(broker, tmp_path)
