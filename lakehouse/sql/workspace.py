"""What a session's statements share: the catalog, the frames and views, and the settings."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import polars as pl
from sqlglot import exp

from lakehouse.errors import DefinitionError, NotFoundError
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
    def location(self, name: str) -> str: ...
    def list_tables(self) -> Sequence[str]: ...
    def drop_table(self, name: str) -> None: ...


@dataclass(frozen=True, eq=False)
class Frame:
    """Data that the caller has named."""

    name: str
    data: Any

    @cached_property
    def rows(self) -> pl.LazyFrame:
        """Read once, since an Arrow stream would be empty the second time."""
        if isinstance(self.data, pl.DataFrame | pl.LazyFrame):
            return self.data.lazy()
        try:
            return pl.DataFrame(self.data, infer_schema_length=None).lazy()
        except (TypeError, ValueError) as error:
            raise DefinitionError(f"The frame {self.name!r} cannot be read: {error}") from None


@dataclass(frozen=True)
class View:
    name: str
    query: exp.Expr
    columns: tuple[str, ...]
    # A view keeps the frames and the time zone with which it was made.
    frames: Mapping[str, Frame]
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
        return name if self.catalog.table_exists(name) else self._other_spelling(name)

    def table(self, name: str) -> Table:
        with suppress(NotFoundError):
            return self.catalog.table(name)
        if (stored := self._other_spelling(name)) is None:
            raise no_table(name)
        return self.catalog.table(stored)

    def _other_spelling(self, name: str) -> str | None:
        return next((n for n in self.catalog.list_tables() if n.lower() == name.lower()), None)


def no_table(name: str) -> NotFoundError:
    return NotFoundError(f"There is no table {name!r}")


def table_name(path: Sequence[str]) -> str:
    check_database(path[:-1])
    return path[-1]


def check_database(path: Sequence[str]) -> None:
    if (name := ".".join(path)) and name.lower() != DATABASE:
        raise unsupported(f"A database other than {DATABASE!r} ({shorten(name)})")


def notice(message: str) -> None:
    logging.getLogger("lakehouse").warning("%s", message)
