"""Runs a sync across lost connections, and words the server's errors."""

from __future__ import annotations

import logging
import threading
from collections.abc import Collection
from typing import TYPE_CHECKING

from lakehouse.connectors.mysql.follower import CANNOT_READ_BINLOG, Follower, Job
from lakehouse.connectors.mysql.server import PASSWORD_VARIABLES, Address, Server
from lakehouse.connectors.mysql.snapshot import StoppedError
from lakehouse.errors import DataError, StorageError
from lakehouse.extras import needs_extra

with needs_extra("mysql"):
    import pymysql

if TYPE_CHECKING:
    from lakehouse.catalog import Catalog

# Too many connections, shutdown, lock timeout, deadlock, killed, idle; and the client's own.
_PASSING = {0, 1040, 1053, 1205, 1213, 1317, 1927, 4031, 2003, 2006, 2013}
_ONCE_RETRIES = 6
_LONGEST_PAUSE = 10.0
_ADVICE = {
    1045: f"Check the user, the password in the URL or ${PASSWORD_VARIABLES[0]}, and its grants",
    CANNOT_READ_BINLOG: "Run once with --resnapshot for each table",
    **dict.fromkeys(
        (1044, 1142, 1143, 1227),
        "The user needs SELECT on the tables, REPLICATION SLAVE and REPLICATION CLIENT, "
        "and on MySQL also LOCK TABLES",
    ),
}

log = logging.getLogger(__package__)


def sync_mysql(
    url: str,
    catalog: Catalog,
    tables: Collection[str] = (),
    *,
    once: bool = False,
    resnapshot: Collection[str] = (),
    interval: float = 0.5,
    ignore_cascades: bool = False,
    stop: threading.Event | None = None,
) -> int:
    """Mirror `tables` of the database at `url`, or all of them, and return the rows written.

    Runs until `stop` is set or, with `once`, until the tables have what the source had at the
    start. Commits every `interval` seconds. Tables in `resnapshot` are copied afresh.
    """
    address = Address.parse(url)
    stop = stop or threading.Event()
    tables, resnapshot = ([n] if isinstance(n, str) else n for n in (tables, resnapshot))
    job = Job(catalog, tables, set(resnapshot), once, interval, ignore_cascades, stop)
    connected, failures = False, 0
    while not stop.is_set():
        rows_before = job.rows
        try:
            with Server(address) as server:
                connected = True
                follower = Follower(server, job)
                follower.prepare()
                if not once:
                    failures = 0
                follower.follow()
            break
        except StoppedError:
            break
        except UnicodeDecodeError as error:
            raise DataError(
                f"{address.database} at {address} holds text that is not valid UTF-8, near "
                f"{error.object[error.start : error.start + 20]!r}. Repair it, then run once "
                "with --resnapshot for its table"
            ) from None
        except pymysql.Error as error:
            code, message = error.args[0], error.args[-1] or "the connection is closed"
            failures = 1 if job.rows > rows_before else failures + 1
            if code not in _PASSING or not connected or (once and failures > _ONCE_RETRIES):
                advice = f". {_ADVICE[code]}" if code in _ADVICE else ""
                raise StorageError(f"the server at {address}: {message}{advice}") from None
            pause = min(0.1 * 2 ** min(failures, 10), _LONGEST_PAUSE)
            log.warning("the server at %s: %s; trying again in %.1f s", address, message, pause)
            stop.wait(pause)
    return job.rows
