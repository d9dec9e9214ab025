"""CREATE TABLE."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl
from sqlglot import exp

from lakehouse import tables
from lakehouse.errors import AlreadyExistsError, DefinitionError, NotFoundError
from lakehouse.sql.queries.environment import Environment
from lakehouse.sql.refusals import shorten, unsupported
from lakehouse.sql.statements import partitioning
from lakehouse.sql.statements.columns import (
    TABLE_COMMENT,
    ColumnDefinition,
    comment_property,
    read_column,
)
from lakehouse.sql.statements.data import QUERY_OPENINGS
from lakehouse.sql.statements.options import Options, read_options
from lakehouse.sql.statements.partitioning import Level, Shape
from lakehouse.sql.syntax import Reader
from lakehouse.sql.workspace import notice, table_name
from lakehouse.table import Table

_TABLE_TYPES = {"cow": "cow", "copy_on_write": "cow", "mor": "mor", "merge_on_read": "mor"}
_HUDI_BUCKETS = 256
_CLAUSES = (
    *("USING", "STORED AS", "OPTIONS", "TBLPROPERTIES", "LOCATION", "COMMENT", "PRIMARY KEY"),
    *("PARTITIONED BY", "PARTITION BY", "CLUSTERED BY", "LIKE"),
)


@dataclass
class _Draft:
    """What the statement says, before its parts are checked against each other."""

    columns: list[ColumnDefinition] = field(default_factory=list)
    key: list[str] = field(default_factory=list)
    levels: list[Level] = field(default_factory=list)
    options: Options = field(default_factory=Options)
    # Hudi's default is copy-on-write. With no USING hudi, the default is ours.
    table_type: str = "mor"
    location: str | None = None
    like: str | None = None
    query: exp.Expr | None = None


def create_table(env: Environment, reader: Reader) -> None:
    keep_existing = reader.accept("IF NOT EXISTS")
    name = table_name(reader.path())
    draft = _read(env, reader)
    if env.workspace.stored_name(name) is not None:
        if keep_existing:
            return
        raise AlreadyExistsError(f"The table {name!r} already exists")
    catalog = env.workspace.catalog
    rows = None if draft.query is None else _query_rows(env, draft, draft.query)
    if draft.like:
        definition = _definition_of(env.workspace.table(draft.like))
    elif draft.location and not draft.columns:
        definition = _definition_of(tables.open_table(draft.location, catalog.storage_options))
    else:
        definition = _definition(env, draft, name)
    # A table that is already at the location is adopted, if its definition is this one.
    adopt = draft.location is not None and rows is None
    table = catalog.create_table(name, location=draft.location, exist_ok=adopt, **definition)
    if rows is None:
        return
    try:
        table.upsert(rows)
    except BaseException:
        # A table left empty would make a rerun with IF NOT EXISTS do nothing.
        if tables.drop_if_unwritten(table) and draft.location:
            with suppress(NotFoundError):
                catalog.drop_table(name)  # Forgets the link to it.
        raise


def _read(env: Environment, reader: Reader) -> _Draft:
    draft = _Draft()

    def element() -> None:
        if reader.accept("PRIMARY KEY"):
            draft.key += reader.bracketed(reader.name)
        elif reader.sees("CONSTRAINT", "FOREIGN KEY", "UNIQUE (", "CHECK ("):
            raise unsupported(f"The table constraint {reader.opening()}")
        else:
            draft.columns.append(read_column(env, reader, reader.name()))

    if reader.sees("(") and not reader.sees("( SELECT", "( WITH"):
        reader.bracketed(element)
    while clause := reader.accept(*_CLAUSES):
        _read_clause(env, reader, clause, draft)
    if reader.accept("AS") or reader.sees(*QUERY_OPENINGS):
        draft.query = reader.tree()
    if not reader.at_end:
        raise unsupported(f"In CREATE TABLE, {reader.opening()}")
    copies = draft.like or (draft.location and not draft.columns and draft.query is None)
    if copies and (
        draft.columns or draft.query or draft.key or draft.levels or draft.options != Options()
    ):
        raise unsupported("Changing the definition that LIKE or LOCATION copies")
    return draft


def _read_clause(env: Environment, reader: Reader, clause: str, draft: _Draft) -> None:
    def partition() -> Level:
        name = reader.name()
        if reader.sees("("):
            return partitioning.read_transform(reader, name)
        if not reader.sees(",", ")"):
            draft.columns.append(read_column(env, reader, name))
        return partitioning.identity(name)

    match clause:
        case "USING" | "STORED AS":
            provider = reader.word().lower().removeprefix("org.apache.")
            if provider not in ("hudi", "kudu", "lakehouse"):
                raise unsupported(f"{clause} {shorten(provider)}")
            draft.table_type = "cow" if provider == "hudi" else "mor"
        case "OPTIONS" | "TBLPROPERTIES":
            draft.options.add(read_options(reader))
        case "LOCATION":
            draft.location = reader.string()
        case "COMMENT":
            draft.options.properties[TABLE_COMMENT] = reader.string()
        case "LIKE":
            draft.like = table_name(reader.path())
        case "PRIMARY KEY":
            draft.key += reader.bracketed(reader.name)
        case "PARTITIONED BY":
            draft.levels += reader.bracketed(partition)
        case "PARTITION BY":
            draft.levels += reader.several(lambda: partitioning.read_kudu_level(reader))
        case _:
            names = reader.bracketed(reader.name)
            reader.expect("INTO")
            draft.levels.append(partitioning.bucket(names, reader.integer()))
            reader.expect("BUCKETS")


def _query_rows(env: Environment, draft: _Draft, query: exp.Expr) -> pl.LazyFrame:
    if draft.columns:
        raise DefinitionError("CREATE TABLE takes a list of columns or AS SELECT, not both")
    relation = env.query(query)
    draft.columns = [ColumnDefinition(column.name, column.dtype) for column in relation.columns]
    return relation.named()


def _definition(env: Environment, draft: _Draft, name: str) -> dict[str, Any]:
    """The arguments of `create_table`."""
    columns, options = draft.columns, draft.options
    repeats = Counter(column.name.lower() for column in columns)
    if not columns or max(repeats.values()) > 1:
        twice = f": {repeats.most_common(1)[0][0]!r} is there twice" if columns else ""
        raise DefinitionError(f"The table {name!r} needs columns with distinct names{twice}")
    shape = Shape(env, {column.name: column.dtype for column in columns}, ())
    stated = (draft.key, [column.name for column in columns if column.is_key], options.names("key"))
    keys = {tuple(shape.columns(names)) for names in stated if names}
    if len(keys) != 1:
        raise DefinitionError(
            f"The table {name!r} needs one primary key: give primaryKey = 'id' or PRIMARY KEY (id)"
        )
    shape = replace(shape, key=keys.pop())
    table_type = options.defining.get("type", draft.table_type).lower()
    if table_type not in _TABLE_TYPES:
        raise DefinitionError(f"The table type is 'cow' or 'mor', not {shorten(table_type)!r}")
    comments = {comment_property(c.name): c.comment for c in columns if c.comment is not None}
    levels = _levels(draft, shape)
    by_value = [level for level in levels if isinstance(level, str)]
    if by_value and list(shape.schema)[-len(by_value) :] != by_value:
        notice(
            f"The columns of {name!r} keep the order in which they were declared, "
            "where Spark would move the partition columns to the end"
        )
    return {
        "schema": shape.schema,
        "primary_key": shape.key,
        "precombine": shape.columns(options.names("precombine")) or None,
        "table_type": _TABLE_TYPES[table_type],
        "partition_by": levels,
        "defaults": {c.name: c.default for c in columns if c.default is not None},
        "not_null": [column.name for column in columns if column.not_null],
        "properties": options.properties | comments,
    }


def _levels(draft: _Draft, shape: Shape) -> list[Any]:
    options, levels = draft.options, [level(shape) for level in draft.levels]
    by_option = shape.columns(options.names("partition"))
    if levels and by_option and by_option != [level for level in levels if isinstance(level, str)]:
        raise DefinitionError("PARTITIONED BY contradicts the partition path option")
    levels = levels or [*by_option]
    if options.defining.keys() & {"buckets", "bucket_by"}:
        count = options.defining.get("buckets", str(_HUDI_BUCKETS))
        if not (count.isdecimal() and len(count) < 10):
            raise DefinitionError(f"The number of buckets must be a number, not {shorten(count)!r}")
        levels.append(partitioning.bucket(options.names("bucket_by"), int(count))(shape))
    return levels


def _definition_of(table: Table) -> dict[str, Any]:
    parts = (
        *("schema", "primary_key", "precombine", "table_type", "partition_by"),
        *("defaults", "not_null", "properties"),
    )
    return {part: getattr(table, part) for part in parts}
