"""The function that commits each batch before Flink hears that it is done."""

import uuid
from collections.abc import Sequence
from typing import Any

import pandas as pd
import polars as pl
from pyflink.table.udf import ScalarFunction

from lakehouse.connectors.bookmark import Bookmark
from lakehouse.connectors.flink.columns import Column
from lakehouse.format.schema import PRIVATE
from lakehouse.table import Table

ROW_KIND = f"{PRIVATE}row_kind"  # The column that holds Flink's own kind of each change.
# The old image of an update comes only where a new one may not follow, as under HAVING.
_TAKEN_BACK = ["DELETE", "UPDATE_BEFORE"]


class Committer(ScalarFunction):  # type: ignore[misc]
    """Python has no checkpoint hook, but a checkpoint waits for the calls in flight.

    So every row before a checkpoint is in the table, and rows after it are applied again in order.
    """

    def __init__(self, table: Table, columns: Sequence[Column], op_column: str, name: str) -> None:
        self._table, self._columns, self._op_column, self._name = table, columns, op_column, name

    def is_deterministic(self) -> bool:
        return False

    def open(self, function_context: Any) -> None:
        # A task that Flink gave up on may still run. Once its successor has committed, the
        # bookmark refuses it, so that it cannot put old rows over new ones.
        subtask = int(function_context.get_index_of_this_subtask())
        self._bookmark = Bookmark(self._table, f"{self._name}:{subtask}")
        self._attempt = uuid.uuid4().hex

    def eval(self, *batches: Any) -> Any:
        arguments = iter(batches)
        rows = pl.DataFrame([column.read(arguments) for column in self._columns])
        if self._op_column == ROW_KIND:
            rows = self._as_changes(rows)
        self._bookmark.commit(
            self._attempt,
            lambda batch_id: self._table.apply_changes(rows, self._op_column, batch_id=batch_id),
        )
        return pd.Series(True, index=batches[0].index)

    def _as_changes(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Flink's deletes are direct: a row that it takes back must be able to return."""
        gone, table = pl.col(ROW_KIND).is_in(_TAKEN_BACK), self._table
        ordering = set(table.precombine).intersection(rows.columns).difference(table.primary_key)
        return rows.with_columns(
            pl.when(gone).then(pl.lit("delete")).otherwise(pl.lit("upsert")).alias(ROW_KIND),
            *(pl.when(~gone).then(name).alias(name) for name in ordering),
        )
