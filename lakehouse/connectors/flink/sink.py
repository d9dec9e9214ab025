"""Builds and submits the part of a Flink job that writes to a table."""

from collections.abc import Sequence
from typing import Any

from pyflink.table import ChangelogMode, DataTypes, Schema, TableDescriptor
from pyflink.table.udf import udf

from lakehouse.connectors.flink.columns import NOT_NULL, Column, sql_types
from lakehouse.connectors.flink.committer import ROW_KIND, Committer
from lakehouse.errors import DefinitionError
from lakehouse.table import Table


def write_lakehouse(
    t_env: Any,
    rows: Any,
    table: Table,
    *,
    op_column: str | None = None,
    name: str = "flink",
    batch_rows: int = 50_000,
    interval: float = 1.0,
) -> Any:
    """Submits a job that upserts the PyFlink table `rows`, and returns its `TableResult`.

    `rows` may update and delete, or say in `op_column` what each row does, as `apply_changes`
    takes it. Each subtask commits after `batch_rows` rows or `interval` seconds, and at each
    checkpoint. Jobs that write to one table at once need different names.
    """
    if batch_rows < 1 or not 0.001 <= interval < 2**31:
        raise DefinitionError("batch_rows is at least 1, and interval at least 0.001 seconds")
    _check_columns(list(sql_types(rows)), table, op_column)
    config = t_env.get_config()
    settings = {
        # With chained operators, a checkpoint can pass rows that are not committed yet.
        "pipeline.operator-chaining.enabled": "false",
        "python.fn-execution.arrow.batch.size": str(batch_rows),
        "python.fn-execution.bundle.size": str(batch_rows),
        "python.fn-execution.bundle.time": str(round(interval * 1000)),
        # Of two rows with one key the table picks the winner, so Flink need not ask how.
        "table.exec.sink.require-on-conflict": "false",
    }
    for key, value in settings.items():
        config.set(key, value)
    if op_column is None:
        rows = _with_row_kinds(t_env, rows, table.primary_key)
    else:
        # Refuses a query that updates, and keeps constants from reaching Python as scalars.
        rows = t_env.from_data_stream(t_env.to_data_stream(rows))
    columns = [Column.of(*each, config.get_local_timezone()) for each in sql_types(rows).items()]
    committer = Committer(table, columns, op_column or ROW_KIND, name)
    commit = udf(committer, result_type=DataTypes.BOOLEAN(), func_type="pandas", name="lakehouse")
    done = rows.select(commit(*(each for column in columns for each in column.arguments())))
    return done.execute_insert(TableDescriptor.for_connector("blackhole").build())


def _check_columns(names: list[str], table: Table, op_column: str | None) -> None:
    """Before the job starts: a task that fails on these would restart for ever."""
    known = {*table.schema, op_column}
    for name in names:
        if name not in known:
            raise DefinitionError(f"table {table.uri}: there is no column {name!r}")
    for needed in (*table.primary_key, op_column):
        if needed is not None and needed not in names:
            raise DefinitionError(f"table {table.uri}: the rows lack the column {needed!r}")


def _with_row_kinds(t_env: Any, rows: Any, key: Sequence[str]) -> Any:
    """The query's changes by the table's key, as rows that say which kind they are.

    Flink's planner drops the old image of an update wherever the new one is sure to replace it.
    """
    keyed, types = Schema.new_builder(), sql_types(rows)
    for name, kind in types.items():
        keyed.column(name, kind.removesuffix(NOT_NULL) + (NOT_NULL if name in key else ""))
    upserts = t_env.to_changelog_stream(
        rows, keyed.primary_key(*key).build(), ChangelogMode.upsert()
    )
    # Declared as upserts, they would make Flink keep every row in order to restore old images.
    changes = t_env.from_changelog_stream(upserts)
    # `to_changelog` puts a column "op" first, and the rows may have one of that name.
    numbered = changes.alias(*(f"c{index}" for index in range(len(types))))
    return numbered.to_changelog().alias(ROW_KIND, *types)
