"""The binlog sync beside mysql-replication's bare decoder, and the delay from commit to scan.

python -m benchmarks.mysql [--rows 200000] [--commits 20]     # after .ci/install/mariadb.sh
"""

import argparse
import os
import random
import statistics
import subprocess
import tempfile
import time

import polars as pl
from pymysqlreplication import BinLogStreamReader
from pymysqlreplication.row_event import DeleteRowsEvent, UpdateRowsEvent, WriteRowsEvent

import lakehouse as lh
from lakehouse.connectors.mysql.sync import sync_mysql
from tests.connectors.mysql.servers import PASSWORD, Database, running, sync_command, wait_until

CREATE = """CREATE TABLE orders (id BIGINT PRIMARY KEY, customer INT, status VARCHAR(10),
    total DECIMAL(12,2), placed DATETIME(3), note VARCHAR(80))"""


def write(db: Database, rows: int, step: int) -> None:
    """Insert `rows` in transactions of `step`; update a fifth of them and delete a twentieth."""
    for first in range(0, rows, step):
        last = min(first + step, rows) - 1
        db.run(
            "INSERT INTO orders SELECT seq, seq % 9973, 'new', seq / 7,"
            f" '2024-01-01' + INTERVAL seq SECOND, MD5(seq) FROM seq_{first}_to_{last}"
        )
        chosen = f"WHERE id BETWEEN {first} AND {last}"
        if first // step % 5 == 0:
            db.run(f"UPDATE orders SET status = 'shipped' {chosen}")
        if first // step % 20 == 0:
            db.run(f"DELETE FROM orders {chosen}")


def decode(db: Database, file: str, offset: int) -> int:
    stream = BinLogStreamReader(
        {
            "host": "127.0.0.1",
            "port": db.server.port,
            "user": "sync",
            "password": PASSWORD.encode(),
        },
        server_id=99,
        log_file=file,
        log_pos=offset,
        resume_stream=True,
        only_events=[WriteRowsEvent, UpdateRowsEvent, DeleteRowsEvent],
        enable_logging=False,
    )
    return sum(len(event.rows) for event in stream)


def throughput(db: Database, catalog: lh.Catalog, rows: int, step: int) -> str:
    db.run("TRUNCATE orders")
    sync_mysql(db.url, catalog, once=True)
    file, offset = db.run("SHOW MASTER STATUS")[0][:2]
    write(db, rows, step)
    start = time.perf_counter()
    changes = decode(db, file, offset)
    middle = time.perf_counter()
    sync_mysql(db.url, catalog, once=True)
    bare, ours = changes / (middle - start), changes / (time.perf_counter() - middle)
    stored = catalog.table("orders").scan().sort("id").collect().rows()
    assert stored == list(db.run("SELECT * FROM orders ORDER BY id"))
    return f"| {step:,} | {changes:,} | {bare:,.0f} | {ours:,.0f} | {ours / bare:.2f} |"


def delays(db: Database, warehouse: str, commits: int) -> list[float]:
    """Seconds until a scan in this process sees a commit, with the command at its defaults."""
    table, rng, seconds = lh.Catalog(warehouse).table("orders"), random.Random(0), []
    with subprocess.Popen(sync_command(db, warehouse), stdout=subprocess.DEVNULL) as process:
        try:
            for key in range(-1, -commits - 2, -1):
                time.sleep(rng.uniform(0, 0.5))
                db.run(f"INSERT INTO orders (id) VALUES ({key})")
                start, row = time.perf_counter(), pl.col("id") == key
                wait_until(lambda row=row: table.scan().filter(row).collect().height)
                seconds.append(time.perf_counter() - start)
        finally:
            process.terminate()
    return seconds[1:]  # the first waits for the command to start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--commits", type=int, default=20)
    options = parser.parse_args()
    os.environ["LAKEHOUSE_MYSQL_PASSWORD"] = PASSWORD
    with running("mariadb") as server, tempfile.TemporaryDirectory() as warehouse:
        db, catalog = Database(server), lh.Catalog(warehouse)
        db.run(CREATE)
        print("| Rows a transaction | Row changes | Bare decoder, rows/s | Sync, rows/s | Ratio |")
        print("| --- | --- | --- | --- | --- |")
        print(throughput(db, catalog, options.rows // 10, 1))
        print(throughput(db, catalog, options.rows, 1000), flush=True)
        seconds = delays(db, warehouse, options.commits)
    print("\n| Commit to scan | Median, s | Longest, s |\n| --- | --- | --- |")
    print(f"| {len(seconds)} commits | {statistics.median(seconds):.2f} | {max(seconds):.2f} |")


if __name__ == "__main__":
    main()
