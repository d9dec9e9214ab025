"""An Iceberg table in a folder of ours, laid out as Hadoop tables are: no catalog is needed."""

import re
from contextlib import suppress
from typing import Any

from lakehouse.errors import DefinitionError
from lakehouse.extras import needs_extra
from lakehouse.format.names import PUBLISHED
from lakehouse.services.publish.log import Log
from lakehouse.services.publish.view import View
from timeline import Missing

ROOT = PUBLISHED["iceberg"][0]
METADATA, DELETES = f"{ROOT}/metadata", f"{ROOT}/data"
# Names a file that lists the entries of each manifest. With it, a publish reads only the manifests
# that it changes, and `clean` needs no Avro reader.
INDEX = "lakehouse.index"
Index = dict[str, dict[str, str]]  # Manifest -> what an entry stands for -> the entry's file.

_HINT = f"{METADATA}/version-hint.text"
_NUMBERED = re.compile(r"v(\d+)[.-]")


class IcebergLog(Log):
    format = "iceberg"
    folder = METADATA
    publication = re.compile(r"v(\d+)\.metadata\.json")

    @property
    def location(self) -> str:
        return f"{self.storage}/{ROOT}"

    def check(self, view: View) -> None:
        if str(self.storage) != self.storage.uri:
            raise DefinitionError(
                "Iceberg stores the table's location, and this one holds credentials: "
                "pass them as storage options"
            )
        with needs_extra("iceberg"):
            from lakehouse.services.publish.iceberg_schema import check_files, iceberg_schema

        iceberg_schema(view.snapshot.definition.schema)
        check_files(view)

    def append(self, previous: int | None, view: View) -> None:
        from lakehouse.services.publish.iceberg_metadata import write_metadata

        number = (previous or 0) + 1
        before = None if previous is None else self._metadata(previous)
        index = self._read_json(_summary(before)[INDEX]) if before else {}
        data = write_metadata(view, number, before, index, self._stamp(view))
        self.storage.create(self._path(number), data)

    def point_at_newest(self) -> list[int]:
        while True:  # A slower publisher may set the hint back, and then mends it here.
            numbers = self.numbers()
            wanted = str(numbers[-1]).encode()
            with suppress(Missing):
                if self.storage.read(_HINT) == wanted:
                    return numbers
            self.storage.replace(_HINT, wanted)

    def is_here(self, number: int) -> bool:
        return bool(self._metadata(number)["location"] == self.location)

    def expire(self, oldest: int, newest: int) -> None:
        used = {path for number in {oldest, newest} for path in self._files_of(number)}
        for folder in (METADATA, DELETES):
            self._delete_unused(folder, _NUMBERED, oldest, used)

    def _files_of(self, number: int) -> list[str]:
        (snapshot,) = self._metadata(number)["snapshots"]
        index_path = snapshot["summary"][INDEX]
        index: Index = self._read_json(index_path)
        manifest_list = f"{METADATA}/{snapshot['manifest-list'].rpartition('/')[2]}"
        listed = (path for entries in index.values() for path in entries.values())
        return [self._path(number), index_path, manifest_list, *index, *listed]

    def _read_stamp(self, number: int) -> Any:
        metadata = self._metadata(number)
        # Another engine's commit may carry our snapshot along, but not under our next number.
        return _summary(metadata) if metadata["last-sequence-number"] == number else {}

    def _metadata(self, number: int) -> Any:
        return self._read_json(self._path(number))

    def _path(self, number: int) -> str:
        return f"{METADATA}/v{number}.metadata.json"


def _summary(metadata: Any) -> Any:
    return metadata["snapshots"][-1]["summary"]
