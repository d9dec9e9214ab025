"""Each example runs, and prints what it is there to show."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
PRINTS = {
    "people": [
        "refused: the key id=1 already exists",
        "updated: [(1, 'kobe', 21, 1)]",
        "rows left: 8",
        "tables left: []",
    ],
    "partitioning": [
        "by_hash: 4 tablets",
        "by_range: 10 tablets",
        "multilevel: 8 tablets",
        "id=115 is in no range",
        "ids now run from 10 to 115",
    ],
    "late_events": ["replayed: True", "orders: [(1, 30, 'shipped'), (3, 32, 'placed')]"],
    "time_travel": ["before: [('tea', 350)]", "restored: [('jam', 420), ('tea', 350)]"],
    "flights_demo": ["336,776 flights", "became 3", "all 4,043 rows equal the plain Polars answer"],
}


@pytest.mark.parametrize("name", PRINTS)
def test_example(name, capsys):
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    printed = capsys.readouterr().out
    for line in PRINTS[name]:
        assert line in printed
