"""The WHEN clauses of MERGE, and the values that each writes."""

from dataclasses import dataclass
from typing import Literal

from sqlglot import exp

from lakehouse.errors import DefinitionError
from lakehouse.sql.expressions import Compiler
from lakehouse.sql.expressions.scope import Relation, resolve
from lakehouse.sql.refusals import allow_only, excerpt, unsupported
from lakehouse.sql.statements.assignments import assignments, key_is_fixed
from lakehouse.sql.statements.target import Target
from lakehouse.sql.values.stage import Value

Kind = Literal["MATCHED", "NOT MATCHED", "NOT MATCHED BY SOURCE"]
Clauses = dict[Kind, list[exp.When]]


def clauses_of(node: exp.Expr) -> Clauses:
    whens = node.args.get("whens")
    if not (node.args.get("on") and whens and whens.expressions):
        raise DefinitionError("MERGE needs ON and at least one WHEN clause")
    clauses: Clauses = {}
    for when in whens.expressions:
        kind: Kind = "MATCHED" if when.args.get("matched") else "NOT MATCHED"
        kind = "NOT MATCHED BY SOURCE" if when.args.get("source") else kind
        action = when.args["then"]
        changes = isinstance(action, exp.Update) or action.name.upper() == "DELETE"
        if not (isinstance(action, exp.Insert) if kind == "NOT MATCHED" else changes):
            raise unsupported(f"WHEN {kind} THEN {excerpt(action)}")
        earlier = clauses.setdefault(kind, [])
        if earlier and not earlier[-1].args.get("condition"):
            raise DefinitionError(f"Only the last WHEN {kind} clause may have no condition")
        earlier.append(when)
    return clauses


def is_star(action: exp.Expr) -> bool:
    """Whether it is `UPDATE SET *` or `INSERT *`."""
    return action.expressions == [exp.Star()] or action.this == exp.Star()


@dataclass(frozen=True)
class Sides:
    target: Target
    stored: Relation
    given: Relation

    @property
    def key(self) -> dict[str, Value]:
        return self.target.key_values(self.stored)

    def updated(self, compiler: Compiler, action: exp.Expr) -> dict[str, Value]:
        """The key, and the columns that are set."""
        allow_only(action, "expressions")
        if is_star(action):
            values = self._from_source(compiler)
        else:
            values = assignments(self.target, compiler, self.stored.columns, action.expressions)
        for name, old in self.key.items():
            if name in values:
                compiler.fail(key_is_fixed(name), values[name].expr.ne_missing(old.expr))
        return values | self.key

    def inserted(self, compiler: Compiler, action: exp.Expr) -> dict[str, Value]:
        allow_only(action, "this", "expression")
        if is_star(action):
            return self._from_source(compiler)
        target = self.target
        listed = [column.name for column in action.this.expressions] if action.this else []
        names = target.columns(listed) or list(target.schema)
        nodes = action.expression.expressions if action.expression else []
        target.check_width(names, len(nodes))
        values = {n: target.value(compiler, node, n) for n, node in zip(names, nodes, strict=True)}
        return {name: values.get(name) or target.default(name) for name in target.schema}

    def _from_source(self, compiler: Compiler) -> dict[str, Value]:
        values = {}
        for name in self.target.schema:
            match = resolve(self.given.columns, exp.column(name))
            if match is None or match[0] not in compiler.columns:
                raise DefinitionError(f"MERGE with * needs the column {name!r} from the source")
            values[name] = self.target.stored(compiler, match[0].value, name)
        return values
