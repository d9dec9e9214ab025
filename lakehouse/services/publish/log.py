"""What both formats have in common: numbered publications, each won by creating its file."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any, ClassVar

import orjson

from lakehouse.errors import DefinitionError
from lakehouse.format.names import PUBLISHED
from lakehouse.format.store import Store
from lakehouse.services.publish.view import View

READ_ONLY = "Published by lakehouse. Read-only: write through lakehouse, and never vacuum."
_TABLE, _VERSION = "lakehouse.table-id", "lakehouse.version"


class Log(ABC):
    """The metadata of one format in a table's folder.

    Every file carries the number of the publication it was written for. A publication refers only
    to its own files and to those of the one before, so expiry cannot hurt a publisher at work.
    """

    format: ClassVar[str]
    folder: ClassVar[str]  # Holds the publications.
    publication: ClassVar[re.Pattern[str]]  # Matches their names, and captures the number.

    def __init__(self, store: Store) -> None:
        self.storage = store.storage
        self.table_id = store.timeline.table_id

    @property
    @abstractmethod
    def location(self) -> str:
        """What readers are given."""

    @abstractmethod
    def check(self, view: View) -> None:
        """Refuses what the format cannot express."""

    @abstractmethod
    def append(self, previous: int | None, view: View) -> None:
        """Writes the publication after `previous`. Raises `Exists` if another process did."""

    @abstractmethod
    def expire(self, oldest: int, newest: int) -> None:
        """Deletes what only the publications before `oldest` need.

        `newest` is spared too: `oldest` may be a stalled publisher's, which nothing builds on.
        """

    @abstractmethod
    def _read_stamp(self, number: int) -> Any:
        """The mapping into which `append` put the `_stamp`."""

    def numbers(self) -> list[int]:
        found = map(self.publication.fullmatch, self.storage.children(self.folder))
        return sorted(int(match[1]) for match in found if match)

    def point_at_newest(self) -> list[int]:
        """Makes readers find the newest publication. Returns `numbers`."""
        return self.numbers()

    def is_here(self, number: int) -> bool:
        """False if the publication names the files of the place that the table was copied from."""
        return True

    def version_of(self, number: int) -> int:
        """The version of the table that a publication shows."""
        try:
            stamp = self._read_stamp(number)
            if stamp[_TABLE] == self.table_id:
                return int(stamp[_VERSION])
        except (LookupError, TypeError, ValueError):
            pass
        raise self.foreign(number)

    def foreign(self, number: int) -> DefinitionError:
        return DefinitionError(
            f"{self.format} version {number} in {self.folder} was not published from this table. "
            f"If nothing else needs it, delete {' and '.join(PUBLISHED[self.format])}, "
            "and publish again"
        )

    def _stamp(self, view: View) -> dict[str, str]:
        return {_TABLE: self.table_id, _VERSION: str(view.snapshot.version)}

    def _read_json(self, path: str) -> Any:
        return orjson.loads(self.storage.read(path))

    def _delete_unused(
        self, folder: str, numbered: re.Pattern[str], oldest: int, used: Collection[str]
    ) -> None:
        """Deletes the files in `folder`, up to those of `oldest`, that are not `used`."""
        garbage = []
        for name in self.storage.children(folder):
            path, match = f"{folder}/{name}", numbered.match(name)
            expired = match and int(match[1]) <= oldest and path not in used
            if expired or self.storage.is_abandoned(path):
                garbage.append((int(match[1]) if match else 0, path))
        self.storage.delete(path for _, path in sorted(garbage))
