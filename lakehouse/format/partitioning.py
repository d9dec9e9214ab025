"""Which tablet a row belongs to. A tablet is named by its folder, one segment for each level."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from math import inf
from typing import Any, Literal

import polars as pl

from lakehouse.errors import DataError, DefinitionError
from lakehouse.format import ranges
from lakehouse.format.buckets import bucket_numbers
from lakehouse.format.keys import key_frame
from lakehouse.format.limits import MAX_PARTITION_LEVELS
from lakehouse.format.names import folder_text
from lakehouse.format.partition_spec import Bucket, PartitionBy, Range
from lakehouse.format.records import from_fields
from lakehouse.format.schema import Schema
from lakehouse.format.types import is_ordered
from lakehouse.format.values import texts_of


@dataclass(frozen=True)
class Level:
    """`label` starts the folder name, and stays when a column is renamed."""

    kind: Literal["value", "range", "interval", "bucket"]
    label: str
    columns: tuple[str, ...]
    count: int | None = None
    every: int | str | None = None
    bounds: tuple[ranges.Bounds, ...] = ()

    @classmethod
    def of(cls, spec: str | Range | Bucket, schema: Schema) -> "Level":
        if not isinstance(spec, str | Range | Bucket):
            raise DefinitionError(f"partition by a column name, Range or Bucket, not {spec!r}")
        columns = (spec,) if isinstance(spec, str) else spec.columns
        if not columns:
            raise DefinitionError(f"{spec} names no column")
        types = {name: schema[name].dtype for name in columns}
        for name, dtype in types.items():
            unfit = (
                isinstance(dtype, pl.Enum | pl.Categorical)
                if isinstance(spec, Range)
                else dtype.is_float()
            )
            if unfit or not is_ordered(dtype):
                raise DefinitionError(f"cannot partition by {spec}: column {name!r} is {dtype}")
        label = folder_text("_".join(columns))
        if isinstance(spec, str):
            return cls("value", label, columns)
        if isinstance(spec, Bucket):
            return cls("bucket", f"{label}_bucket", columns, count=spec.count)
        if spec.every is not None:
            ranges.require_interval(types, spec.every)
            return cls("interval", f"{label}_from", columns, every=spec.every)
        bounds = ranges.sorted_bounds(ranges.encode_bounds(spec.bounds or (), types), types)
        return cls("range", f"{label}_from", columns, bounds=bounds)

    def types(self, schema: Schema) -> ranges.Types:
        return {name: schema[name].dtype for name in self.columns}

    def spec(self, schema: Schema) -> str | Range | Bucket:
        if self.kind == "value":
            return self.columns[0]
        if self.count is not None:
            return Bucket(self.columns, self.count)
        if self.every is not None:
            return Range(self.columns, every=self.every)
        return Range(self.columns, bounds=ranges.decode_bounds(self.bounds, self.types(schema)))

    def assign(self, rows: pl.DataFrame) -> pl.Series:
        """A value for each row that is equal within one folder."""
        values = rows[list(self.columns)]
        if self.kind == "value":
            return values.to_series()
        if self.count is not None:
            return bucket_numbers(values, self.count)
        if self.every is not None:
            start = ranges.interval_start(self.columns[0], values.dtypes[0], self.every)
            return values.select(start).to_series()
        return ranges.range_numbers(self.bounds, values)

    def unnameable(self, rows: pl.DataFrame) -> pl.Series | None:
        """Flags the dates and times that lie beyond the calendar, and so fit no folder."""
        flags = [
            ~column.to_physical().is_between(-limit, limit).fill_null(True)
            for column in rows[list(self.columns)]
            if self.kind in ("value", "interval") and (limit := _calendar_limit(column.dtype))
        ]
        return flags[0] if flags else None

    def folders(self, assigned: pl.Series, schema: Schema) -> list[str]:
        if self.kind == "range":
            lows = [self.bounds[index][0] for index in assigned]
            shown = map(_readable, key_frame([low for low in lows if low], self.types(schema)))
            joined = ("~+".join(parts) for parts in zip(*shown, strict=True))
            return [f"{self.label}={_short(next(joined)) if low else '~min'}" for low in lows]
        return [f"{self.label}={text}" for text in _readable(assigned)]


def _calendar_limit(dtype: pl.DataType) -> int | None:
    days = 200_000 * 365
    if isinstance(dtype, pl.Datetime):
        return {"ms": days * 86_400_000, "us": days * 86_400_000_000}.get(dtype.time_unit)
    return days if dtype == pl.Date else None


def _short(name: str) -> str:
    return name if len(name) <= 96 else folder_text(name)


def _readable(values: pl.Series) -> list[str]:
    if isinstance(values.dtype, pl.Date | pl.Datetime | pl.Time):
        pattern = {pl.Date: "%F", pl.Time: "%H-%M-%S%.f"}.get(type(values.dtype), "%FT%H-%M-%S%.f")
        if getattr(values.dtype, "time_zone", None):
            values = values.dt.convert_time_zone("UTC")
        return [folder_text(text) for text in values.dt.to_string(pattern)]
    return [folder_text(text) for text in texts_of(values)]


@dataclass(frozen=True)
class Partitioning:
    levels: tuple[Level, ...] = ()

    @classmethod
    def of(cls, spec: PartitionBy, schema: Schema) -> "Partitioning":
        specs = spec if isinstance(spec, list | tuple) else () if spec is None else (spec,)
        if len(specs) > MAX_PARTITION_LEVELS:
            raise DefinitionError(f"a table has at most {MAX_PARTITION_LEVELS} partition levels")
        levels = tuple(Level.of(each, schema) for each in specs)
        if len({(level.kind, level.columns) for level in levels}) < len(levels):
            raise DefinitionError("partition_by has the same level twice")
        if [level.kind for level in levels].count("range") > 1:
            raise DefinitionError("a table has at most one Range with bounds or splits")
        return cls(levels)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for level in self.levels for name in level.columns))

    @property
    def bounded(self) -> Level | None:
        """The one level that can leave a row without a tablet."""
        return next((level for level in self.levels if level.kind == "range"), None)

    def tablets(self, rows: pl.DataFrame, schema: Schema) -> dict[str, pl.Series]:
        """The positions of each tablet's rows, in order."""
        if not self.levels:
            return {"": pl.arange(rows.height, dtype=pl.UInt32, eager=True)}
        return self.named(self.groups(rows), schema)

    def groups(self, rows: pl.DataFrame, most: float = inf) -> pl.DataFrame:
        """A row for each tablet: what each level assigns to it, and the positions of its `rows`."""
        assigned = {str(i): level.assign(rows) for i, level in enumerate(self.levels)}
        groups = pl.DataFrame(assigned).with_row_index("rows").group_by(list(assigned)).agg("rows")
        if groups.height > most:
            raise DataError(
                f"these rows fall into {groups.height} tablets by {self.columns}, and one write "
                f"may touch {most}: partition by a coarser column"
            )
        return groups

    def named(self, groups: pl.DataFrame, schema: Schema) -> dict[str, pl.Series]:
        folders = (level.folders(groups[str(i)], schema) for i, level in enumerate(self.levels))
        names = map("/".join, zip(*folders, strict=True))
        return dict(sorted(zip(names, groups["rows"], strict=True), key=lambda each: each[0]))

    def buckets_within(self, columns: Iterable[str]) -> tuple[list[int], "Partitioning"]:
        """The bucket levels that `columns` decide, and their depths in a tablet's name."""
        known = set(columns)
        depths = [
            depth
            for depth, level in enumerate(self.levels)
            if level.kind == "bucket" and known.issuperset(level.columns)
        ]
        return depths, Partitioning(tuple(self.levels[depth] for depth in depths))

    def find_range(self, lower: Any, upper: Any, schema: Schema) -> tuple[Level, pl.Series]:
        """The level that has exactly this range, and what it assigns to the range's rows."""
        for level in self.levels:
            if level.kind in ("range", "interval"):
                types = level.types(schema)
                try:
                    (bounds,) = ranges.encode_bounds([(lower, upper)], types)
                except DefinitionError:
                    continue  # Not of this level's type.
                if bounds in level.bounds:
                    return level, pl.Series([level.bounds.index(bounds)])
                if level.every is not None and ranges.is_interval(bounds, types, level.every):
                    return level, level.assign(key_frame([bounds[0] or ()], types))
        raise DefinitionError(f"no range has exactly the bounds [{lower!r}, {upper!r})")

    def put(self, old: Level, new: Level) -> "Partitioning":
        return Partitioning(tuple(new if level == old else level for level in self.levels))

    def rename(self, name: str, new_name: str) -> "Partitioning":
        return Partitioning(
            tuple(
                replace(each, columns=renamed(each.columns, name, new_name)) for each in self.levels
            )
        )

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {key: value for key, value in asdict(each).items() if value} for each in self.levels
        ]

    @classmethod
    def from_json(cls, body: list[dict[str, Any]]) -> "Partitioning":
        return cls(
            tuple(from_fields(Level, {k: _tuples(v) for k, v in level.items()}) for level in body)
        )


def renamed(names: Sequence[str], name: str, new_name: str) -> tuple[str, ...]:
    return tuple(new_name if each == name else each for each in names)


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
