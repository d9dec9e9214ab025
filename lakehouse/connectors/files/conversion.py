"""Reads one text file as typed rows, or says which line does not fit and why."""

import re
from collections.abc import Iterator, Mapping

import polars as pl

from lakehouse.connectors.files.cells import is_text
from lakehouse.connectors.files.columns import Columns
from lakehouse.connectors.files.infer import SERIAL_DATE, changed_by_inference, doubt, infer_type
from lakehouse.connectors.files.nested import parse_nested
from lakehouse.connectors.files.options import ReadOptions
from lakehouse.connectors.files.reader import Batch, Plan, Reader, excerpt
from lakehouse.connectors.files.shortcut import Shortcut
from lakehouse.connectors.files.spelling import Spelling, detect_spelling
from lakehouse.connectors.files.values import missing, parse
from lakehouse.errors import DataError

SAMPLE_ROWS = 2000


class TypeWidenedError(Exception):
    """A late value changed an inferred type, so the rows read before it are to be read again."""


class Conversion:
    def __init__(self, reader: Reader, columns: Columns, options: ReadOptions) -> None:
        self._reader = reader
        self._columns = columns
        self._options = options
        self._spelling = Spelling()
        self._sampled = False

    def frames(self) -> Iterator[pl.DataFrame]:
        """Frames in which every row gives every column, in the order in which keys change."""
        types = (*self._columns.types.values(), *self._options.types.values())
        plan = Plan(any("Decimal" in str(dtype) for dtype in types), self._shortcut)
        for batch in self._reader.batches(plan):
            names = self._match(batch)
            if not self._sampled:
                self._spelling, self._sampled = self._detect_spelling(batch, names), True
            rows = pl.DataFrame(
                [self._values(batch, name, column).alias(column) for name, column in names.items()]
            )
            key = list(filter(self._columns.is_key, rows.columns))
            for column in key:
                if rows[column].has_nulls():
                    cause = f"the key column {column!r} has no value"
                    raise self._error(cause, batch, rows[column].is_null().arg_true()[0])
            yield from [rows] if batch.given is None else _by_shape(rows, key, names, batch.given)

    def _shortcut(self, name: str) -> Shortcut | None:
        column = self._columns.find(name) or name
        dtype = self._columns.types.get(column)
        if not (dtype and self._sampled):
            return None
        shortcut = Shortcut(dtype, self._spelling, column in self._columns.evidence)
        return shortcut if shortcut.exists else None

    def _detect_spelling(self, batch: Batch, names: Mapping[str, str]) -> Spelling:
        samples = (
            batch.columns[name].head(SAMPLE_ROWS)
            for name, column in names.items()
            if not is_text(self._columns.types.get(column, pl.Null))
        )
        return detect_spelling(samples, self._reader.separator, self._options)

    def _error(self, cause: str, batch: Batch, row: int) -> DataError:
        return self._reader.source.error(cause, self._reader.place(batch.records[row]))

    def _match(self, batch: Batch) -> dict[str, str]:
        try:
            return self._columns.match(list(batch.columns))
        except DataError as error:
            if self._reader.separator is not None:
                raise self._reader.source.error(str(error), self._reader.place(None)) from None
            unknown = {name for name in batch.columns if self._columns.find(name) is None}
            rows = (at for at, given in enumerate(batch.given or ()) if unknown & set(given))
            raise self._error(str(error), batch, next(rows, 0)) from None

    def _values(self, batch: Batch, name: str, column: str) -> pl.Series:
        if name in batch.values:
            return batch.values[name]
        columns = self._columns
        if columns.types.get(column, pl.Null) == pl.Null:
            self._infer(batch, name, column, batch.columns[name].is_not_null().arg_true())
        dtype = columns.types[column]
        cells = self._reader.text(batch, name) if is_text(dtype) else batch.columns[name]
        if dtype == pl.String:
            return cells
        values, misfits = (
            parse_nested(cells, dtype) if dtype.is_nested() else parse(cells, dtype, self._spelling)
        )
        inferred = column in columns.evidence
        if inferred and len(changed := changed_by_inference(cells, values)):
            misfits = pl.concat([misfits, changed]).sort()
        if misfits.is_empty():
            return values
        if inferred:
            columns.outgrown.append((column, dtype))
            self._infer(batch, name, column, misfits)
            if (column, columns.types[column]) not in columns.outgrown:
                raise TypeWidenedError
        raise self._error(_why(cells[misfits[0]], column, dtype, inferred), batch, misfits[0])

    def _infer(self, batch: Batch, name: str, column: str, at: pl.Series) -> None:
        """Infer the column's type again, now also from the cells `at`."""
        reader, is_key = self._reader, self._columns.is_key(column)
        evidence = self._columns.evidence.setdefault(column, pl.Series(dtype=pl.String))
        at = at.head(SAMPLE_ROWS)
        new = batch.columns[name].gather(at)
        evidence.append(new.filter(~new.is_in(evidence.implode())))
        first_json = None
        if len(at) and reader.separator is None:
            # A first "n/a" does not say whether the column holds JSON strings.
            telling = at.filter(~missing(new)).append(at)
            first_json = reader.as_json(name, batch.records[telling[0]])
        dtype = infer_type(evidence, self._spelling, is_key, first_json)
        self._columns.types[column] = dtype
        if len(at) and not is_key and (why := doubt(column, evidence, dtype)):
            reader.notes[f"type of {column}"] = (
                f"{reader.source.name}, {reader.place(batch.records[at[0]])}: column {column!r} "
                f"{why}: {', '.join(map(excerpt, evidence.head(3)))}"
            )


