"""Reads one text file as typed rows, or says which line does not fit and why."""

from collections.abc import Iterator

import polars as pl

from lakehouse.connectors.files.cells import is_text
from lakehouse.connectors.files.columns import Columns
from lakehouse.connectors.files.infer import changed_by_inference, doubt, infer_type
from lakehouse.connectors.files.nested import parse_nested
from lakehouse.connectors.files.options import ReadOptions
from lakehouse.connectors.files.reader import Batch, Reader, excerpt
from lakehouse.connectors.files.spelling import Spelling, detect_spelling
from lakehouse.connectors.files.values import parse
from lakehouse.errors import DataError

SAMPLE_ROWS = 2000

_LOOKS_MISSING = ("NA", "N/A", "NULL", "\\N")


class TypeWidenedError(Exception):
    """A late value changed an inferred type, so the rows read before it are to be read again."""


class Conversion:
    def __init__(self, reader: Reader, columns: Columns, options: ReadOptions) -> None:
        self._reader = reader
        self._columns = columns
        self._options = options
        self._spelling = Spelling()

    def frames(self) -> Iterator[pl.DataFrame]:
        """Frames in which every row gives every column, in the order in which keys change."""
        sample = next(self._reader.batches(None), None)
        if sample is None:
            return
        names = self._match(sample)
        types = self._columns.types
        self._spelling = detect_spelling(
            (
                sample.columns[name].head(SAMPLE_ROWS)
                for name, column in names.items()
                if not is_text(types.get(column, pl.Null))
            ),
            self._reader.separator,
            self._options,
        )
        for name, column in names.items():
            if column not in types:
                self._infer(sample, name, column)
        known = {name: types[column] for name, column in names.items() if types[column] != pl.Null}
        keep_text = [name for name, dtype in known.items() if self._needs_text(names[name], dtype)]
        for batch in self._reader.batches(known, keep_text):
            yield from self._convert(batch)

    def _needs_text(self, column: str, dtype: pl.DataType) -> bool:
        if dtype.is_float():
            return self._spelling.decimal in ("comma", "unsure")
        return dtype.is_integer() and column in self._columns.evidence

    def _match(self, batch: Batch) -> dict[str, str]:
        try:
            return self._columns.match(list(batch.columns))
        except DataError as error:
            unknown = {name for name in batch.columns if self._columns.find(name) is None}
            record = None
            if self._reader.separator is None:
                rows = (at for at, given in enumerate(batch.given or ()) if unknown & set(given))
                record = batch.records[next(rows, 0)]
            raise self._reader.source.error(str(error), self._reader.place(record)) from None

    def _convert(self, batch: Batch) -> Iterator[pl.DataFrame]:
        names = self._match(batch)
        rows = pl.DataFrame(
            [self._values(batch, name, column).alias(column) for name, column in names.items()]
        )
        key = [column for column in rows.columns if self._columns.is_key(column)]
        for column in key:
            if rows[column].has_nulls():
                place = self._reader.place(batch.records[rows[column].is_null().arg_true()[0]])
                raise self._reader.source.error(f"the key column {column!r} has no value", place)
        if batch.given is None:
            yield rows
            return
        # Rows of one shape go together, except that a key's rows must stay in order.
        shapes = {shape: at for at, shape in enumerate(dict.fromkeys(batch.given))}
        given = [[names[name] for name in names if name in shape] for shape in shapes]
        same = {at: given.index(given[at]) for at in shapes.values()}
        order = pl.DataFrame(
            {
                "key": rows[key].to_struct(),
                "shape": pl.Series(map(shapes.__getitem__, batch.given)).replace_strict(same),
            }
        ).with_row_index("row")
        turn = pl.col("shape").rle_id().over("key").alias("turn")
        for _, shape, at in order.group_by(turn, "shape").agg("row").sort("turn", "shape").rows():
            yield rows[at, given[shape]]

    def _values(self, batch: Batch, name: str, column: str) -> pl.Series:
        cells = batch.columns[name]
        if self._columns.types.get(column, pl.Null) == pl.Null:
            self._infer(batch, name, column)
        dtype = self._columns.types[column]
        if cells.dtype == dtype:
            if dtype == pl.String:
                self._note_missing(batch, name)
            return cells
        if dtype.is_nested():
            values, misfits = parse_nested(cells, dtype)
        else:
            values, misfits = parse(cells, dtype, self._spelling)
        if column in self._columns.evidence:
            misfits = pl.concat([misfits, changed_by_inference(cells, dtype)]).sort()
            if len(misfits):
                self._columns.outgrown.append((column, dtype))
                if (
                    column,
                    self._infer(batch, name, column, misfits),
                ) not in self._columns.outgrown:
                    raise TypeWidenedError
        if len(misfits):
            raise self._reader.source.error(
                self._why(cells[misfits[0]], column, dtype),
                self._reader.place(batch.records[misfits[0]]),
            )
        return values

    def _infer(
        self, batch: Batch, name: str, column: str, at: pl.Series | None = None
    ) -> pl.DataType:
        """Infer the column's type again, now also from the cells `at`."""
        cells = batch.columns[name]
        at = (cells.is_not_null().arg_true() if at is None else at).head(SAMPLE_ROWS)
        evidence = self._columns.evidence.setdefault(column, pl.Series(dtype=pl.String))
        new = cells.gather(at)
        evidence.append(new.filter(~new.is_in(evidence.implode())))
        first_json = self._reader.as_json(name, batch.records[at[0]]) if len(at) else None
        dtype = infer_type(evidence, self._spelling, self._columns.is_key(column), first_json)
        self._columns.types[column] = dtype
        if len(at) and not self._columns.is_key(column) and (why := doubt(column, evidence, dtype)):
            place = self._reader.place(batch.records[at[0]])
            self._reader.notes[f"type of {column}"] = (
                f"{self._reader.source.name}, {place}: column {column!r} {why}: "
                f"{', '.join(map(excerpt, evidence.head(3)))}"
            )
        return dtype

    def _why(self, text: str, column: str, dtype: pl.DataType) -> str:
        def fits(spelling: Spelling) -> bool:
            return parse(pl.Series([text]), dtype, spelling)[1].is_empty()

        cause = f"{excerpt(text)} in column {column!r}"
        if dtype.is_temporal() and any(fits(Spelling(date_order=each)) for each in ("dmy", "mdy")):
            return f"{cause} needs the order of day and month. Give --date-order dmy or mdy"
        if dtype.is_numeric() and any(fits(Spelling(decimal=each)) for each in ("point", "comma")):
            return f"{cause} needs the decimal mark. Give --decimal point or comma"
        if isinstance(dtype, pl.Datetime):
            zone = None if dtype.time_zone else "UTC"
            if parse(pl.Series([text]), pl.Datetime(dtype.time_unit, zone), self._spelling)[0][0]:
                has = "has a UTC offset" if zone else "has no UTC offset"
                return f"{cause} {has}, unlike the column's type {dtype}"
        fix = "Correct it, or give --null to read it as missing"
        if column in self._columns.evidence:
            fix += f", or --type '{column}=string' to store the column as text"
        return f"{cause} does not fit {dtype}. {fix}"

    def _note_missing(self, batch: Batch, name: str) -> None:
        """NA may be Namibia, so it stays; but say so."""
        reader = self._reader
        if reader.separator is None or self._options.verbatim or "missing" in reader.notes:
            return
        cells = batch.columns[name]
        short = cells.str.len_bytes().is_between(2, 4).arg_true()
        at = short.filter(cells.gather(short).is_in(_LOOKS_MISSING))
        if len(at):
            reader.notes["missing"] = (
                f"{reader.source.name}, {reader.place(batch.records[at[0]])}: {cells[at[0]]!r} in "
                f"column {name!r} was kept as text; --null '{cells[at[0]]}' reads it as missing"
            )
