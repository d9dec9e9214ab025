"""CREATE TEMPORARY VIEW and DROP VIEW."""

from sqlglot import exp

from lakehouse.errors import AlreadyExistsError, DefinitionError, NotFoundError
from lakehouse.sql.queries.environment import Environment
from lakehouse.sql.queries.sources import expand
from lakehouse.sql.syntax import Reader
from lakehouse.sql.workspace import View


def create_view(env: Environment, reader: Reader, replace: bool = False) -> None:
    name = reader.name()
    columns = reader.bracketed(reader.name) if reader.sees("(") else []
    reader.expect("AS")
    view = View(name, reader.tree(), tuple(columns), env.frames, env.clock.zone)
    if any(t.name.lower() == name.lower() and not t.db for t in view.query.find_all(exp.Table)):
        raise DefinitionError(f"The view {name!r} cannot read itself")
    expand(view, env)
    if name.lower() in env.workspace.views and not replace:
        raise AlreadyExistsError(f"The view {name!r} already exists")
    env.workspace.views[name.lower()] = view


def drop_view(env: Environment, reader: Reader) -> None:
    optional, name = reader.accept("IF EXISTS"), reader.name()
    reader.finish()
    if not env.workspace.views.pop(name.lower(), None) and not optional:
        raise NotFoundError(f"There is no view {name!r}")
