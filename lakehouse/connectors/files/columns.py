"""Matches the columns of files to those of the table, and keeps the type of each."""

from dataclasses import dataclass, field

import polars as pl

from lakehouse.connectors.files.nested import with_text_for_null
from lakehouse.connectors.files.options import ReadOptions
from lakehouse.connectors.files.reader import fold
from lakehouse.errors import DataError


@dataclass(frozen=True)
class Target:
    """What the rows are for. A table that does not exist yet has no schema."""

    key: tuple[str, ...]
    schema: pl.Schema = field(default_factory=pl.Schema)
    op_column: str | None = None


class Columns:
    def __init__(self, target: Target, options: ReadOptions) -> None:
        self.target = target
        self.types: dict[str, pl.DataType] = dict(target.schema)
        # For each column whose type was inferred, the cells that it was inferred from.
        self.evidence: dict[str, pl.Series] = {}
        # Inferred types that a later value did not fit. None is tried twice.
        self.outgrown: list[tuple[str, pl.DataType]] = []
        self._names = list(target.schema)
        self._stated = {fold(name): dtype for name, dtype in options.types.items()}
        self._unknown = options.unknown_columns
        if target.op_column:
            self._names.append(target.op_column)
            self.types[target.op_column] = pl.String()

    def find(self, name: str) -> str | None:
        """The column of this name, or else the only one that differs just in case or spaces."""
        if name in self._names:
            return name
        alike = [known for known in self._names if fold(known) == fold(name)]
        return alike[0] if len(alike) == 1 else None

    def schema(self) -> dict[str, pl.DataType]:
        """The table's columns, then new ones in the files' order. Those with no value are text."""
        types = self.types | {name: with_text_for_null(self.types[name]) for name in self.evidence}
        return {name: types[name] for name in self._names}

    def is_key(self, name: str) -> bool:
        return name in map(self.find, self.target.key)

    def match(self, names: list[str]) -> dict[str, str]:
        """A file's names to the table's, less the ignored ones. Errors do not name the file."""
        matched: dict[str, str] = {}
        for name in names:
            column = self.find(name) or self._add(name)
            if column in matched.values():
                raise DataError(f"{name!r} and another name both stand for the column {column!r}")
            if column is not None:
                matched[name] = column
        for name in (*self.target.key, *filter(None, [self.target.op_column])):
            if self.find(name) not in matched.values():
                raise DataError(f"the column {name!r} is missing; there are {', '.join(names)}")
        return matched

    def _add(self, name: str) -> str | None:
        exists = bool(self.target.schema)
        if self._unknown == "ignore" and (exists or not name):
            return None
        if not name:
            raise DataError("a column has no name. Name it, or give --unknown-columns ignore")
        if self._unknown == "error" and exists:
            raise DataError(
                f"the table has no column {name!r}; it has {', '.join(self.target.schema)}. "
                "Give --unknown-columns add or ignore"
            )
        self._names.append(name)
        if fold(name) in self._stated:
            self.types[name] = self._stated[fold(name)]
        return name
