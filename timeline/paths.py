"""Builds and parses the name of every timeline file."""

import re
from dataclasses import dataclass

FOLDER = "_timeline"
MARKER = f"{FOLDER}/table.json"
SHARD = 1000  # Commits in one folder, and in one archive.

_LAST_VERSION = 10**12 - 1
_VERSIONED = re.compile(r"v(\d+)\.json$")
_OF_A_TABLE = re.compile(rf"{FOLDER}/([0-9a-f]{{32}})/")


@dataclass(frozen=True)
class Paths:
    """Under the table's id, a stale writer cannot commit to a table that was created again."""

    table_id: str

    @property
    def root(self) -> str:
        return f"{FOLDER}/{self.table_id}"

    @property
    def commits(self) -> str:
        return f"{self.root}/commits"

    @property
    def archives(self) -> str:
        return f"{self.root}/archive"

    @property
    def kept_commits(self) -> str:
        return f"{self.root}/kept"

    def commit(self, version: int) -> str:
        # Counting down puts the newest commit first in a listing.
        shard, rest = divmod(_LAST_VERSION - version, SHARD)
        return f"{self.commits}/{shard:09}/{rest:03}-v{version}.json"

    def archive(self, first_version: int) -> str:
        return f"{self.archives}/v{first_version}.json"

    def kept(self, version: int) -> str:
        return f"{self.kept_commits}/v{version}.json"


def table_id_in(path: str) -> str | None:
    match = _OF_A_TABLE.match(path)
    return match[1] if match else None


def version_in(path: str) -> int | None:
    match = _VERSIONED.search(path)
    return int(match[1]) if match else None
