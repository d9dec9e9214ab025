"""Finds the header and the separator of a delimited file, below any title."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

import polars as pl

from lakehouse.connectors.files.blocks import MAX_ROW_BYTES
from lakehouse.connectors.files.cells import unguard_formula
from lakehouse.connectors.files.options import ReadOptions
from lakehouse.connectors.files.reader import excerpt, fold
from lakehouse.connectors.files.source import Source

_HEAD_LINES = 50


@dataclass(frozen=True)
class Header:
    # A column with no name has "".
    names: tuple[str, ...]
    separator: str
    line: int
    # The byte at which the records start.
    end: int
    lines_above: int
    # A space follows each separator.
    spaced: bool
    # Every field is quoted, so `""` is the file's only way to write a missing value.
    all_quoted: bool

    @property
    def positions(self) -> list[str]:
        """Names for the parsers, which want them distinct."""
        return [str(at) for at in range(len(self.names))]

    def is_blank(self, row: str) -> bool:
        """Only separators, spaces, or the end-of-file mark of DOS."""
        return not row.strip(f" \t\x1a{self.separator}")


def find_header(
    source: Source, key: Collection[str], known: Collection[str], options: ReadOptions
) -> Header:
    """The header is the row that names the key and the most `known` columns."""
    csv.field_size_limit(max(csv.field_size_limit(), 8 * MAX_ROW_BYTES))
    with source.text() as file:
        lines = list(islice(iter(lambda: file.readline(MAX_ROW_BYTES), ""), _HEAD_LINES))
    if not "".join(lines).strip("\ufeff \r\n"):
        raise source.error("the file is empty")
    if "\0" in lines[0]:
        raise source.error("this is not UTF-8 text. If it is UTF-16, give --encoding utf-16-le")
    text = [lines[0].removeprefix("\ufeff"), *lines[1:]]
    wanted = {fold(name) for name in (*key, *known)}
    required = {fold(name) for name in key}

    def rank(candidate: tuple[str, int, int, list[str]]) -> tuple[int, ...]:
        _, start, _, cells = candidate
        names = {fold(cell) for cell in cells} - {""}
        return required <= names, len(names & wanted), len(cells), len(names) > 1, -start

    separators = options.separator or ("\t,;|" if source.format == "tsv" else ",;\t|")
    candidates = [(mark, *row) for mark in separators for row in _rows(source, text, mark)]
    separator, start, stop, cells = max(candidates, key=rank)
    if absent := [name for name in key if fold(name) not in map(fold, cells)]:
        raise source.error(
            f"no header names the key column {absent[0]!r}. "
            f"The likeliest is {excerpt(text[start].strip())}",
            f"line {start + 1}",
        )
    bare = pl.lit(pl.Series(cells)).str.strip_chars()
    names = tuple(pl.select(bare if options.verbatim else unguard_formula(bare)).to_series())
    if twice := [name for name, times in Counter(names).items() if name and times > 1]:
        raise source.error(f"two columns are named {twice[0]!r}", f"line {start + 1}")
    mark = re.escape(separator)
    quoted_line = re.compile(f'"[^"]*"(?:{mark}?"[^"]*")*\\s*')
    return Header(
        names=names,
        separator=separator,
        line=start + 1,
        end=len("".join(lines[:stop]).encode()),
        lines_above=sum(bool(line.strip(f" \r\n{separator}")) for line in text[:start]),
        spaced=len(cells) > 1 and text[start].count(f"{separator} ") >= len(cells) - 1,
        all_quoted=all(quoted_line.fullmatch(line) for line in text[start:] if line.strip()),
    )


def _rows(source: Source, lines: list[str], separator: str) -> Iterator[tuple[int, int, list[str]]]:
    """Each row's first line, the line after it, and its cells."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    start = 0
    try:
        for cells in reader:
            yield start, reader.line_num, cells
            start = reader.line_num
    except csv.Error as error:
        raise source.error(f"not valid CSV: {error}", f"line {start + 1}") from None
