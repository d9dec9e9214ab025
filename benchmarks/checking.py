"""Compares an engine's rows with plain Polars' answer, in any order and without sorting."""

from dataclasses import dataclass

import polars as pl

Rows = pl.DataFrame | pl.LazyFrame


class WrongRows(Exception):
    pass


@dataclass(frozen=True)
class Answer:
    schema: pl.Schema
    count: int
    digest: int

    @classmethod
    def of(cls, rows: Rows) -> "Answer":
        # 32 bits of each row's hash: their sum cannot overflow.
        digest = (pl.struct(pl.all()).hash() % 2**32).sum()
        totals = rows.lazy().select(pl.len(), digest=digest).collect(engine="streaming")
        return cls(rows.collect_schema(), *totals.row(0))

    def check(self, engine: str, rows: Rows) -> None:
        if set(found_names := rows.collect_schema()) != set(self.schema):
            raise WrongRows(f"{engine} has the columns {list(found_names)}")
        found = Answer.of(rows.lazy().select(self.schema.names()).cast(self.schema))
        if found.count != self.count:
            raise WrongRows(f"{engine} has {found.count:,} rows, and Polars {self.count:,}")
        if found.digest != self.digest:
            raise WrongRows(f"{engine} has other values than Polars in its {self.count:,} rows")
