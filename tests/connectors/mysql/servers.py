"""Real MariaDB and MySQL servers on loopback, each with a folder of its own."""

import getpass
import itertools
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

MYSQLD = Path(__file__).parents[3] / ".tools/mysql/bin/mysqld"
FLAVOURS = ("mariadb", "mysql")
PASSWORD = "s3cr3t p@ss/é"
_numbers = itertools.count()


class Server:
    def __init__(self, flavour, folder):
        self.flavour = flavour
        self.folder = Path(folder)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self._common = [
            "--no-defaults",
            f"--datadir={folder}/data",
            f"--user={getpass.getuser()}",
            "--innodb-flush-log-at-trx-commit=2",
        ]
        if flavour == "mariadb":
            install = ["mariadb-install-db", *self._common, "--skip-test-db", "--skip-name-resolve"]
            install.append("--auth-root-authentication-method=normal")
        else:
            install = [MYSQLD, *self._common, "--initialize-insecure"]
        subprocess.run(install, check=True, capture_output=True)

    def start(self, *options):
        program = "/usr/sbin/mariadbd" if self.flavour == "mariadb" else MYSQLD
        command = [
            program,
            *self._common,
            f"--socket={self.folder}/socket",
            "--bind-address=127.0.0.1",
            f"--port={self.port}",
            "--server-id=1",
            "--log-bin=binlog",
            "--sync-binlog=0",
            "--binlog-format=ROW",
            "--binlog-row-metadata=FULL",
            "--character-set-server=utf8mb4",
            "--default-time-zone=+05:30",
            "--performance-schema=OFF",
            *(["--mysqlx=OFF"] if self.flavour == "mysql" else []),
            *options,
        ]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_until(self._answers)

    def _answers(self):
        import pymysql

        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            self.connect().close()
        except pymysql.OperationalError:
            return False
        return True

    def stop(self):
        self.process.kill()
        self.process.wait()

    def connect(self, **options):
        import pymysql

        return pymysql.connect(
            unix_socket=f"{self.folder}/socket",
            user="root",
            autocommit=True,
            ssl_disabled=True,
            **options,
        )


@contextmanager
def running(flavour):
    """A server with a user `sync`, who has only the privileges that the manual lists."""
    with tempfile.TemporaryDirectory(prefix="lh-") as folder:  # a socket's path must be short
        server = Server(flavour, folder)
        try:
            server.start()
            grants = "SELECT, REPLICATION SLAVE, REPLICATION CLIENT"
            grants += ", LOCK TABLES" * (flavour == "mysql")
            with server.connect() as connection, connection.cursor() as cursor:
                cursor.execute("CREATE USER sync@'127.0.0.1' IDENTIFIED BY %s", [PASSWORD])
                cursor.execute(f"GRANT {grants} ON *.* TO sync@'127.0.0.1'")
            yield server
        finally:
            server.stop()


class Database:
    """A new database, and a session in it."""

    def __init__(self, server):
        self.server = server
        self.name = f"db{next(_numbers)}"
        self.url = f"mysql://sync@127.0.0.1:{server.port}/{self.name}"
        with server.connect() as connection:
            connection.cursor().execute(f"CREATE DATABASE {self.name}")
        self.reconnect()

    def reconnect(self):
        self.connection = self.server.connect(database=self.name)

    def run(self, *statements):
        """Run statements, and give the rows of the last."""
        with self.connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return cursor.fetchall()

    def rows(self, table):
        """The table as PyMySQL's own converters read it."""
        with self.connection.cursor() as cursor:
            cursor.execute(f"SELECT * FROM `{table}`")
            names = [column[0] for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def sync_command(db, warehouse, *options):
    return [sys.executable, "-m", "lakehouse", "sync", "mysql", db.url, warehouse, *options]
