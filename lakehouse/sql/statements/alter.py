"""ALTER TABLE."""

from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import TypeVar

from lakehouse.errors import DefinitionError
from lakehouse.sql.queries.environment import Environment
from lakehouse.sql.refusals import unsupported
from lakehouse.sql.statements.columns import comment_property, read_column
from lakehouse.sql.statements.constants import stored_constant
from lakehouse.sql.statements.options import DEFINING, Options, read_options
from lakehouse.sql.statements.partition_clause import read_filter
from lakehouse.sql.statements.partitioning import Shape, read_range
from lakehouse.sql.statements.target import Target
from lakehouse.sql.syntax import Reader
from lakehouse.sql.values import types as t
from lakehouse.sql.workspace import notice
from lakehouse.write.altering import Alteration

T = TypeVar("T")


def alter_table(env: Environment, reader: Reader) -> None:
    target = Target.named(env, reader.path())
    if reader.accept("DROP PARTITION", "DROP IF EXISTS PARTITION"):
        return _drop_partitions(target, reader)
    if reader.accept("ADD PARTITION", "ADD IF NOT EXISTS PARTITION"):
        read_filter(target, reader)
        reader.finish()
        return notice("ADD PARTITION has no effect: a partition appears with its first row")
    action = reader.accept(*_ACTIONS)
    if action is None:
        raise unsupported(f"ALTER TABLE ... {reader.opening()}")
    # An error inside the block commits nothing.
    with target.table.alter() as change:
        _ACTIONS[action](target, reader, change, action)
        if not reader.at_end:
            raise unsupported(f"In ALTER TABLE ... {action}, {reader.opening()}")
    return None


def _drop_partitions(target: Target, reader: Reader) -> None:
    filters = [read_filter(target, reader)]
    while reader.accept(", PARTITION"):
        filters.append(read_filter(target, reader))
    reader.accept("PURGE")
    reader.finish()
    target.table.delete_where(reduce(or_, filters))


def _column_name(reader: Reader) -> str:
    path = reader.path()
    if len(path) > 1:
        raise unsupported(f"Altering the nested field {'.'.join(path)}")
    return path[0]


def _listed(reader: Reader, read: Callable[[], T]) -> list[T]:
    return reader.bracketed(read) if reader.sees("(") else reader.several(read)


def _exists(target: Target, name: str) -> bool:
    return name.lower() in map(str.lower, target.schema)


def _add_columns(target: Target, reader: Reader, change: Alteration, action: str) -> None:
    optional = "IF" in action or reader.accept("IF NOT EXISTS")
    added: set[str] = set()
    for column in _listed(reader, lambda: read_column(target.env, reader, _column_name(reader))):
        if _exists(target, column.name) or column.name.lower() in added:
            if optional:
                continue
            raise DefinitionError(f"The table {target.name!r} already has a column {column.name!r}")
        if column.is_key:
            raise unsupported("Adding a column to the primary key")
        added.add(column.name.lower())
        change.add_column(column.name, column.dtype, column.default, column.not_null)
        if column.comment is not None:
            change.set_property(comment_property(column.name), column.comment)


def _drop_columns(target: Target, reader: Reader, change: Alteration, action: str) -> None:
    optional = reader.accept("IF EXISTS")
    names = _listed(reader, lambda: _column_name(reader))
    for name in target.columns([n for n in names if not optional or _exists(target, n)]):
        change.drop_column(name)
        change.set_property(comment_property(name), None)


def _rename(target: Target, change: Alteration, old: str, new: str) -> None:
    if new.lower() != old.lower() and _exists(target, new):
        raise DefinitionError(f"The table {target.name!r} already has a column {new!r}")
    change.rename_column(old, new)
    change.set_property(comment_property(old), None)
    change.set_property(comment_property(new), target.table.properties.get(comment_property(old)))


def _rename_column(target: Target, reader: Reader, change: Alteration, action: str) -> None:
    old = target.column(_column_name(reader))
    reader.expect("TO")
    _rename(target, change, old, reader.name())


def _alter_column(target: Target, reader: Reader, change: Alteration, action: str) -> None:
    name = target.column(_column_name(reader))
    if reader.accept("SET DEFAULT"):
        default = stored_constant(target.env, reader.operand(), target.schema[name], name)
        return change.set_default(name, default)
    if reader.accept("DROP DEFAULT"):
        return change.set_default(name, None)
    new_name = name
    # Hive writes CHANGE old new type.
    renames = action.startswith("CHANGE") and not reader.sees(
        "TYPE", "COMMENT", "SET", "DROP", "AFTER"
    )
    if renames:
        new_name = reader.name()
    if renames or reader.accept("TYPE"):
        dtype = t.parse_type(reader.data_type())
        if dtype != target.schema[name]:
            change.widen_column(name, dtype)
    elif not reader.sees("COMMENT"):
        raise unsupported(f"ALTER COLUMN ... {reader.opening()}")
    if new_name != name:
        _rename(target, change, name, new_name)
    if reader.accept("COMMENT"):
        change.set_property(comment_property(new_name), reader.string())
    return None


def _set_properties(target: Target, reader: Reader, change: Alteration, action: str) -> None:
    pairs = read_options(reader)
    _refuse_defining([name for name, _ in pairs])
    options = Options()
    options.add(pairs)
    for name, value in options.properties.items():
        change.set_property(name, value)


def _unset_properties(target: Target, reader: Reader, change: Alteration, action: str) -> None:
    reader.accept("IF EXISTS")
    names = reader.bracketed(reader.word)
    _refuse_defining(names)
    for name in names:
        change.set_property(name, None)


def _refuse_defining(names: list[str]) -> None:
    for name in names:
        if name.lower() in DEFINING:
            raise unsupported(f"Changing {name} of an existing table")


def _change_range(target: Target, reader: Reader, change: Alteration, action: str) -> None:
    level = min(target.ranges, key=lambda each: each.bounds is None, default=None)
    if level is None:
        raise DefinitionError(f"The table {target.name!r} has no range partitioning")
    bounds = read_range(reader).bounds(Shape(target.env, target.schema, ()), level.columns)
    adding = action.startswith("ADD")
    if "IF" not in action or level.bounds is None or (bounds in level.bounds) != adding:
        (change.add_range if adding else change.drop_range)(*bounds)


_ACTIONS: dict[str, Callable[[Target, Reader, Alteration, str], None]] = {
    **dict.fromkeys(("ADD COLUMNS", "ADD COLUMN", "ADD IF NOT EXISTS COLUMNS"), _add_columns),
    **dict.fromkeys(("DROP COLUMNS", "DROP COLUMN"), _drop_columns),
    "RENAME COLUMN": _rename_column,
    **dict.fromkeys(("ALTER COLUMN", "ALTER", "CHANGE COLUMN", "CHANGE"), _alter_column),
    "SET TBLPROPERTIES": _set_properties,
    "UNSET TBLPROPERTIES": _unset_properties,
    **dict.fromkeys(("ADD RANGE PARTITION", "ADD IF NOT EXISTS RANGE PARTITION"), _change_range),
    **dict.fromkeys(("DROP RANGE PARTITION", "DROP IF EXISTS RANGE PARTITION"), _change_range),
}
