"""The source server: its address, its settings, and the questions that it is asked."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from lakehouse.errors import DataError, DefinitionError
from lakehouse.extras import needs_extra
from lakehouse.format.tasks import pack

with needs_extra("mysql"):
    import pymysql

PASSWORD_VARIABLES = ("LAKEHOUSE_MYSQL_PASSWORD", "MYSQL_PWD")
_URL_OPTIONS = ("ssl_ca", "ssl_cert", "ssl_key", "unix_socket")
_SETTINGS = {
    "log_bin": "ON",
    "binlog_format": "ROW",
    "binlog_row_image": "FULL",
    "binlog_row_metadata": "FULL",
    "binlog_row_value_options": "",  # MySQL only
}
# The long write timeout lets the server wait while a batch or a copy is being committed.
_SESSION = (
    "SET time_zone = '+00:00', sql_mode = '', net_write_timeout = 3600, lock_wait_timeout = 10,"
    " sql_select_limit = 18446744073709551615, sql_quote_show_create = 1"
)
_RENDER_BYTES = 1 << 19  # well under the smallest default max_allowed_packet


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    user: str
    database: str
    password: str = field(repr=False)
    options: dict[str, str]

    @classmethod
    def parse(cls, url: str) -> Address:
        # No message quotes the URL: a stray character can put the password in any part of it.
        problem = DefinitionError(
            "the source must be mysql://USER[:PASSWORD]@HOST[:PORT]/DATABASE, with special "
            f"characters percent-encoded and no options but {', '.join(_URL_OPTIONS)}"
        )
        try:
            parts = urlsplit(url)
            port = parts.port or 3306
        except ValueError:
            raise problem from None
        options = dict(parse_qsl(parts.query, keep_blank_values=True))
        if (
            parts.scheme not in ("mysql", "mariadb")
            or not (parts.hostname and parts.username and parts.path[1:])
            or "@" in parts.path + parts.query
            or parts.fragment
            or not all(name in _URL_OPTIONS and value for name, value in options.items())
        ):
            raise problem
        for name in options.keys() - {"unix_socket"}:
            if not os.path.isfile(options[name]):
                raise DefinitionError(f"the file that the URL gives as {name} does not exist")
        from_environment = next(filter(None, map(os.environ.get, PASSWORD_VARIABLES)), "")
        password = unquote(parts.password) if parts.password else from_environment
        user, database = unquote(parts.username), unquote(parts.path[1:])
        return cls(parts.hostname, port, user, database, password, options)

    def __str__(self) -> str:
        return self.options.get("unix_socket") or f"{self.host}:{self.port}"


@dataclass(frozen=True, order=True)
class Position:
    """A place in the binlog, ordered by its file's number and then its offset."""

    number: int
    offset: int
    file: str = field(compare=False)

    @classmethod
    def of(cls, file: str, offset: int) -> Position:
        return cls(int(file.rpartition(".")[2]), offset, file)

    def __str__(self) -> str:
        return f"{self.file}:{self.offset}"


class Server:
    """One connection. Values come back as the server sends them: text, or bytes if binary."""

    def __init__(self, address: Address, read_timeout: float = 600) -> None:
        self.address = address
        verified = {"ssl_verify_cert": True, "ssl_verify_identity": True}
        self.connection = pymysql.connect(
            host=address.host,
            port=address.port,
            user=address.user,
            password=address.password.encode(),
            charset="utf8mb4",
            conv={},
            autocommit=True,
            init_command=_SESSION,
            read_timeout=read_timeout,
            write_timeout=read_timeout,
            **address.options,
            **(verified if "ssl_ca" in address.options else {}),
        )
        self.is_mariadb = "MariaDB" in self.connection.get_server_info()

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(pymysql.Error):
            self.connection.close()

    def query(self, sql: str) -> Sequence[tuple[Any, ...]]:
        with self.connection.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetchall()  # type: ignore[no-any-return]

    def show(self, what: str) -> list[list[str]]:
        """The rows of a SHOW about a table, which prints a binary default as its bare bytes."""
        self.connection.use_unicode = False
        try:
            rows = self.query(f"SHOW {what}")
        finally:
            self.connection.use_unicode = True
        return [[(cell or b"").decode(errors="replace") for cell in row] for row in rows]

    @contextmanager
    def stream(self, sql: str) -> Iterator[Callable[[int], Sequence[tuple[Any, ...]]]]:
        """Give a function that fetches the next rows. This is the connection's last query."""
        cursor = self.connection.cursor(pymysql.cursors.SSCursor)
        cursor.execute(sql)
        try:
            yield cursor.fetchmany
        finally:
            # Else PyMySQL reads all the rows that are left, even from a closed connection.
            cursor._result.unbuffered_active = False

    @cached_property
    def variables(self) -> dict[str, str]:
        return dict(self.query("SHOW GLOBAL VARIABLES"))

    def check_settings(self) -> None:
        """Refuse a server whose binlog would not hold every change in full."""
        if "binlog_row_metadata" not in self.variables:
            raise DefinitionError(
                f"the server at {self.address} is too old: use MySQL 8.0 or MariaDB 10.5, or later"
            )
        needed = dict(_SETTINGS)
        if any(int(n) for _, n in self.query("SHOW GLOBAL STATUS LIKE 'Slaves_running'")):
            needed["log_slave_updates"] = "ON"
        wrong = [
            f"{name}={value} (now {self.variables[name]})"
            for name, value in needed.items()
            if self.variables.get(name, value) != value
        ]
        if wrong:
            raise DefinitionError(
                f"the server at {self.address} needs {', '.join(wrong)}. "
                "Set this in its configuration and restart it"
            )
        included, excluded = self._log_status()[2:4]
        database = self.address.database
        if (database not in included.split(",")) if included else database in excluded.split(","):
            raise DefinitionError(
                f"the server at {self.address} leaves {database} out of its binlog. "
                "Change binlog_do_db or binlog_ignore_db and restart it"
            )

    def log_end(self) -> Position:
        file, offset = self._log_status()[:2]
        return Position.of(file, int(offset))

    def _log_status(self) -> tuple[Any, ...]:
        version = tuple(map(int, self.variables["version"].split(".")[:2]))
        renamed = not self.is_mariadb and version >= (8, 2)
        return self.query("SHOW BINARY LOG STATUS" if renamed else "SHOW MASTER STATUS")[0]

    @cached_property
    def charsets(self) -> dict[int, str]:
        """The character set of each collation id."""
        select = "SELECT id, character_set_name FROM information_schema."
        rows = list(self.query(select + "collations WHERE id IS NOT NULL"))
        if self.is_mariadb:
            # From 10.10, the UCA 14 collations have their ids only here.
            rows += self.query(
                f"/*M!101001 {select}collation_character_set_applicability UNION */ "
                "SELECT 63, 'binary'"
            )
        return {int(number): name for number, name in rows}

    def render(self, expression: str, values: Sequence[bytes]) -> list[str]:
        """The text of `expression` with each value in the place of its `{}`."""
        texts: list[str] = []
        for chunk in pack(values, lambda value: len(value) + 64, _RENDER_BYTES):
            items = ",".join(
                f"CAST(CONVERT({expression.format(f'x{value.hex()!r}')} USING utf8mb4) AS BINARY)"
                for value in chunk
            )
            # UTF-8 never holds the byte FF.
            ((joined,),) = self.query(f"SELECT CONCAT_WS(x'ff', {items})")
            parts = [] if joined is None else joined.split(b"\xff")
            if len(parts) != len(chunk):
                raise DataError(f"the server could not evaluate {expression.format('value')}")
            texts += map(bytes.decode, parts)
        return texts
