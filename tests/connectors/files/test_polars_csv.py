"""The quick parser takes a number for its spelling only where it can prove that."""

import random

import polars as pl
import pytest

from lakehouse.connectors.files.blocks import Block
from lakehouse.connectors.files.header import Header
from lakehouse.connectors.files.polars_csv import parse_block
from lakehouse.connectors.files.shortcut import Shortcut
from lakehouse.connectors.files.spelling import Spelling

HEADER = Header(("note", "n", "last"), ",", 1, 0, 0, spaced=False, all_quoted=False)
INFERRED = {"n": Shortcut(pl.Int64(), Spelling(), inferred=True)}.get
TEXTS = ["", '""', "é", '"a,b"', '"say ""hi"""', '""""', '"two\nlines"', '"two\r\nlines"', '"\r\n"']
NUMBERS = ["", "0", "7", "-7", '"10"', "99", "100", "-1000", str(2**63 - 1), str(-(2**63))]


@pytest.fixture(autouse=True, params=[7, 1 << 20])
def in_parts(request, monkeypatch):
    monkeypatch.setattr("lakehouse.connectors.files.csv_bytes._CACHED_BYTES", request.param)


def block(seed, odd=None):
    chance = random.Random(seed)
    rows = [
        [chance.choice(cells) for cells in (TEXTS, NUMBERS, TEXTS)]
        for _ in range(chance.randint(1, 8))
    ]
    if odd:
        chance.choice(rows)[1] = odd
    ends = chance.choice([["\n"], ["\r\n"], ["\n", "\r\n"]])
    text = "".join(",".join(row) + chance.choice(ends) for row in rows)
    return Block(text.encode(), whole_lines=True), [row[1].strip('"') or None for row in rows]


def test_plain_integers_are_parsed_at_once_whatever_the_quotes_and_line_ends():
    for seed in range(200):
        given, numbers = block(seed)
        cells = parse_block(given, HEADER, [], INFERRED).cells
        assert cells["1"].to_list() == [each and int(each) for each in numbers], seed


@pytest.mark.parametrize("odd", ["007", "00", "+7", "-07", " 7", '"07"', "1e3", "0x1F", "1_000"])
def test_any_other_spelling_is_handed_on_as_text(odd):
    for seed in range(60):
        given, numbers = block(seed, odd)
        parsed = parse_block(given, HEADER, [], INFERRED)
        assert parsed.cells["1"].to_list() == numbers, seed
        assert not parsed.values, seed


@pytest.mark.parametrize("odd", ['"a"b"c"', '"a,"b",c"', 'a"b', '"a', '"a" ', "a\rb"])
def test_a_stray_quote_or_return_leaves_the_block_to_the_strict_parser(odd):
    for seed in range(20):
        assert parse_block(block(seed, odd)[0], HEADER, [], {}.get) is None, seed
