import base64
import json
import random
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest

import lakehouse as lh
from tests.connectors.kafka.broker import Broker
from tests.connectors.mysql.servers import wait_until

pytestmark = pytest.mark.services

BAD = [b"{", b"", b"\xff\xfe", b'{"id": 9, "v": "\xff"}', b"[1]", b'{"id": 8}\n{"id": 9}', None]
BAD += [b'{"v": "no key"}', b'{"id": 9, "v": null}', b'{"id": 500, "v": "in no range"}']


def command(pipe, *options):
    source = [pipe.broker.address, pipe.topic, pipe.uri]
    return [sys.executable, "-m", "lakehouse", "sync", "kafka", *source, *map(str, options)]


def letters(pipe):
    return [json.loads(line) for line in pipe.letters.read_bytes().splitlines()]


def test_a_restart_reads_only_what_is_new(pipe):
    pipe.create()
    assert pipe.sync().messages == 0
    for partition in range(3):
        pipe.send({"id": partition, "v": "a"}, {"id": partition, "v": "b"}, partition=partition)
    assert pipe.sync().messages == 6
    version = pipe.table.version
    assert (pipe.sync().messages, pipe.table.version) == (0, version)
    pipe.send({"id": 3, "v": "c"}, partition=3)
    assert pipe.sync().messages == 1
    assert pipe.rows() == [(0, "b"), (1, "b"), (2, "b"), (3, "c")]


def test_a_bad_message_stops_the_sync_after_all_before_it(pipe):
    pipe.create()
    pipe.send(*({"id": n} for n in range(5)), b"not json", {"id": 6}, partition=2)
    for _ in range(2):
        with pytest.raises(lh.DataError, match=f"{pipe.topic}, partition 2, offset 5: JSON is"):
            pipe.sync()
        assert len(pipe.rows()) == 5


def test_bad_messages_go_to_the_dead_letter_file_byte_for_byte(pipe):
    pipe.create(not_null=["v"], partition_by=[lh.Range("id", bounds=[(0, 100)])])
    for number, bad in enumerate(BAD):
        pipe.send(bad, {"id": number, "v": "good"})
    result = pipe.sync(dead_letter=pipe.letters)
    assert (result.messages, result.rejected) == (2 * len(BAD), len(BAD))
    assert pipe.rows() == [(number, "good") for number in range(len(BAD))]
    stored = sorted((letter["offset"], letter["value"]) for letter in letters(pipe))
    assert [(offset, value and base64.b64decode(value)) for offset, value in stored] == [
        (2 * number, "" if bad == b"" else bad) for number, bad in enumerate(BAD)
    ]
    assert pipe.letters.stat().st_mode & 0o077 == 0


def test_a_letter_is_not_repeated_and_a_torn_one_is_redone(pipe):
    pipe.create()
    before = pipe.table.version
    pipe.send(b"one", b"two")
    pipe.sync(dead_letter=pipe.letters)
    whole = pipe.letters.read_bytes()
    pipe.letters.write_bytes(whole[:-9])
    pipe.table.restore(before)
    pipe.sync(dead_letter=pipe.letters)
    assert pipe.letters.read_bytes() == whole


def test_a_column_dropped_during_a_write_makes_no_message_bad(pipe, monkeypatch):
    apply_changes = lh.Table.apply_changes

    def overtaken(table, *arguments, **options):
        if "v" in table.schema:
            with table.alter() as change:
                change.drop_column("v")
        return apply_changes(table, *arguments, **options)

    pipe.create()
    pipe.send({"id": 1})
    monkeypatch.setattr(lh.Table, "apply_changes", overtaken)
    assert (pipe.sync(dead_letter=pipe.letters).rejected, pipe.rows()) == (0, [(1,)])


def test_another_file_is_not_taken_for_dead_letters(pipe):
    pipe.create()
    pipe.letters.write_text("notes")
    with pytest.raises(lh.DefinitionError, match="not a dead-letter file"):
        pipe.sync(dead_letter=pipe.letters)
    assert pipe.letters.read_text() == "notes"


def overflow(pipe, partition):
    for number in range(1, 15):  # the broker keeps 5 MB of a partition
        pipe.send({"id": number, "v": "x" * 500_000}, partition=partition)


def test_messages_that_expired_before_the_first_start_are_not_missed_later(pipe):
    from lakehouse.connectors.kafka.topic import Topic

    overflow(pipe, 1)
    with Topic(pipe.broker.address, pipe.topic, {}) as first:
        marks = first.start({})
    with Topic(pipe.broker.address, pipe.topic, {}) as second:
        assert second.start(marks) == marks and list(marks) == [1]


@pytest.mark.parametrize("partition", [0, 1], ids=["read before", "never read"])
def test_messages_that_expired_unread_stop_the_sync(pipe, partition):
    pipe.create()
    pipe.send({"id": 0})
    pipe.sync()
    overflow(pipe, partition)
    with pytest.raises(lh.NotFoundError, match=r"deleted before they were read.*--from-beginning"):
        pipe.sync()
    pipe.sync(from_beginning=True)
    assert pipe.rows()[-1][0] == 14
    assert pipe.sync().messages == 0


