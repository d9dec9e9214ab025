"""Reads CSV with Python's `csv`, which is slow but knows the line of each row."""

import csv
from collections import deque
from collections.abc import Iterator
from itertools import islice

from lakehouse.connectors.files.header import Header
from lakehouse.connectors.files.reader import excerpt
from lakehouse.connectors.files.source import Source


def line_of(source: Source, header: Header, record: int) -> int:
    return next(islice(_record_lines(source, header, strict=False), record, None))


def check_rows(source: Source, header: Header) -> None:
    """Raise an error that names the first malformed row, if there is one."""
    deque(_record_lines(source, header, strict=True), maxlen=0)


def without_spaces(source: Source, header: Header) -> Source:
    """A copy with the same line numbers. The quick parsers split `a, "b,c"` into three fields."""
    with source.rewritten() as (copy, file):
        file.write("\n" * (header.line - 1))
        writer = csv.writer(file, delimiter=header.separator)
        writer.writerows(cells for _, cells in _rows(source, header, strict=True, spaced=True))
    return copy


def _record_lines(source: Source, header: Header, strict: bool) -> Iterator[int]:
    """The first line of each record that Arrow gives; an error for one that it refuses."""
    width = len(header.names)
    for line, cells in islice(_rows(source, header, strict), 1, None):
        if len(cells) == width:
            yield line
        elif not header.is_blank("".join(cells)):
            raise source.error(
                f"{len(cells)} fields where the header has {width}: "
                f"{excerpt(header.separator.join(cells))}",
                f"line {line}",
            )


def _rows(
    source: Source, header: Header, strict: bool, spaced: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """The header and the rows below it, each with its first line."""
    line = header.line
    with source.text("utf-8-sig") as file:
        lines = islice(file, header.line - 1, None)
        reader = csv.reader(
            lines, delimiter=header.separator, strict=strict, skipinitialspace=spaced
        )
        try:
            for cells in reader:
                yield line, cells
                line = header.line + reader.line_num
        except csv.Error as error:
            raise source.error(
                f"a quoted value is not closed, or a quote inside it is not doubled ({error})",
                f"line {line}",
            ) from None
