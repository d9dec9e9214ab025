"""Reads JSON Lines, or one JSON array of objects. Every value is read as its text."""

import codecs
import io
import json
import re
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import orjson
import polars as pl

from lakehouse.connectors.files.blocks import MAX_ROW_BYTES, Block, map_ahead
from lakehouse.connectors.files.options import ReadOptions
from lakehouse.connectors.files.reader import Batch, Plan, excerpt
from lakehouse.connectors.files.source import Source

MAX_ARRAY_BYTES = 128 << 20

# Polars reads a number through a float. One with more digits than that holds is quoted first.
_LONG_NUMBER = re.compile(rb"[:,\[]\s*-?(?:[0-9]{20}|[0-9.]{17})")

# A block's columns, and the names that each record gives if they differ.
_Parsed = tuple[dict[str, pl.Series], list[tuple[str, ...]] | None]


class JsonLinesReader:
    separator: str | None = None

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self.source = source
        self.notes: dict[str, str] = {}
        self._null_values = options.null_values
        self._unit = "line"
        with source.text("utf-8-sig") as file:
            is_array = file.read(4096).lstrip().startswith("[")
        if is_array:
            self.source = self._as_lines()
            self._unit = "record"

    def place(self, record: int | None) -> str:
        return f"{self._unit} {self._find(record or 0)[0]}"

    def as_json(self, name: str, record: int) -> str:
        return orjson.dumps(orjson.loads(self._find(record)[1]).get(name)).decode()

    def text(self, batch: Batch, name: str) -> pl.Series:
        return batch.columns[name]

    def batches(self, plan: Plan) -> Iterator[Batch]:
        with self.source.path.open("rb") as file:
            first_byte = 3 if file.read(3) == codecs.BOM_UTF8 else 0
        parse, start = partial(self._parse, plan.has_decimals), 0
        for columns, given in filter(None, map_ahead(parse, self.source.path, first_byte)):
            height = len(next(iter(columns.values())))
            yield Batch(columns, pl.int_range(start, start + height, eager=True), given)
            start += height

    def _parse(self, exact: bool, block: Block) -> _Parsed | None:
        if block.data.isspace():
            return None
        if not block.whole_lines:
            raise self.source.error(f"a line is longer than {MAX_ROW_BYTES >> 20} MiB")
        try:
            columns, given = _read(_quote_numbers(block.data) if exact else block.data)
        except (pl.exceptions.PolarsError, ValueError, TypeError, RecursionError) as error:
            self._check_lines()
            raise self.source.error(f"not valid JSON Lines: {error}") from None
        if nulls := self._null_values:
            columns = {name: cells.set(cells.is_in(nulls), None) for name, cells in columns.items()}
        return columns, given

    def _lines(self) -> Iterator[tuple[int, str]]:
        with self.source.text("utf-8-sig") as file:
            yield from ((number, line) for number, line in enumerate(file, 1) if line.strip())

    def _find(self, record: int) -> tuple[int, str]:
        return next(islice(self._lines(), record, None))

    def _check_lines(self) -> None:
        for number, line in self._lines():
            try:
                value = orjson.loads(line)
                cause = None if value and isinstance(value, dict) else "not an object with a key"
            except orjson.JSONDecodeError as error:
                cause = f"not a whole JSON value ({error.msg}, at character {error.pos + 1})"
            if cause is None and line.endswith("\r"):
                cause = "ended by CR alone, where JSON Lines needs LF"
            if cause:
                raise self.source.error(
                    f"{excerpt(line.strip())} is {cause}", f"{self._unit} {number}"
                )

    def _as_lines(self) -> Source:
        if self.source.path.stat().st_size > MAX_ARRAY_BYTES:
            raise self.source.error(
                f"a JSON array is read whole, up to {MAX_ARRAY_BYTES >> 20} MiB. "
                "Write one object a line instead"
            )
        with self.source.text("utf-8-sig") as text, self.source.rewritten() as (copy, file):
            try:
                records = json.load(text, parse_float=orjson.Fragment, parse_int=orjson.Fragment)
                file.writelines(orjson.dumps(record).decode() + "\n" for record in records)
            except json.JSONDecodeError as error:
                place = f"line {error.lineno}"
                raise self.source.error(f"not valid JSON: {error.msg}", place) from None
            except (RecursionError, orjson.JSONEncodeError) as error:
                raise self.source.error(f"not valid JSON: {error}") from None
        return copy


def _read(block: bytes) -> _Parsed:
    names = tuple(dict.keys(orjson.loads(io.BytesIO(block.lstrip()).readline())))
    columns = _columns(block, names)
    if _gives_only(block, columns):
        return columns, None
    given = list(map(tuple, map(dict.keys, map(orjson.loads, _filled_lines(block)))))
    shapes = dict.fromkeys(given)
    all_names = tuple(dict.fromkeys(chain.from_iterable(shapes)))
    if all_names != names:
        columns = _columns(block, all_names)
    return columns, given if any(len(shape) < len(all_names) for shape in shapes) else None


def _filled_lines(block: bytes) -> Iterator[bytes]:
    return filter(bytes.strip, block.split(b"\n"))


def _columns(block: bytes, names: tuple[str, ...]) -> dict[str, pl.Series]:
    if not names:
        raise ValueError("an empty object")
    frame = pl.read_ndjson(block, schema=dict.fromkeys(names, pl.String))
    return {cells.name: cells.alias("") for cells in frame}


def _gives_only(block: bytes, columns: Mapping[str, pl.Series]) -> bool:
    """Prove by counting that each record has just these names. False if counts cannot tell."""
    # Every name ends in a colon after a quote or a space, so there are at most this many.
    codes = np.frombuffer(block, np.uint8)
    name_ends = np.count_nonzero((codes[1:] == ord(":")) & (codes[:-1] <= ord('"')))
    if name_ends != sum(map(len, columns.values())):
        return False
    if not any(cells.has_nulls() for cells in columns.values()):
        return True
    # A nested object could hide a name that its record leaves out.
    if any(cells.str.contains('":', literal=True).any() for cells in columns.values()):
        return False
    text = pl.Series([block]).cast(pl.String)
    return all(
        text.str.count_matches(rf'"{pl.escape_regex(name)}"\s*:\s*null').item() == nulls
        for name, cells in columns.items()
        if (nulls := cells.null_count())
    )


def _quote_numbers(block: bytes) -> bytes:
    if not _LONG_NUMBER.search(block):
        return block
    records: Iterator[Any] = (
        json.loads(line, parse_float=str, parse_int=str) for line in _filled_lines(block)
    )
    return b"\n".join(map(orjson.dumps, records))
