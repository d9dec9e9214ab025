"""Random DML and DDL, while the command is killed again and again."""

import itertools
import random
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.connectors.mysql.servers import FLAVOURS, sync_command, wait_until

pytestmark = pytest.mark.services

VALUES = {
    "INT": lambda rng: rng.randrange(-(2**31), 2**31),
    "VARCHAR(20)": lambda rng: repr(rng.choice(["", "é", "😀", "a b"]) + str(rng.randrange(99))),
    "DECIMAL(12,3)": lambda rng: f"{rng.uniform(-1e6, 1e6):.3f}",
    "DOUBLE": lambda rng: rng.randrange(-999, 999) / 8,
    "DATETIME(3)": lambda rng: f"'20{rng.randrange(10, 99)}-03-04 05:06:07'",
    "TIME(2)": lambda rng: f"'{rng.choice('- ').strip()}01:02:03.{rng.randrange(100):02}'",
    "VARBINARY(8)": lambda rng: f"x'{rng.randbytes(4).hex()}'",
}


class Workload:
    def __init__(self, db, table, seed):
        self.db, self.table, self.rng = db, table, random.Random(seed)
        self.columns = {"v": "INT"}
        self.names = (f"c{n}" for n in itertools.count())
        self.keys = itertools.count(1_000_000)

    def value(self, column):
        return "NULL" if self.rng.random() < 0.2 else VALUES[self.columns[column]](self.rng)

    def step(self):
        if self.rng.random() < 0.04:
            self.db.run(self.ddl())
        else:
            statements = [self.dml() for _ in range(self.rng.randint(1, 4))]
            self.db.run("BEGIN", *statements, self.rng.choice(["COMMIT"] * 5 + ["ROLLBACK"]))

    def dml(self):
        rng, table = self.rng, self.table
        key, column = rng.randrange(300), rng.choice(list(self.columns))
        row = ", ".join(f"{name} = {self.value(name)}" for name in self.columns)
        return rng.choice(
            [
                f"REPLACE INTO {table} SET id = {key}, {row}",
                f"INSERT IGNORE INTO {table} SET id = {key}, {row}",
                f"UPDATE {table} SET {column} = {self.value(column)} WHERE id DIV 5 = {key // 5}"
                " AND id < 300",
                f"UPDATE {table} SET id = {next(self.keys)} WHERE id = {key}",
                f"DELETE FROM {table} WHERE id = {key}",
            ]
        )

    def ddl(self):
        rng, alter = self.rng, f"ALTER TABLE {self.table}"
        old, new = rng.choice(list(self.columns)), next(self.names)
        choice = rng.choice(["add", "add", "drop", "drop", "rename", "widen", "rotate", "truncate"])
        if choice == "add" and len(self.columns) < 8:
            self.columns[new] = rng.choice(list(VALUES))
            place = rng.choice(["", "FIRST", f"AFTER {old}"])
            return f"{alter} ADD {new} {self.columns[new]} DEFAULT {self.value(new)} {place}"
        if choice == "drop" and len(self.columns) > 1:
            del self.columns[old]
            return f"{alter} DROP {old}"
        if choice == "rename":
            self.columns[new] = self.columns.pop(old)
            return f"{alter} RENAME COLUMN {old} TO {new}"
        if choice == "widen" and self.columns[old] == "INT":
            return f"{alter} MODIFY {old} BIGINT"
        if choice == "truncate" and self.table == "small":
            return "TRUNCATE small"
        return "FLUSH BINARY LOGS"


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_tables_equal_the_source_after_kills_at_any_point(db, lake, flavour):
    rng = random.Random(7)
    db.run(*(f"CREATE TABLE {name} (id INT PRIMARY KEY, v INT)" for name in ("big", "small")))
    db.run("INSERT INTO big VALUES (0, 0)")
    for power in range(15):
        db.run(f"INSERT INTO big SELECT id + {2**power}, id FROM big")
    stop = threading.Event()

    def churn():
        workloads = [Workload(db, "big", 1), Workload(db, "small", 2)]
        for workload in itertools.islice(itertools.cycle(workloads), 20_000):
            workload.step()
            if stop.wait(0.02):
                break

    def start():
        command = sync_command(db, lake.path, "--interval", "0.05")
        return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)

    def kill_after(line, condition):
        with start() as process:
            try:
                assert any(line in logged for logged in process.stderr)
                wait_until(lambda: process.poll() is not None or condition())
            finally:
                process.kill()
            assert process.wait() == -signal.SIGKILL, process.stderr.read()

    def version():
        return sum(lake.catalog.table(name).version for name in ("big", "small"))

    with ThreadPoolExecutor(1) as pool:
        churning = pool.submit(churn)
        try:
            kill_after("big: copying", lambda: time.sleep(0.02) or True)
            assert lake.catalog.table("big").last_batch("mysql") is None  # it died mid-snapshot
            kill_after("small: copying", lambda: True)
            for _ in range(5):
                goal = version() + rng.randint(3, 12)
                kill_after("following", lambda goal=goal: churning.done() or version() >= goal)
        finally:
            stop.set()
        churning.result()

    subprocess.run(sync_command(db, lake.path, "--once"), check=True)
    for name in ("big", "small"):
        assert lake.rows(name) == lake.source_rows(name)

    with start() as process:
        assert any("following" in logged for logged in process.stderr)
        process.terminate()
        assert process.wait() == 0
