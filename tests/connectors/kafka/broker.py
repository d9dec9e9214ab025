"""librdkafka's own broker, which listens on loopback and lives as long as its producer."""

import itertools
import json

_numbers = itertools.count()


class Broker:
    def __init__(self):
        from confluent_kafka import Producer

        self.producer = Producer(
            {"test.mock.num.brokers": 1, "enable.metrics.push": False, "log_level": 3}
        )
        (node,) = self.producer.list_topics(timeout=30).brokers.values()
        assert node.host == "127.0.0.1"
        self.address = f"{node.host}:{node.port}"

    def new_topic(self):
        """A topic of four partitions."""
        name = f"topic{next(_numbers)}"
        self.producer.list_topics(name, timeout=30)
        return name

    def send(self, topic, values, partition=0, **options):
        """Bytes and None go as they are; anything else as JSON."""
        for value in values:
            data = value if value is None or isinstance(value, bytes) else json.dumps(value)
            self.producer.produce(topic, data, partition=partition, **options)
        assert self.producer.flush(60) == 0

    def close(self):
        self.producer.close()
