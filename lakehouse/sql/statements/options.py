"""Hudi's options: those that define a table, those that only tune it, and those we refuse."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

from lakehouse.errors import DefinitionError
from lakehouse.sql.refusals import shorten, unsupported
from lakehouse.sql.syntax import Reader
from lakehouse.sql.workspace import notice

# By lower-case name: the part of the definition that an option gives.
DEFINING = {
    name.lower(): role
    for role, names in {
        "type": "type hoodie.table.type hoodie.datasource.write.table.type",
        "key": "primaryKey hoodie.datasource.write.recordkey.field hoodie.table.recordkey.fields",
        "precombine": "preCombineField orderingFields hoodie.datasource.write.precombine.field "
        "hoodie.table.precombine.field hoodie.table.ordering.fields hoodie.payload.ordering.field",
        "partition": "hoodie.datasource.write.partitionpath.field hoodie.table.partition.fields",
        "buckets": "hoodie.bucket.index.num.buckets",
        "bucket_by": "hoodie.bucket.index.hash.field",
    }.items()
    for name in names.split()
}
# Options that decide which rows a table holds or a query gives, as patterns of the lower-case
# name, each with the values that mean what we do anyway.
_CHANGES_ROWS = {
    r"payload\.?class$": r".*\.(defaulthoodierecord|eventtimeavro)payload",
    r"merge\.?mode$": "event_time_ordering",
    r"merger\.|merge\.?strategy|merge\.custom|payload\.delete\.|partial\.update\.mode": "",
    r"insert\.mode$|write\.operation$|insert\.into\.operation$": "upsert",
    r"drop\.duplicates$|duplicate\.on\.inserts$|bulk\.insert\.enable$": "false",
    r"dup\.policy$": "none",
    r"combine\.before\.upsert$|update\.partition\.path$": "true",
    r"keygenerator\.(class|type)$": r"(.*\.)?(simple|complex|non_?partition(ed)?)(keygenerator)?",
    r"\.keygen\.|\.ttl\.|instanttime$|as\.of\.instant$|\.precommit\.validators": "",
    r"query\.type$": "snapshot",
    r"datasource\.merge\.type$": "payload_combine",
}
_ENGINE_OPTION = re.compile(r"hoodie\.|kudu\.|(payloadclass|recordmerge\w+)$")
_CREDENTIAL = re.compile(r"secret|passw|credential|(^|[._])token$|(access|account|api)[._]?key")


@dataclass
class Options:
    """The values of defining options by their role, and the properties to store."""

    defining: dict[str, str] = field(default_factory=dict)
    properties: dict[str, str] = field(default_factory=dict)

    def names(self, role: str) -> list[str]:
        return [name.strip() for name in self.defining.get(role, "").split(",") if name.strip()]

    def add(self, pairs: Sequence[tuple[str, str]]) -> None:
        for name, value in pairs:
            key = name.lower()
            if role := DEFINING.get(key):
                if self.defining.setdefault(role, value) != value:
                    raise DefinitionError(f"The option {name} contradicts an earlier one")
            elif _ENGINE_OPTION.match(key):
                ignore_tuning(name, value)
            elif _CREDENTIAL.search(key):
                raise DefinitionError(
                    f"The property {shorten(name)} would store a credential in the table: "
                    "give it as a storage option"
                )
            elif key == "path":
                raise unsupported("The option path, in place of LOCATION,")
            elif close := get_close_matches(key[:80], _SHORT_NAMES, 1, cutoff=0.75):
                # As free text, a misspelled preCombineField would silently change the rows.
                raise DefinitionError(
                    f"There is no option {name}: is {_SHORT_NAMES[close[0]]} meant?"
                )
            else:
                self.properties[name] = value


_SHORT_NAMES = {name.lower(): name for name in ("primaryKey", "preCombineField", "orderingFields")}


def read_options(reader: Reader) -> list[tuple[str, str]]:
    def pair() -> tuple[str, str]:
        name = reader.word()
        reader.accept("=")
        return name, reader.word()

    return reader.bracketed(pair)


def ignore_tuning(name: str, value: str) -> None:
    """Accept an option with a notice, unless ignoring it would change the rows."""
    for pattern, harmless in _CHANGES_ROWS.items():
        if re.search(pattern, name.lower()) and not re.fullmatch(harmless, value.lower()):
            raise unsupported(f"{shorten(name)} = {shorten(value)}, which would change the rows,")
    notice(f"The option {shorten(name)} has no effect here and was ignored")
