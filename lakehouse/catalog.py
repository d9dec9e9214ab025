"""A folder of tables."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import orjson

from lakehouse import tables
from lakehouse.boundary import guarded
from lakehouse.errors import AlreadyExistsError, CorruptionError, DefinitionError
from lakehouse.table import Table
from lakehouse.tables import Location, StorageOptions, storage_at
from timeline import Missing

if TYPE_CHECKING:
    from lakehouse.sql import SqlSession

_NAME = re.compile(r"\w(?:[\w .-]{0,126}\w)?")
_LINKS = ".links"  # One file for each table that lies elsewhere.


class Catalog:
    """Each table is the subfolder of its name, unless it was created with a `location`."""

    def __init__(
        self, uri: Location, storage_options: StorageOptions = None, single_writer: bool = False
    ) -> None:
        self.storage_options, self.single_writer = storage_options, single_writer
        with storage_at(uri, storage_options, single_writer) as storage:
            self._storage = storage

    def __reduce__(self) -> tuple[Any, ...]:
        return Catalog, (self._storage.uri, self.storage_options, self.single_writer)

    def __repr__(self) -> str:
        return f"<lakehouse.Catalog {self.uri}>"

    @property
    def uri(self) -> str:
        return str(self._storage)

    def table_uri(self, name: str) -> str:
        return self._storage.redact(self.location(name))

    def location(self, name: str) -> str:
        """As `table_uri`, but with any password in it: for opening the table, not for showing."""
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise DefinitionError(
                f"{name!r:.200} is no table name: use up to 128 letters, digits and underscores, "
                "with spaces, dots or dashes only between them"
            )
        with guarded(self._storage):
            try:
                return str(orjson.loads(self._storage.read(_link(name)))["location"])
            except Missing:
                return self._folder(name)
            except (ValueError, KeyError, TypeError):
                raise CorruptionError(f"{_link(name)} is damaged") from None

    def create_table(
        self, name: str, schema: Any, *args: Any, location: Location | None = None, **options: Any
    ) -> Table:
        """Takes the arguments of `lakehouse.create_table`."""
        options, known = {**self._access, **options}, self.location(name)
        if location is None:
            return tables.create_table(known, schema, *args, **options)
        with storage_at(location, options["storage_options"]) as target:
            if str(target) != target.uri:
                raise DefinitionError(
                    "a location is stored, so give credentials as storage options"
                )
        if target.uri != known and self.table_exists(name):
            raise AlreadyExistsError(f"the table {name!r} exists already, at another location")
        table = tables.create_table(target.uri, schema, *args, **options)
        if target.uri != known:
            with guarded(self._storage):
                self._storage.replace(_link(name), orjson.dumps({"location": target.uri}))
        return table

    def table(self, name: str) -> Table:
        return tables.open_table(self.location(name), **self._access)

    def table_exists(self, name: str) -> bool:
        return tables.table_exists(self.location(name), self.storage_options)

    def list_tables(self) -> list[str]:
        with guarded(self._storage):
            links = (name.removesuffix(".json") for name in self._storage.children(_LINKS))
            names = sorted(filter(_NAME.fullmatch, {*self._storage.children(), *links}))
            found = self._storage.each(self.table_exists, names)
        return [name for name, exists in zip(names, found, strict=True) if exists]

    def drop_table(self, name: str) -> None:
        """Of a table that lies elsewhere, forgets the name and keeps the files."""
        location = self.location(name)
        if location == self._folder(name):
            tables.drop_table(location, **self._access)
        else:
            with guarded(self._storage):
                self._storage.delete([_link(name)])

    def sql(self, text: str, frames: Mapping[str, Any] | None = None) -> Any:
        """Runs Spark SQL, with `frames` as views. Returns the last statement's result."""
        return self._session.execute(text, frames)

    @cached_property
    def _session(self) -> "SqlSession":
        from lakehouse.sql import SqlSession  # sqlglot is slow to import.

        return SqlSession(self)

    @property
    def _access(self) -> dict[str, Any]:
        return {"storage_options": self.storage_options, "single_writer": self.single_writer}

    def _folder(self, name: str) -> str:
        return f"{self._storage.uri}/{name}"


def _link(name: str) -> str:
    return f"{_LINKS}/{name}.json"
