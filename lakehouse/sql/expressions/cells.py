"""Long lists of expressions with no columns: a column of VALUES, or an IN list.

Cells that differ only in their literals are compiled once, with those literals as columns.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import polars as pl
from sqlglot import exp

from lakehouse.errors import DefinitionError
from lakehouse.sql.expressions.compiler import Compiler, Subqueries
from lakehouse.sql.expressions.literals import Literal, read_literal
from lakehouse.sql.expressions.scope import Relation
from lakehouse.sql.values.stage import Clock, Stage, Value, new_id

_Found = list[tuple[exp.Expr, Literal]]
_POSITION = "position"


@dataclass
class _Alike:
    """Cells of one shape."""

    positions: list[int] = field(default_factory=list)
    literals: list[_Found] = field(default_factory=list)


class Cells:
    def __init__(
        self, nodes: Sequence[exp.Expr], clock: Clock, subqueries: Subqueries | None = None
    ) -> None:
        self._nodes, self._clock, self._subqueries = nodes, clock, subqueries
        shapes: defaultdict[Hashable, _Alike] = defaultdict(_Alike)
        for position, node in enumerate(nodes):
            found: _Found = []
            alike = shapes[_shape(node, found)]
            alike.positions.append(position)
            alike.literals.append(found)
        self._parts = [part for alike in shapes.values() for part in self._compile(alike)]

    @property
    def dtypes(self) -> list[pl.DataType]:
        return [value.dtype for _, value in self._parts]

    def series(self, convert: Callable[[Stage, Value], Value]) -> pl.Series:
        """The values in order. `convert` must bring them to one type."""
        frames = []
        for stage, value in self._parts:
            name = stage.store(convert(stage, value))
            frames.append(stage.frame.select(_POSITION, value=name))
        return pl.concat(frames).sort(_POSITION).collect(engine="in-memory")["value"]

    def _compile(self, alike: _Alike) -> list[tuple[Stage, Value]]:
        columns = {_POSITION: pl.Series(alike.positions)}
        known = {}
        for slot in zip(*alike.literals, strict=True):
            node, (first, dtype) = slot[0]
            values = [value for _, (value, _) in slot]
            if values.count(first) < len(values):
                name = new_id()
                columns[name] = pl.Series(values, dtype=dtype)
                known[id(node)] = Value(pl.col(name), dtype)
        compiler = Compiler(Relation(pl.LazyFrame(columns), ()), self._clock, self._subqueries)
        compiler.known = known
        template = self._nodes[alike.positions[0]]
        try:
            value = compiler.value(template)
            # The scale of a quotient depends on the digits of an integer literal.
            if not (known and template.find(exp.Div) and value.dtype != pl.Float64):
                return [(compiler, value)]
        except DefinitionError:
            # An argument may have to be a constant.
            if not known:
                raise
        singles = zip(alike.positions, alike.literals, strict=True)
        return [part for at, found in singles for part in self._compile(_Alike([at], [found]))]


def _shape(node: object, found: _Found) -> Hashable:
    """The node with each literal replaced by its type. The literals are added to `found`."""
    if isinstance(node, list):
        return tuple(_shape(item, found) for item in node)
    if not isinstance(node, exp.Expr):
        return node
    if literal := read_literal(node):
        found.append((node, literal))
        # The types of literals are shared instances, and hashing one is slow.
        return id(literal[1])
    if isinstance(node, exp.Query | exp.Lambda):
        return id(node)
    if isinstance(node, exp.Interval | exp.DataTypeParam):
        return node
    return node.key, *((name, _shape(part, found)) for name, part in node.args.items() if part)
