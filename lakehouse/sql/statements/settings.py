"""SET, and the statements that are accepted so that Spark scripts run unchanged."""

import re

from lakehouse.errors import DefinitionError
from lakehouse.sql.queries.environment import Environment
from lakehouse.sql.refusals import shorten, unsupported
from lakehouse.sql.statements.options import DEFINING, ignore_tuning
from lakehouse.sql.statements.target import Target
from lakehouse.sql.syntax import Reader
from lakehouse.sql.values.zones import zone_named
from lakehouse.sql.workspace import check_database, notice

_ZONE = "spark.sql.session.timezone"
_OVERWRITE_MODES = ("spark.sql.sources.partitionoverwritemode", "hoodie.datasource.overwrite.mode")
# Spark's settings that we follow with one value only.
_FIXED = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.casesensitive": "false",
    "spark.sql.storeassignmentpolicy": "ansi",
}
_TUNING = re.compile(
    r"hoodie\.|hive\.exec\.|spark\.(?!sql\.)"
    r"|spark\.sql\.(shuffle|adaptive|autobroadcast|broadcast|files\.max|cbo|codegen|extensions)"
)


def set_time_zone(env: Environment, reader: Reader) -> None:
    if reader.sees("LOCAL", "INTERVAL"):
        raise unsupported(f"SET TIME ZONE {reader.opening()}")
    zone = zone_named(reader.string())
    reader.finish()
    env.workspace.zone = zone


def set_option(env: Environment, reader: Reader) -> None:
    name, equals, value = (part.strip(" \t\r\n'\"`") for part in reader.rest().partition("="))
    key = name.lower()
    if not equals or not re.fullmatch(r"[\w.-]+", name):
        raise unsupported("SET in a form other than SET name = value")
    if key == _ZONE:
        env.workspace.zone = zone_named(value)
    elif key in _OVERWRITE_MODES:
        if value.lower() not in ("static", "dynamic"):
            raise DefinitionError(f"{name} is static or dynamic")
        env.workspace.overwrite_mode = value.lower()
    elif DEFINING.get(key) in ("key", "precombine", "partition"):
        raise unsupported(f"SET {name}, which belongs in CREATE TABLE,")
    elif _TUNING.match(key):
        ignore_tuning(name, value)
    elif _FIXED.get(key) != value.lower():
        raise unsupported(f"This setting of {shorten(name)}")


def ignore_index(env: Environment, reader: Reader) -> None:
    reader.accept("IF NOT EXISTS", "IF EXISTS")
    name = reader.name()
    reader.expect("ON TABLE", "ON")
    Target.named(env, reader.path())
    notice(f"The index {name!r} was ignored: tables prune by key, partition and statistics")


def use(env: Environment, reader: Reader) -> None:
    check_database(reader.path())
    reader.finish()


def refresh(env: Environment, reader: Reader) -> None:
    """Every statement sees the latest commit anyway."""
    Target.named(env, reader.path())
    reader.finish()
