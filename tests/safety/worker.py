"""A writer process: `python -m tests.safety.worker URI OPTIONS NUMBER ROUNDS`.

It says "ready", waits for a line, and then reports each write that was acknowledged.
"""

import json
import sys
from random import Random

import polars as pl

import lakehouse as lh

SCHEMA = {"id": pl.Int64, "part": pl.Int64, "ts": pl.Int64, "v": pl.Int64}
COUNTER = -1
SHARED = range(40)
CONTESTED = range(100, 1000)  # Every worker tries to insert one of these in each round.


def batch(worker, number):
    """Keys that all workers write, and last, one that only this batch has. No two `ts` tie."""
    random, stamp = Random(f"{worker}/{number}"), 100 * number + worker
    keys = [*random.sample(SHARED, 8), CONTESTED.stop + stamp]
    return [{"id": key, "part": random.randrange(3), "ts": stamp, "v": worker} for key in keys]


def work(uri, options, worker, rounds):
    table = lh.open_table(uri, options)
    print("ready 0", flush=True)
    input()
    for number in range(rounds):
        table.upsert(batch(worker, number))
        print("upserted", number, flush=True)
        if number % 2:
            one_more = {"v": pl.col("v") + 1}
            table.update_where(pl.col("id") == COUNTER, one_more, batch_id=(str(worker), number))
            print("incremented", number, flush=True)
            continue
        try:
            table.insert([{"id": CONTESTED[number], "part": 0, "ts": 0, "v": worker}])
        except lh.DataError:
            continue
        print("inserted", number, flush=True)


if __name__ == "__main__":
    work(sys.argv[1], *map(json.loads, sys.argv[2:]))
