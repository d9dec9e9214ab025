"""The columns that a query can name. Names match in any letter case."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl
from sqlglot import exp

from lakehouse.errors import DefinitionError
from lakehouse.sql.values.stage import Value, new_id

_ONE_ROW = pl.LazyFrame(height=1)


class UnknownColumnError(DefinitionError):
    """A name that an enclosing query may yet have."""

    node: exp.Column


@dataclass(frozen=True)
class Column:
    name: str
    # The column's name in the Polars plan.
    id: str
    dtype: pl.DataType
    table: str = ""
    # 0 for the query's own columns, more for enclosing queries, and -1 for the select list
    # as ORDER BY sees it. The nearest wins.
    distance: int = 0
    # A column of JOIN ... USING, which only a qualified name reaches.
    hidden: bool = False

    @property
    def value(self) -> Value:
        return Value(pl.col(self.id), self.dtype)

    def node(self) -> exp.Column:
        """Syntax that means this very column, whatever else has its name."""
        node = exp.column(self.name)
        node.meta["column"] = self
        return node


@dataclass(frozen=True, eq=False)
class Relation:
    frame: pl.LazyFrame
    columns: tuple[Column, ...]
    # For a correlated subquery: each outer column's id, and the id of its copy in `frame`.
    links: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, frame: pl.LazyFrame, table: str = "") -> "Relation":
        schema = frame.collect_schema()
        columns = tuple(Column(name, new_id(), dtype, table) for name, dtype in schema.items())
        return cls(frame.rename({column.name: column.id for column in columns}), columns)

    @classmethod
    def as_named(cls, types: Mapping[str, pl.DataType], table: str = "") -> "Relation":
        """Columns that keep their names, for expressions that something else will evaluate."""
        columns = tuple(Column(name, name, dtype, table) for name, dtype in types.items())
        return cls(_ONE_ROW, columns)

    @classmethod
    def one_row(cls) -> "Relation":
        return cls(_ONE_ROW, ())

    def values(self) -> dict[str, Value]:
        return {column.name: column.value for column in self.columns}

    def aliased(self, table: str, names: Sequence[str] = ()) -> "Relation":
        if names and len(names) != len(self.columns):
            raise DefinitionError(
                f"{table or 'The alias'} names {len(names)} columns of {len(self.columns)}"
            )
        names = names or [column.name for column in self.columns]
        pairs = zip(self.columns, names, strict=True)
        return replace(self, columns=tuple(replace(c, name=n, table=table) for c, n in pairs))

    def named(self) -> pl.LazyFrame:
        """The rows under the columns' names. Polars needs those distinct: repeats get a number."""
        given = {column.name for column in self.columns}
        exprs: dict[str, pl.Expr] = {}
        for column in self.columns:
            name, repeat = column.name, 1
            while name in exprs or (repeat > 1 and name in given):
                repeat += 1
                name = f"{column.name}_{repeat}"
            exprs[name] = pl.col(column.id).alias(name)
        return self.frame.select(exprs.values())


def path_of(node: exp.Column | exp.Table) -> list[str]:
    return [part.name for part in node.parts]


def resolve(columns: Sequence[Column], node: exp.Column) -> tuple[Column, list[str]] | None:
    """The column that a dotted name starts with, and the struct fields that follow."""
    found, fields = _candidates(columns, node)
    if len({column.id for column in found}) > 1:
        raise DefinitionError(f"The column name {'.'.join(path_of(node))!r} is ambiguous")
    return (found[0], fields) if found else None


def referenced(columns: Sequence[Column], node: exp.Expr) -> list[Column]:
    """Those of the columns that a name anywhere below the node could mean."""
    names = node.find_all(exp.Column)
    return list(dict.fromkeys(c for name in names for c in _candidates(columns, name)[0]))


def _candidates(columns: Sequence[Column], node: exp.Column) -> tuple[list[Column], list[str]]:
    if bound := node.meta.get("column"):
        return [bound], []
    path = path_of(node)
    if len(path) > 2 and path[0].lower() == "default":
        path = path[1:]
    first, second = (*(part.lower() for part in path), None)[:2]
    # By distance, and then `table.column` before `column.field`.
    ranked: defaultdict[tuple[int, int], list[Column]] = defaultdict(list)
    for column in columns:
        name = column.name.lower()
        if name == second and column.table.lower() == first:
            ranked[column.distance, -2].append(column)
        elif name == first and not column.hidden:
            ranked[column.distance, -1].append(column)
    if not ranked:
        return [], []
    best = min(ranked)
    return ranked[best], path[-best[1] :]


def find_name(names: Iterable[str], name: str, owner: str) -> str:
    """The stored spelling of a column's name."""
    known = list(names)
    matches = [name] if name in known else [n for n in known if n.lower() == name.lower()]
    if len(matches) != 1:
        raise DefinitionError(f"{owner} has no column {name!r}; it has {', '.join(known[:20])}")
    return matches[0]
