import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache

import pytest

import lakehouse as lh
from tests.connectors.mysql.servers import PASSWORD, Database, running, wait_until


@pytest.fixture(scope="session")
def servers():
    """Gives the server of a flavour, started when first asked for."""
    with ExitStack() as stack:
        yield cache(lambda flavour: stack.enter_context(running(flavour)))


@pytest.fixture
def flavour():
    """Tests that hold for both servers parametrise this."""
    return "mariadb"


@pytest.fixture
def db(servers, flavour, monkeypatch):
    monkeypatch.setenv("LAKEHOUSE_MYSQL_PASSWORD", PASSWORD)
    database = Database(servers(flavour))
    yield database
    database.connection.close()


class Lake:
    def __init__(self, db, path):
        self.db = db
        self.path = str(path)
        self.catalog = lh.Catalog(self.path)

    def sync(self, *tables, once=True, **options):
        from lakehouse.connectors.mysql.sync import sync_mysql

        return sync_mysql(self.db.url, self.catalog, tables, once=once, **options)

    def rows(self, table="t"):
        return _ordered(self.catalog.table(table).scan().collect().to_dicts())

    def source_rows(self, table="t"):
        return _ordered(self.db.rows(table))

    def check(self, table="t"):
        """Catch up, and compare every cell."""
        self.sync(table)
        assert self.rows(table) == self.source_rows(table)

    @contextmanager
    def following(self):
        """Sync in a thread. Gives a function that waits until `t` equals the source."""
        stop = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(self.sync, once=False, interval=0.05, stop=stop)

            def level():
                assert not future.done(), future.result()
                return self.catalog.table_exists("t") and self.rows() == self.source_rows()

            try:
                yield lambda: wait_until(level)
            finally:
                stop.set()
            future.result()


def _ordered(rows):
    return sorted(rows, key=lambda row: repr(sorted(row.items())))


@pytest.fixture
def lake(db, tmp_path):
    return Lake(db, tmp_path / "lake")


@pytest.fixture
def copies(caplog):
    """Counts the copies of tables that were begun."""
    caplog.set_level("INFO", "lakehouse.connectors.mysql")
    return lambda: sum(message.endswith(": copying") for message in caplog.messages)
