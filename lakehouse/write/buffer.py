"""A session's operations, copied as they come, in a form that is quick to make columns of."""

from bisect import bisect_left
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np

from lakehouse.format.definition import Definition
from lakehouse.write.applying import Op
from lakehouse.write.conforming import Rows, conform
from lakehouse.write.inputs import Cells

Row = dict[str, Any]


class Buffer:
    """Rows that give the same columns as the first one written are kept as bare values."""

    def __init__(self) -> None:
        self.ops = bytearray()
        self._names: list[str] = []
        self._width = -1
        self._values_of: Callable[[Row], Any] = tuple
        self._values: list[Any] = []  # Row after row.
        self._other_rows: list[Row] = []
        self._other_places: list[int] = []

    def add(self, op: int, row: Row) -> None:
        if len(row) == self._width:
            try:
                self._values += self._values_of(row)
            except KeyError:
                pass
            else:
                return self.ops.append(op)
        elif not self._names and len(row) > 1 and op < Op.DELETE:
            self._names, self._width, self._values_of = list(row), len(row), itemgetter(*row)
            return self.add(op, row)
        self._other_rows.append(row.copy())
        self._other_places.append(len(self.ops))
        return self.ops.append(op)

    def row(self, place: int) -> Row:
        others = bisect_left(self._other_places, place)
        if self._other_places[others : others + 1] == [place]:
            return self._other_rows[others]
        start = (place - others) * self._width
        return dict(zip(self._names, self._values[start : start + self._width], strict=True))

    def conformed(self, definition: Definition) -> Rows:
        if not self._values:
            return conform(definition, self._other_rows)
        usual = conform(definition, Cells(self._names, self._values))
        if not self._other_rows:
            return usual
        height, others = usual.frame.height, np.arange(len(self._other_rows))
        order = np.insert(np.arange(height), self._other_places - others, height + others)
        return usual.followed_by(conform(definition, self._other_rows)).take(order)
