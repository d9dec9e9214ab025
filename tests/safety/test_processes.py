"""Real processes write beside the compaction service, and some are killed."""

import json
import signal
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from random import Random

import pytest

from tests.safety.steps import rows_of
from tests.safety.worker import CONTESTED, COUNTER, SCHEMA, batch

ROUNDS = 16
SURVIVORS, VICTIMS = range(5), range(5, 8)


@pytest.fixture
def start(pytestconfig):
    """Starts a Python module, and sees to it that it ends with the test."""
    with ExitStack() as stack:

        def start(module, *arguments):
            process = subprocess.Popen(
                [sys.executable, "-m", module, *map(str, arguments)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                cwd=pytestconfig.rootpath,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


def start_service(start, location):
    options = (f"--storage-option={name}={value}" for name, value in location.options.items())
    watch = ("--watch", "--interval=0.05", "--clean", "--retain=0s", "--json")
    service = start("lakehouse", "compact", location.uri, *watch, *options)
    assert json.loads(service.stdout.readline())["event"] == "started"
    return service


def follow(process, number):
    """What it acknowledged, by kind. A victim is killed inside the writes after a seeded one."""
    acknowledged, random = defaultdict(list), Random(number)
    fatal = random.randrange(3, ROUNDS) if number in VICTIMS else None
    for count, line in enumerate(process.stdout):
        kind, round_number = line.split()
        acknowledged[kind].append(int(round_number))
        if count == fatal:
            time.sleep(random.uniform(0, 0.05))
            process.kill()
    assert process.wait() == (-signal.SIGKILL if number in VICTIMS else 0)
    return acknowledged


@pytest.mark.parametrize("table_type", ["mor", pytest.param("cow", marks=pytest.mark.services)])
def test_no_acknowledged_row_is_lost_while_processes_race_and_die(
    shared_location, start, table_type
):
    place = shared_location
    table = place.create(SCHEMA, precombine="ts", table_type=table_type, partition_by="part")
    table.insert([{"id": COUNTER, "part": 0, "ts": 0, "v": 0}])
    numbers = [*SURVIVORS, *VICTIMS]
    rounds = [ROUNDS if number in SURVIVORS else len(CONTESTED) for number in numbers]
    workers = [
        start("tests.safety.worker", place.uri, json.dumps(place.options), *each)
        for each in zip(numbers, rounds, strict=True)
    ]
    doomed_service, service = start_service(start, place), start_service(start, place)
    assert [worker.stdout.readline() for worker in workers] == ["ready 0\n"] * len(workers)
    for worker in workers:
        print(file=worker.stdin, flush=True)
    with ThreadPoolExecutor(len(workers) + 1) as pool:
        events = pool.submit(lambda: [json.loads(line) for line in service.stdout])
        try:
            following = pool.map(follow, workers, numbers)
            workers[VICTIMS[0]].wait()
            doomed_service.kill()
            acknowledged = list(following)
        finally:
            service.terminate()
    assert service.wait() == 0
    assert [event for event in events.result() if event["level"] == "error"] == []
    work = {"cleaned", "compacted"} if table_type == "mor" else {"cleaned"}
    assert work <= {event["event"] for event in events.result()}

    table = place.open()
    rows = rows_of(table.scan())
    stored = {row["id"]: row for row in rows}
    assert len(stored) == len(rows)
    assert table.verify().problems == ()

    landed, increments, owners = [], 0, defaultdict(list)
    for number, acks in zip(numbers, acknowledged, strict=True):
        # A victim's last write may have landed unacknowledged, but then all of it did.
        in_doubt = batch(number, len(acks["upserted"]))
        landed += [row for each in acks["upserted"] for row in batch(number, each)]
        landed += in_doubt if in_doubt[-1]["id"] in stored else []
        last = table.last_batch(str(number))
        made = (last.number + 1) // 2 if last else 0
        assert made - len(acks["incremented"]) in ((0, 1) if number in VICTIMS else (0,))
        increments += made
        for each in acks["inserted"]:
            owners[CONTESTED[each]].append(number)

    assert stored.pop(COUNTER)["v"] == increments
    contested = {key: stored.pop(key)["v"] for key in CONTESTED if key in stored}
    assert contested.keys() >= {*CONTESTED[:ROUNDS:2], *owners}
    for key, winner in contested.items():
        assert owners[key] == [winner] or (not owners[key] and winner in VICTIMS)
    assert stored == {row["id"]: row for row in sorted(landed, key=lambda row: row["ts"])}


FORKING = """
import multiprocessing, sys
import lakehouse as lh, polars as pl

def write(table, key):
    try:
        return table.upsert([{"id": key}]).rows
    except lh.LakehouseError as error:
        return error

if __name__ == "__main__":
    table = lh.create_table(sys.argv[1], {"id": pl.Int64}, "id")
    write(table, 0)
    for key, method in enumerate(["fork", "spawn"], 1):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.apply_async(write, (table, key)).get(120))
    print(sorted(table.scan().collect()["id"]))
"""


def test_a_table_sent_to_a_forked_child_refuses_and_to_a_spawned_one_works(tmp_path):
    (script := tmp_path / "forking.py").write_text(FORKING)
    output = subprocess.check_output([sys.executable, script, tmp_path / "table"], text=True)
    forked, spawned, keys = output.splitlines()
    assert "get_context('spawn')" in forked
    assert (spawned, keys) == ("1", "[0, 2]")
