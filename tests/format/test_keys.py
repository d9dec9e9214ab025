"""Sorting by prefix gives the order of a plain stable sort."""

import random

import polars as pl
import pytest

from lakehouse.format.keys import sort_order

SHAPES = {
    "random": lambda pick: pick.randbytes(16).hex(),
    "long shared prefix": lambda pick: "https://example.org/" * 5 + str(pick.randrange(3000)),
    "differs only far in": lambda pick: pick.choice("ab") + "x" * 40 + str(pick.randrange(3000)),
    "prefixes of each other": lambda pick: "a" * pick.randrange(20),
    "trailing zero bytes": lambda pick: pick.choice(["", "a", "b"]) + "\0" * pick.randrange(12),
    "multibyte": lambda pick: "".join(pick.choices("éèe\U0010ffff", k=pick.randrange(6))),
    "all equal": lambda pick: "same",
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", [pl.String, pl.Binary])
@pytest.mark.parametrize("width", [1, 2])
def test_large_batches_of_text_keys_sort_stably(shape, dtype, width):
    pick = random.Random(1)
    rows = [(SHAPES[shape](pick), pick.randrange(-2, 2))[:width] for _ in range(4096)]
    keys = pl.DataFrame(rows, ["lead", "rest"][:width], orient="row").cast({"lead": dtype})
    order = sort_order(keys)
    positions = range(len(rows))
    assert list(positions if order is None else order) == sorted(positions, key=rows.__getitem__)


@pytest.mark.parametrize("spell", [int, str])
def test_a_sorted_head_and_an_unsorted_tail_sort_stably(spell):
    pick = random.Random(2)
    head, tail = ([spell(pick.randrange(2000)) for _ in range(count)] for count in (3000, 900))
    keys = sorted(head) + tail
    order = sort_order(pl.DataFrame({"key": keys}))
    assert list(order) == sorted(range(len(keys)), key=keys.__getitem__)
