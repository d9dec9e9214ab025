"""Reads CSV and TSV.

Python's `csv` reads the file a second time only to name a line.
"""

import csv
import mmap
import re
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from itertools import islice

import polars as pl

from lakehouse.connectors.files.arrow_csv import UnparsableError, is_well_quoted, parse_rows
from lakehouse.connectors.files.blocks import BLOCK_BYTES
from lakehouse.connectors.files.cells import is_text, unguard_formula
from lakehouse.connectors.files.header import find_header
from lakehouse.connectors.files.options import ReadOptions
from lakehouse.connectors.files.reader import Batch, excerpt, fold
from lakehouse.connectors.files.source import Source

_TOTALS = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


class DelimitedReader:
    def __init__(
        self, source: Source, key: Collection[str], known: Collection[str], options: ReadOptions
    ) -> None:
        self.source = source
        self._options = options
        self._header = find_header(source, key, known, options)
        if self._header.spaced and not options.verbatim:
            self.source = self._without_spaces()
            self._header = find_header(self.source, key, known, options)
        header = self._header
        self.separator: str | None = header.separator
        self.notes: dict[str, str] = {}
        if header.lines_above:
            self._note("title", None, "this is the header; the lines above it were passed over")
        names = [name for name in header.names if name]
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise source.error(f"two columns are named {twice!r}", self.place(None))
        self._quotes_checked = False

    def as_json(self, name: str, record: int) -> None:
        return None

    def place(self, record: int | None) -> str:
        if record is None:
            return f"line {self._header.line}"
        return f"line {next(islice(self._record_lines(strict=False), record, None))}"

    def batches(
        self, types: Mapping[str, pl.DataType] | None, keep_text: Collection[str] = ()
    ) -> Iterator[Batch]:
        last, start = None, 0
        to_convert = {name: dtype for name, dtype in (types or {}).items() if name not in keep_text}
        nulls = self._options.null_values
        try:
            for cells in parse_rows(self.source.path, self._header, to_convert, nulls):
                records = pl.int_range(start, start + cells.height, eager=True)
                start += cells.height
                rows = self._without_filler(cells.with_columns(record=records))
                if rows.height:
                    last = self._batch(rows, types)
                    yield last
        except UnparsableError:
            self._check_rows()
            raise self.source.error(f"a row is longer than {BLOCK_BYTES >> 20} MiB") from None
        if last is not None:
            self._check_end(last)

    def _without_filler(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Drop empty rows, and the repeated headers of files that were joined."""
        first, name = rows.to_series(), self._header.names[0]
        if not first.has_nulls() and (
            first.dtype != pl.String or not ((first == name) | first.str.starts_with(" ")).any()
        ):
            return rows
        texts = [pl.nth(at).cast(pl.String).fill_null("") for at in range(rows.width - 1)]
        empty = pl.all_horizontal(text.str.strip_chars() == "" for text in texts)
        repeated = pl.all_horizontal(
            text == name for text, name in zip(texts, self._header.names, strict=True)
        )
        return rows.filter(~(empty | (repeated & (len(texts) > 1))))

    def _batch(self, rows: pl.DataFrame, types: Mapping[str, pl.DataType] | None) -> Batch:
        records = rows["record"]
        columns = {}
        for at, name in enumerate(self._header.names):
            cells = rows.to_series(at)
            if not name:
                self._check_unnamed(at, cells, records)
                continue
            if types is not None and cells.dtype == pl.String:
                cells = self._tidy(cells, records, types.get(name, pl.String()))
            columns[name] = cells
        return Batch(columns, records)

    def _check_unnamed(self, at: int, cells: pl.Series, records: pl.Series) -> None:
        filled = (cells.str.strip_chars() != "").arg_true()
        if len(filled) and self._options.unknown_columns != "ignore":
            raise self.source.error(
                f"column {at + 1} holds {excerpt(cells[filled[0]])} but has no name in the header. "
                "Name it, or give --unknown-columns ignore",
                self.place(records[filled[0]]),
            )

    def _tidy(self, cells: pl.Series, records: pl.Series, dtype: pl.DataType) -> pl.Series:
        # A stray quote in a cell that is not text fails that cell's conversion.
        if not (is_text(dtype) or dtype.is_nested()):
            return cells
        if not self._quotes_checked and cells.str.contains('["\r\n]').any():
            self._check_quotes()
        if self._options.verbatim:
            return cells
        padded = (cells.str.starts_with(" ") | cells.str.ends_with(" ")).arg_true()
        if len(padded) and not self._quotes_spaces:
            remark = "spaces around values were dropped; --verbatim keeps them"
            self._note("spaces", records[padded[0]], remark)
            trimmed = cells.str.strip_chars(" ")
            cells = trimmed.set((trimmed == "") & (cells != ""), None)
        if cells.str.starts_with("'").any():
            cells = pl.select(unguard_formula(pl.lit(cells))).to_series()
        return cells

    @cached_property
    def _quotes_spaces(self) -> bool:
        """Whether a quoted value starts or ends with a space: then the file means its spaces."""
        edge = f"[{re.escape(self._header.separator)}\r\n]"
        pattern = f'"(?:(?<={edge}") |(?<= ")(?:{edge}|\\Z))'.encode()
        with (
            self.source.path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as view,
        ):
            return re.compile(pattern).search(view, self._header.end) is not None

    def _check_rows(self) -> None:
        deque(self._record_lines(strict=True), maxlen=0)

    def _check_quotes(self) -> None:
        if not is_well_quoted(self.source.path, self._header):
            self._check_rows()
        self._quotes_checked = True

    def _check_end(self, batch: Batch) -> None:
        """Refuse a file that was cut inside a quoted value, or that ends in a row of totals."""
        with self.source.path.open("rb") as file:
            file.seek(max(self.source.path.stat().st_size - BLOCK_BYTES, 0))
            if not self._quotes_checked and file.read().rpartition(b"\n")[2].count(b'"') % 2:
                self._check_quotes()
        row = [cells.tail(1).cast(pl.String).item() for cells in batch.columns.values()]
        label = next(filter(None, row), "")
        if _TOTALS.fullmatch(fold(label)) and not self._options.verbatim:
            raise self.source.error(
                f"{label!r} starts a row of totals. Remove it, or give --verbatim to store it",
                self.place(batch.records[-1]),
            )

    def _record_lines(self, strict: bool) -> Iterator[int]:
        """The first line of each record that Arrow gives; an error for one that it refuses."""
        width = len(self._header.names)
        for line, cells in self._rows(strict=strict):
            if line <= self._header.line:
                continue
            if len(cells) == width:
                yield line
            elif not self._header.is_blank("".join(cells)):
                raise self.source.error(
                    f"{len(cells)} fields where the header has {width}: "
                    f"{excerpt(self._header.separator.join(cells))}",
                    f"line {line}",
                )

    def _rows(self, strict: bool, spaced: bool = False) -> Iterator[tuple[int, list[str]]]:
        """The header and the rows below it, each with its first line."""
        above = self._header.line - 1
        with self.source.text("utf-8-sig") as file:
            reader = csv.reader(
                islice(file, above, None),
                delimiter=self._header.separator,
                strict=strict,
                skipinitialspace=spaced,
            )
            line = above + 1
            try:
                for cells in reader:
                    yield line, cells
                    line = above + reader.line_num + 1
            except csv.Error as error:
                raise self.source.error(
                    f"a quoted value is not closed, or a quote inside it is not doubled ({error})",
                    f"line {line}",
                ) from None

    def _without_spaces(self) -> Source:
        """A copy with the same line numbers. Arrow would split `a, "b,c"` into three fields."""
        with self.source.rewritten() as (copy, file):
            file.write("\n" * (self._header.line - 1))
            writer = csv.writer(file, delimiter=self._header.separator)
            writer.writerows(cells for _, cells in self._rows(strict=True, spaced=True))
        return copy

    def _note(self, subject: str, record: int | None, remark: str) -> None:
        if subject not in self.notes:
            self.notes[subject] = f"{self.source.name}, {self.place(record)}: {remark}"