@pytest.mark.parametrize("count", [1, 5])
def test_another_topic_of_the_same_name_is_refused(pipe, count):
    pipe.create()
    pipe.send({"id": 1}, {"id": 2}, timestamp=1000)
    pipe.sync()
    pipe.broker = Broker()
    try:
        pipe.send(*[{"id": 3}] * count, timestamp=2000)
        with pytest.raises(lh.NotFoundError, match="made anew"):
            pipe.sync()
    finally:
        pipe.broker.close()
    assert len(pipe.rows()) == 2


def test_a_broker_that_does_not_answer_is_named(pipe, monkeypatch):
    monkeypatch.setattr("lakehouse.connectors.kafka.topic.TIMEOUT_SECONDS", 1.0)
    pipe.create()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # held, and not listening
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setattr(pipe.broker, "address", address)
        with pytest.raises(lh.StorageError, match=address):
            pipe.sync()


def test_a_running_sync_takes_on_new_columns_and_partitions_and_outlasts_its_broker(
    pipe, monkeypatch, caplog
):
    from lakehouse.connectors.kafka import topic

    # This broker cannot add partitions, so one is hidden at first.
    hidden, listed = {3}, topic.Topic._list_partitions
    monkeypatch.setattr(topic.Topic, "_list_partitions", lambda self: listed(self) - hidden)
    monkeypatch.setattr(topic, "_REFRESH_SECONDS", 0.1)
    pipe.broker, stop = Broker(), threading.Event()
    pipe.create()
    pipe.send({"id": 1})
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(pipe.sync, once=False, interval=0.05, stop=stop)
        try:
            wait_until(lambda: running.done() or pipe.rows())
            with pipe.table.alter() as change:
                change.add_column("w", pl.Int64)
            pipe.send({"id": 2, "w": 5}, partition=3)
            hidden.clear()
            wait_until(lambda: running.done() or len(pipe.rows()) == 2)
            monkeypatch.setattr(topic, "TIMEOUT_SECONDS", 0.5)
            pipe.broker.close()
            wait_until(lambda: running.done() or caplog.text.count("trying again") > 1)
        finally:
            stop.set()
        assert running.result().messages == 2
    assert pipe.rows() == [(1, None, None), (2, None, 5)]


@pytest.mark.parametrize("option", ["auto.offset.reset", "bootstrap.servers", "no.such.option"])
def test_options_that_are_unknown_or_unsafe_are_refused(pipe, option):
    pipe.create()
    with pytest.raises(lh.DefinitionError, match=option):
        pipe.sync(config={option: pipe.broker.address})


def test_the_command_reads_its_config_file_and_names_a_bad_offset(pipe, tmp_path):
    pipe.create()
    pipe.send({"id": 1}, b"bad")
    (config := tmp_path / "client.properties").write_text("# note\r\nsasl.password = hunter2\r\n")
    done = subprocess.run(
        command(pipe, "--once", "--config-file", config), capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "partition 0, offset 1" in done.stderr and "hunter2" not in done.stderr
    assert pipe.rows() == [(1, None)]


def test_each_message_counts_once_after_kills_at_any_point(pipe):
    rng = random.Random(3)
    pipe.create({"n": pl.Int64, "v": pl.String})
    model, bad, sent = {}, set(), [0] * 4

    def send_some():
        partition, messages = rng.randrange(4), []
        for offset in range(sent[partition], sent[partition] + 100):
            key, draw = rng.randrange(100) * 4 + partition, rng.random()
            if draw < 0.01:
                bad.add((partition, offset))
                messages.append(b"bad")
            elif draw < 0.2:
                model.pop(key, None)
                messages.append({"op": "d", "id": key})
            else:
                row = {"id": key, "n": offset} | ({"v": str(draw)} if draw < 0.9 else {})
                model[key] = model.get(key, {"id": key, "n": None, "v": None}) | row
                messages.append({"op": "u", **row})
        sent[partition] += len(messages)
        pipe.send(*messages, partition=partition)

    options = ("--op-field", "op", "--dead-letter", pipe.letters, "--interval", 0.02)
    for _ in range(6):
        goal = pipe.table.version + rng.randint(1, 5)
        with subprocess.Popen(
            command(pipe, *options), stderr=subprocess.PIPE, text=True
        ) as process:
            try:
                assert "reading" in process.stderr.readline()
                while process.poll() is None and pipe.table.version < goal:
                    assert sum(sent) < 200_000
                    send_some()
                    time.sleep(rng.uniform(0, 0.06))
            finally:
                process.kill()
            assert process.wait() == -signal.SIGKILL, process.stderr.read()

    read = sum(
        mark[0] + 1
        for mark in json.loads(pipe.table.last_batch(f"kafka:{pipe.topic}").note).values()
    )
    done = subprocess.run(command(pipe, *options, "--once"), capture_output=True, text=True)
    assert done.stdout.startswith(f"Synced {sum(sent) - read:,} messages"), done.stderr
    assert pipe.rows() == [tuple(model[key].values()) for key in sorted(model)]
    assert sorted((row["partition"], row["offset"]) for row in letters(pipe)) == sorted(bad)


def test_the_example_runs(broker, tmp_path):
    example = Path(__file__).parents[3] / "examples/kafka_sync.py"
    done = subprocess.run(
        [sys.executable, example, broker.address, tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "[(1, 'shipped', Decimal('19.90'))]" in done.stdout