def _by_shape(
    rows: pl.DataFrame, key: list[str], names: Mapping[str, str], given: list[tuple[str, ...]]
) -> Iterator[pl.DataFrame]:
    """Rows that give the same columns go together, except that a key's rows stay in order."""
    columns = {
        shape: tuple(column for name, column in names.items() if name in shape)
        for shape in dict.fromkeys(given)
    }
    numbers = {each: at for at, each in enumerate(dict.fromkeys(columns.values()))}
    number_of = {shape: numbers[each] for shape, each in columns.items()}
    order = pl.DataFrame(
        {"key": rows[key].to_struct(), "shape": list(map(number_of.__getitem__, given))}
    ).with_row_index("row")
    turn = pl.col("shape").rle_id().over("key").alias("turn")
    shapes = list(numbers)
    for _, shape, at in order.group_by(turn, "shape").agg("row").sort("turn", "shape").rows():
        yield rows[at, list(shapes[shape])]


def _why(text: str, column: str, dtype: pl.DataType, inferred: bool) -> str:
    """Why the text does not fit, and what would make it."""

    def fits(dtype: pl.DataType, *spellings: Spelling) -> bool:
        return any(parse(pl.Series([text]), dtype, each)[1].is_empty() for each in spellings)

    cause = f"{excerpt(text)} in column {column!r}"
    if dtype.is_numeric() and fits(dtype, Spelling("point"), Spelling("comma")):
        return f"{cause} needs the decimal mark. Give --decimal point or comma"
    if isinstance(dtype, pl.Date | pl.Datetime):
        orders = Spelling(date_order="dmy"), Spelling(date_order="mdy")
        if fits(dtype, *orders):
            return f"{cause} needs the order of day and month. Give --date-order dmy or mdy"
        if re.match(SERIAL_DATE, text):
            return f"{cause} looks like a spreadsheet's serial date. Format the column as dates"
        if isinstance(dtype, pl.Datetime):
            zone = None if dtype.time_zone else "UTC"
            if fits(pl.Datetime(dtype.time_unit, zone), *orders):
                has = "has a UTC offset" if zone else "has no UTC offset"
                return f"{cause} {has}, unlike the column's type {dtype}"
    fix = "Correct it, or give --null to read it as missing"
    if inferred:
        fix += f", or --type '{column}=string' to store the column as text"
    return f"{cause} does not fit {dtype}. {fix}"
