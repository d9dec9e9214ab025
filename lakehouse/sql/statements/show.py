"""SHOW, DESCRIBE and EXPLAIN, with the columns that Spark gives them."""

from collections.abc import Iterable, Sequence

import polars as pl
from sqlglot import exp

from lakehouse.errors import DefinitionError
from lakehouse.sql.expressions.calls import function_names
from lakehouse.sql.expressions.scope import Relation
from lakehouse.sql.queries.environment import Environment
from lakehouse.sql.queries.generators import GENERATORS
from lakehouse.sql.queries.sources import source
from lakehouse.sql.queries.windows import WINDOW_FUNCTIONS
from lakehouse.sql.statements.columns import comment_property
from lakehouse.sql.statements.data import QUERY_OPENINGS
from lakehouse.sql.statements.partition_clause import read_filter
from lakehouse.sql.statements.target import Target
from lakehouse.sql.syntax import Reader
from lakehouse.sql.values import types as t
from lakehouse.sql.values.casts import cast
from lakehouse.sql.values.stage import Stage
from lakehouse.sql.workspace import DATABASE, check_database, table_name
from lakehouse.table import Table

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_DESCRIPTION = ("col_name", "data_type", "comment")


def _texts(names: Sequence[str], rows: Iterable[Sequence[object]]) -> pl.LazyFrame:
    cells = [[None if cell is None else str(cell) for cell in row] for row in rows]
    return pl.LazyFrame(cells, schema=dict.fromkeys(names, t.STRING), orient="row")


def _like(reader: Reader, rows: pl.LazyFrame, column: str) -> pl.LazyFrame:
    """Apply Spark's `LIKE 'a*|b'`, if the statement ends in one."""
    if not reader.at_end:
        reader.accept("LIKE")
        choices = (choice.strip().split("*") for choice in reader.string().split("|"))
        pattern = "|".join(".*".join(map(pl.escape_regex, parts)) for parts in choices)
        rows = rows.filter(pl.col(column).str.contains(f"(?i)^({pattern})$"))
    reader.finish()
    return rows


def tables(env: Environment, reader: Reader) -> pl.LazyFrame:
    if reader.accept("FROM", "IN"):
        check_database(reader.path())
    views = sorted({*env.workspace.views, *env.frames})
    stored = ((DATABASE, name) for name in env.workspace.catalog.list_tables())
    rows = _texts(("namespace", "tableName"), [*stored, *(("", name) for name in views)])
    return _like(reader, rows.with_columns(isTemporary=pl.col("namespace") == ""), "tableName")


def functions(env: Environment, reader: Reader) -> pl.LazyFrame:
    names = {*function_names(), *GENERATORS, *WINDOW_FUNCTIONS, "grouping", "grouping_id"}
    return _like(reader, _texts(["function"], ([name] for name in sorted(names))), "function")


def columns(env: Environment, reader: Reader) -> pl.LazyFrame:
    reader.expect("FROM", "IN")
    relation = _relation(env, reader.path())
    reader.finish()
    return _texts(["col_name"], ([column.name] for column in relation.columns))


def partitions(env: Environment, reader: Reader) -> pl.LazyFrame:
    target = Target.named(env, reader.path())
    where = read_filter(target, reader) if reader.accept("PARTITION") else None
    reader.finish()
    table, names = target.table, target.partition_columns
    if not target.levels:
        raise DefinitionError(f"The table {target.name!r} is not partitioned")
    if where is None and (not names or target.ranges):
        return table.partitions().lazy().filter(pl.col("rows") > 0).select(partition="tablet")
    rows = table.scan() if where is None else table.scan().filter(where)
    relation = Relation.of(rows.select(names).unique())
    stage = Stage(relation.frame, env.clock)
    parts = [
        f"{column.name}=" + cast(stage, column.value, t.STRING).expr.fill_null(_NULL_PARTITION)
        for column in relation.columns
    ]
    return stage.frame.select(partition=pl.concat_str(parts, separator="/")).sort("partition")


def properties(env: Environment, reader: Reader) -> pl.LazyFrame:
    table = Target.named(env, reader.path()).table
    wanted = reader.bracketed(reader.word) if reader.sees("(") else None
    reader.finish()
    pairs = sorted(_properties(table).items())
    return _texts(("key", "value"), (pair for pair in pairs if not wanted or pair[0] in wanted))


def _properties(table: Table) -> dict[str, object]:
    stored = {k: str(v).lower() if isinstance(v, bool) else v for k, v in table.properties.items()}
    ordering = {"preCombineField": ",".join(table.precombine)} if table.precombine else {}
    return {
        "type": table.table_type,
        "primaryKey": ",".join(table.primary_key),
        **ordering,
        **stored,
    }


def describe(env: Environment, reader: Reader) -> pl.LazyFrame:
    if reader.accept("QUERY") or reader.sees(*QUERY_OPENINGS):
        return _describe_columns(env.query(reader.tree()))
    reader.accept("TABLE")
    extended, path = reader.accept("EXTENDED", "FORMATTED"), reader.path()
    reader.finish()
    if env.is_view(path):
        return _describe_columns(_relation(env, path))
    target = Target.named(env, path)
    table, stored = target.table, target.table.properties
    described = {
        name: (name, t.type_name(dtype), stored.get(comment_property(name)))
        for name, dtype in target.schema.items()
    }
    rows: list[Sequence[object]] = list(described.values())
    if levels := target.levels:
        rows += [("# Partition Information", "", ""), ("# col_name", "data_type", "comment")]
        rows += [described[x] if isinstance(x, str) else (x, "", None) for x in levels]
    if extended:
        details = {"Name": target.name, "Location": table.uri, "Version": table.version}
        rows += [("", "", ""), ("# Detailed Table Information", "", "")]
        rows += [(name, value, "") for name, value in (details | _properties(table)).items()]
    return _texts(_DESCRIPTION, rows)


def _relation(env: Environment, path: Sequence[str]) -> Relation:
    return source(env, exp.table_(table_name(path), db=DATABASE if path[1:] else None))


def _describe_columns(relation: Relation) -> pl.LazyFrame:
    return _texts(_DESCRIPTION, ((c.name, t.type_name(c.dtype), None) for c in relation.columns))


def explain(env: Environment, reader: Reader) -> pl.LazyFrame:
    """The lines of the Polars plan."""
    lines = env.query(reader.tree()).named().explain().splitlines()
    return _texts(["plan"], ([line] for line in lines))
