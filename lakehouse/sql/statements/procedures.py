"""Hudi's CALL procedures. Where Hudi takes an instant, a version number is taken too."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import polars as pl
from sqlglot import exp

from lakehouse.errors import DefinitionError, NotFoundError
from lakehouse.sql.queries.environment import Environment
from lakehouse.sql.queries.versions import named_table, point
from lakehouse.sql.refusals import shorten, unsupported
from lakehouse.sql.statements.data import presented
from lakehouse.sql.syntax import Reader
from lakehouse.sql.values import types as t
from lakehouse.sql.workspace import notice
from lakehouse.table import Table

_MAX_COUNT = 1_000_000


@dataclass(frozen=True)
class _Arguments:
    env: Environment
    procedure: str
    table: Table
    given: dict[str, exp.Expr]

    def constant(self, name: str, dtype: pl.DataType) -> Any:
        """None if the argument was not given."""
        node = self.given.get(name)
        return None if node is None else self.env.constant(node, f"The argument {name}", dtype)

    def count(self, name: str) -> int | None:
        number: int | None = self.constant(name, t.INT)
        if number is not None and not 0 <= number <= _MAX_COUNT:
            raise DefinitionError(f"The argument {name} is from 0 to {_MAX_COUNT:,}")
        return number

    def version(self, name: str) -> int | None:
        node = self.given.get(name)
        return None if node is None else self.table.version_at(point(self.env, node))


def call(env: Environment, reader: Reader) -> pl.LazyFrame:
    name = reader.path()[-1].lower()
    if name not in _PROCEDURES:
        raise unsupported(f"The procedure {shorten(name)}")
    run, parameters, tuning = _PROCEDURES[name]

    def argument() -> tuple[str | None, exp.Expr]:
        label = reader.label()
        return label and label.lower(), reader.operand()

    given: dict[str, exp.Expr] = {}
    positions = parameters.partition("*")[0].split()
    for index, (label, node) in enumerate(reader.bracketed(argument)):
        label = label or (positions[index] if index < len(positions) else f"number {index + 1}")
        if label in tuning.split():
            notice(f"The argument {label} of {name} has no effect here and was ignored")
        elif label not in parameters.split() or label in given:
            raise unsupported(f"The argument {shorten(label)} of {name}, or a repeat of it,")
        given[label] = node
    reader.finish()
    if "table" not in given:
        raise DefinitionError(f"{name} needs table => 'name'")
    return presented(
        env, run(_Arguments(env, name, named_table(env, given["table"]), given)).lazy()
    )


def _row(**values: object) -> pl.DataFrame:
    return pl.DataFrame([values])


def _show_commits(args: _Arguments) -> pl.DataFrame:
    limit = args.count("limit")
    return args.table.history(10 if limit is None else limit).reverse()


def _compact(args: _Arguments) -> pl.DataFrame:
    operation = (args.constant("op", t.STRING) or "run").lower()
    if operation not in ("run", "execute", "schedule", "scheduleandexecute"):
        raise unsupported(f"The operation {shorten(operation)!r} of {args.procedure}")
    # Nothing needs scheduling, so that step shows what a run would do.
    result = args.table.compact(args.procedure == "run_clustering", dry_run=operation == "schedule")
    return _row(version=result.version, settled_logs=result.settled_logs, jobs=len(result.jobs))


def _clean(args: _Arguments) -> pl.DataFrame:
    hours, commits = args.count("hours_retained"), args.count("retain_commits")
    policy = (args.constant("clean_policy", t.STRING) or "").upper()
    if policy not in ("", "KEEP_LATEST_BY_HOURS", "KEEP_LATEST_COMMITS"):
        raise unsupported(f"The clean policy {shorten(policy)}")
    # Whichever is given is kept, so two limits keep the longer history.
    spans = [] if hours is None else [timedelta(hours=hours)]
    if commits is not None:
        spans.append(datetime.now(UTC) - args.table.history(max(commits, 1))["time"][0])
    result = args.table.clean(max(spans)) if spans else args.table.clean()
    return _row(
        oldest_version=result.oldest_version,
        deleted_files=len(result.files),
        deleted_bytes=result.bytes,
    )


def _create_savepoint(args: _Arguments) -> pl.DataFrame:
    version = args.version("commit_time")
    version = args.table.version if version is None else version
    name = args.constant("name", t.STRING) or f"v{version}"
    return _row(name=name, version=args.table.savepoint(name, version))


def _savepoint(args: _Arguments) -> str:
    """The savepoint that `instant_time` names or points at; without it, the latest."""
    savepoints = args.table.savepoints().sort("version")
    node = args.given.get("instant_time") or args.given.get("name")
    if node is not None:
        if (name := str(args.env.constant(node, "A savepoint"))) in savepoints["name"]:
            return name
        savepoints = savepoints.filter(version=args.table.version_at(point(args.env, node)))
    if savepoints.is_empty():
        raise NotFoundError(f"The table {args.table.uri} has no such savepoint")
    return str(savepoints["name"][-1])


def _delete_savepoint(args: _Arguments) -> pl.DataFrame:
    name = _savepoint(args)
    args.table.delete_savepoint(name)
    return _row(name=name)


def _rollback_to_savepoint(args: _Arguments) -> pl.DataFrame:
    return _restore(args.table, args.table.version_at(_savepoint(args)))


def _rollback_to_instant(args: _Arguments) -> pl.DataFrame:
    """Undo the commit that is named. As in Hudi, it must be the latest write."""
    version = args.version("instant_time")
    if not version:
        raise DefinitionError(
            "rollback_to_instant needs the instant_time of a commit after the first"
        )
    history = args.table.history(args.table.version - version + 1)
    writes = history.filter(~pl.col("action").is_in(["compaction", "clean", "savepoint"]))[
        "version"
    ]
    if writes.to_list() != [version]:
        raise DefinitionError(
            f"rollback_to_instant undoes only the latest write, which version {version} is not. "
            "To go back further, use restore_to_instant"
        )
    return _restore(args.table, version - 1)


def _restore_to_instant(args: _Arguments) -> pl.DataFrame:
    version = args.version("instant_time")
    if version is None:
        raise DefinitionError("restore_to_instant needs instant_time")
    return _restore(args.table, version)


def _restore(table: Table, version: int) -> pl.DataFrame:
    return _row(version=table.restore(version).version, restored_version=version)


# Each with its parameters, of which those after * go by name only, and those that are ignored.
_PROCEDURES: dict[str, tuple[Callable[[_Arguments], pl.DataFrame], str, str]] = {
    "show_commits": (_show_commits, "table limit", ""),
    "run_compaction": (_compact, "op table", "timestamp instants options limit"),
    "run_clustering": (
        _compact,
        "table * op",
        "predicate order order_strategy options limit show_involved_partition selected_partitions",
    ),
    "run_clean": (
        _clean,
        "table * clean_policy retain_commits hours_retained",
        "skip_locking schedule_in_line trigger_strategy trigger_max_commits",
    ),
    "create_savepoint": (_create_savepoint, "table commit_time * name", "user comments"),
    "show_savepoints": (lambda args: args.table.savepoints(), "table", ""),
    "delete_savepoint": (_delete_savepoint, "table instant_time * name", ""),
    "rollback_to_savepoint": (_rollback_to_savepoint, "table instant_time * name", ""),
    "rollback_to_instant": (_rollback_to_instant, "table instant_time", ""),
    "restore_to_instant": (_restore_to_instant, "table instant_time", ""),
}
