"""What a read or write was told: Spark's text options, and what was registered beside them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import polars as pl

from lakehouse.errors import DefinitionError
from lakehouse.format.schema import Schema
from lakehouse.format.store import AsOf, Store
from lakehouse.tables import storage_at
from timeline import redact

_SPARKS_OWN = {"path", "checkpointlocation", "queryname"}
_USE_REGISTER = "Spark shows options in plans and logs: give credentials to `register`"


@dataclass(frozen=True)
class Registration:
    """Travels inside the pickled source, which Spark never prints, unlike its options."""

    zone: str
    storage_options: Mapping[str, Any] | None = field(repr=False)
    single_writer: bool
    uri: str | None = field(default=None, repr=False)  # Of the one table that the source serves.


@dataclass(frozen=True, repr=False)
class Options:
    registration: Registration
    given: Mapping[str, str]

    def allow(self, names: Collection[str], use: str) -> None:
        """Spark would pass over a misspelt option, and so read or write something else."""
        for name in sorted(self.given.keys() - {*names, *_SPARKS_OWN}):
            raise DefinitionError(
                f"{use} has no option {name!r:.80}; it has {', '.join(names)}. {_USE_REGISTER}"
            )

    def open(self) -> Store:
        known, path = self.registration, self.given.get("path", "")
        if redact(path) != path:
            raise DefinitionError(f"the path holds a credential. {_USE_REGISTER}")
        if not (uri := known.uri or path):
            raise DefinitionError("give the table's location to load(), save() or start()")
        with storage_at(uri, known.storage_options, known.single_writer) as storage:
            return Store.open(storage)

    def flag(self, name: str) -> bool:
        text = self.given.get(name, "false").lower()
        if text not in ("true", "false"):
            raise DefinitionError(f"the option {name} is true or false, not {text!r:.80}")
        return text == "true"

    def number(self, name: str, least: int = 1) -> int | None:
        if (text := self.given.get(name)) is None:
            return None
        if not _is_number(text) or int(text) < least:
            raise DefinitionError(
                f"the option {name} is a whole number from {least} up, not {text!r:.80}"
            )
        return int(text)

    def as_of(self, name: str, savepoints: Collection[str]) -> AsOf | None:
        """A version, a savepoint or an ISO 8601 time, tried in that order."""
        text = self.given.get(name)
        if text is None:
            return None
        if _is_number(text):
            return int(text)
        try:
            return text if text in savepoints else datetime.fromisoformat(text)
        except ValueError:
            return text

    def columns(self, schema: Schema) -> tuple[str, ...]:
        if (text := self.given.get("columns")) is None:
            return tuple(schema.types)
        return tuple(dict.fromkeys(schema[name.strip()].name for name in text.split(",")))

    def where(self, schema: Schema) -> pl.Expr | None:
        if (text := self.given.get("where")) is None:
            return None
        from lakehouse.sql import compile_condition  # sqlglot is slow to import.

        return compile_condition(text, schema.types, self.registration.zone)


def _is_number(text: str) -> bool:
    return text.isdecimal() and len(text) < 20
