"""Kafka topics into tables. `sync.sync_kafka` is the way in."""
