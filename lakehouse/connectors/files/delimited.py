"""Reads CSV and TSV as people save them."""

import mmap
import re
from collections.abc import Collection, Iterator
from functools import cached_property

import polars as pl
import pyarrow as pa

from lakehouse.connectors.files import arrow_csv, blocks, csv_lines, polars_csv
from lakehouse.connectors.files.cells import LOOKS_MISSING, may_be_untidy, unguard_formula
from lakehouse.connectors.files.header import find_header
from lakehouse.connectors.files.options import ReadOptions
from lakehouse.connectors.files.polars_csv import Parsed
from lakehouse.connectors.files.reader import Batch, Plan, excerpt, fold
from lakehouse.connectors.files.source import Source

_TOTALS = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


class DelimitedReader:
    def __init__(
        self, source: Source, key: Collection[str], known: Collection[str], options: ReadOptions
    ) -> None:
        header = find_header(source, key, known, options)
        if header.spaced and not options.verbatim:
            source = csv_lines.without_spaces(source, header)
            header = find_header(source, key, known, options)
        self.source, self._header, self._options = source, header, options
        self.separator: str | None = header.separator
        self.notes: dict[str, str] = {}
        if header.lines_above:
            self._note("title", None, "this is the header; the lines above it were passed over")

    def place(self, record: int | None) -> str:
        header = self._header
        line = header.line if record is None else csv_lines.line_of(self.source, header, record)
        return f"line {line}"

    def as_json(self, name: str, record: int) -> None:
        return None

    def batches(self, plan: Plan) -> Iterator[Batch]:
        last, start = None, 0
        for parsed in self._parse(plan):
            cells, values = parsed.cells, parsed.values
            records = pl.int_range(start, start + cells.height, eager=True)
            start += cells.height
            if (kept := self._not_filler(parsed)) is not None:
                cells, records = cells.filter(kept), records.filter(kept)
                values = {name: each.filter(kept) for name, each in values.items()}
            if cells.height:
                last = Batch(self._named(cells, records), records, values=values)
                yield last
        if last is not None and not self._options.verbatim:
            self._refuse_totals(last)

    def text(self, batch: Batch, name: str) -> pl.Series:
        cells = batch.columns[name]
        if self._options.verbatim:
            return cells
        if pl.select(may_be_untidy(pl.lit(cells)).any()).item():
            cells = self._trimmed(cells, batch.records)
            cells = pl.select(unguard_formula(pl.lit(cells))).to_series()
        if "missing" not in self.notes and len(at := cells.is_in(LOOKS_MISSING).arg_true()):
            text = cells[at[0]]
            remark = f"{text!r} in column {name!r} was kept as text; --null '{text}' reads it as"
            self._note("missing", batch.records[at[0]], f"{remark} missing")
        return cells

    def _parse(self, plan: Plan) -> Iterator[Parsed]:
        """Polars parses as long as the blocks are regular, and Arrow whatever follows."""
        path, header, nulls = self.source.path, self._header, self._options.null_values

        def parse(block: blocks.Block) -> tuple[int, Parsed | None]:
            return len(block.data), polars_csv.parse_block(block, header, nulls, plan.shortcut)

        start = header.end
        for size, parsed in blocks.map_ahead(parse, path, start):
            if parsed is None:
                break
            yield parsed
            start += size
        else:
            return
        if not arrow_csv.is_well_quoted(path, start, header.separator):
            csv_lines.check_rows(self.source, header)
        try:
            yield from map(Parsed, arrow_csv.parse_rows(path, start, header, nulls))
        except pa.ArrowInvalid:
            csv_lines.check_rows(self.source, header)
            limit = blocks.MAX_ROW_BYTES >> 20
            raise self.source.error(f"a row is longer than {limit} MiB") from None

    def _not_filler(self, parsed: Parsed) -> pl.Series | None:
        """False for empty rows and the repeated headers of joined files. None keeps all."""
        rows, names = parsed.cells, self._header.names
        first = parsed.values.get(names[0], rows.to_series())
        if not first.has_nulls() and (
            first.dtype != pl.String or not ((first < "!") | (first == names[0])).any()
        ):
            return None
        texts = [pl.nth(at).cast(pl.String).fill_null("") for at in range(len(names))]
        empty = pl.all_horizontal(text.str.strip_chars() == "" for text in texts)
        repeated = pl.all_horizontal(text == name for text, name in zip(texts, names, strict=True))
        return rows.select(~(empty | (repeated & (len(names) > 1)))).to_series()

    def _named(self, rows: pl.DataFrame, records: pl.Series) -> dict[str, pl.Series]:
        columns = {}
        for at, name in enumerate(self._header.names):
            cells = rows.to_series(at)
            if name:
                columns[name] = cells
                continue
            filled = (cells.str.strip_chars() != "").arg_true()
            if len(filled) and self._options.unknown_columns != "ignore":
                raise self.source.error(
                    f"column {at + 1} holds {excerpt(cells[filled[0]])} but has no name in the "
                    "header. Name it, or give --unknown-columns ignore",
                    self.place(records[filled[0]]),
                )
        return columns

    def _trimmed(self, cells: pl.Series, records: pl.Series) -> pl.Series:
        padded = (cells.str.starts_with(" ") | cells.str.ends_with(" ")).arg_true()
        if padded.is_empty() or self._quotes_spaces:
            return cells
        remark = "spaces around values were dropped; --verbatim keeps them"
        self._note("spaces", records[padded[0]], remark)
        trimmed = cells.str.strip_chars(" ")
        return trimmed.set((trimmed == "") & (cells != ""), None)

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

    def _refuse_totals(self, last: Batch) -> None:
        row = (cells.tail(1).cast(pl.String).item() for cells in last.columns.values())
        label = next(filter(None, row), "")
        if _TOTALS.fullmatch(fold(label)):
            raise self.source.error(
                f"{label!r} starts a row of totals. Remove it, or give --verbatim to store it",
                self.place(last.records[-1]),
            )

    def _note(self, subject: str, record: int | None, remark: str) -> None:
        if subject not in self.notes:
            self.notes[subject] = f"{self.source.name}, {self.place(record)}: {remark}"
