"""What a session's statements share: the catalog, the frames and views, and the settings."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import polars as pl
from sqlglot import exp

from lakehouse.errors import NotFoundError
from lakehouse.sql.refusals import shorten, unsupported
from lakehouse.table import Table
from lakehouse.write.committing import WriteResult

Result = pl.LazyFrame | WriteResult | None

# The only database, under the name that Spark gives its first.
DATABASE = "default"


class Catalog(Protocol):
    storage_options: Mapping[str, Any] | None
    single_writer: bool

    def create_table(self, name: str, schema: Any, **options: Any) -> Table: ...
    def table(self, name: str) -> Table: ...
    def table_exists(self, name: str) -> bool: ...
    def list_tables(self) -> Sequence[str]: ...
    def drop_table(self, name: str) -> None: ...


@dataclass(frozen=True)
class View:
    name: str
    query: exp.Expr
    columns: tuple[str, ...]
    # A view keeps the frames and the time zone with which it was made.
    frames: Mapping[str, Any]
    zone: str


@dataclass
class Workspace:
    catalog: Catalog
    zone: str = "UTC"
    # "static" or "dynamic", once SET has chosen how INSERT OVERWRITE treats partitions.
    overwrite_mode: str | None = None
    # By lower-case name.
    views: dict[str, View] = field(default_factory=dict)

    def stored_name(self, name: str) -> str | None:
        """The catalog's spelling of a table's name, if there is such a table."""
        if self.catalog.table_exists(name):
            return name
        return next((n for n in self.catalog.list_tables() if n.lower() == name.lower()), None)

    def table(self, name: str) -> Table:
        stored = self.stored_name(name)
        if stored is None:
            raise NotFoundError(f"There is no table {name!r}")
        return self.catalog.table(stored)


def table_name(path: Sequence[str]) -> str:
    check_database(path[:-1])
    return path[-1]


def check_database(path: Sequence[str]) -> None:
    if (name := ".".join(path)) and name.lower() != DATABASE:
        raise unsupported(f"A database other than {DATABASE!r} ({shorten(name)})")


def notice(message: str) -> None:
    logging.getLogger("lakehouse").warning("%s", message)
