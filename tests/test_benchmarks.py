"""Each suite runs on a tiny table, and no engine gets a time for wrong rows."""

import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

import lakehouse as lh
from benchmarks.checking import Answer, WrongRows
from benchmarks.data import KEY, KEY_KINDS, ORDERING, Feed
from benchmarks.results import PEERS, Result, at_least, at_most, faster, within

pytestmark = pytest.mark.services

TINY = ["--rows", "2000", "--rounds", "1", "--repeats", "1"]
ALL_KEYED = {"lakehouse", "deltalake", "lance"}


@pytest.fixture
def saved(tmp_path):
    return tmp_path / "results.json"


@pytest.fixture
def benchmark(saved):
    """Runs the command, and returns its outcome and the saved values by measurement."""
    from benchmarks.__main__ import app

    def run(*arguments):
        command = [*arguments, *TINY, "--json", str(saved)]
        outcome = CliRunner().invoke(app, command, catch_exceptions=False)
        results = json.loads(saved.read_text())["results"] if saved.exists() else []
        return outcome, {Result.from_json(each).label: each["values"] for each in results}

    return run


def test_the_main_workload_is_printed_saved_and_drawn(benchmark, saved, tmp_path):
    outcome, values = benchmark()
    assert outcome.exit_code == 0
    assert len(values) == 26
    assert all(f"| {label} |" in outcome.stdout for label in values)
    assert set(values["MOR upsert of 1% (random key)"]) == ALL_KEYED
    assert set(values["full scan after upserts (integer key)"]) == {*ALL_KEYED, "parquet"}
    chart = tmp_path / "chart.svg"
    command = [sys.executable, "-m", "benchmarks.chart", saved, chart]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[1])
    assert "Upsert 100 rows" in chart.read_text()


@pytest.mark.parametrize(
    ("suite", "count", "label", "engines"),
    [
        ("operations", 35, "partial update, 1% (random key)", ALL_KEYED),
        (
            "endurance",
            6,
            "open and full scan after 5 commits, beside a fresh load (random key)",
            {"lakehouse", "baseline"},
        ),
        ("scale", 13, "whole history (200 synthetic commits)", {"lakehouse", "deltalake"}),
        ("s3", 24, "open at 20 commits, all but 5 synthetic: requests", {"lakehouse"}),
        ("wide", 40, "upsert of 1% (nested values, 1,000 rows)", ALL_KEYED),
    ],
)
def test_a_suite_passes_its_checks(benchmark, suite, count, label, engines):
    outcome, values = benchmark(suite, "--key", "random")
    assert outcome.exit_code == 0, outcome.output
    assert len(values) == count
    assert set(values[label]) == engines


@pytest.mark.parametrize(
    ("suite", "only"),
    [
        ("main", "MOR upsert of 1%"),
        ("main", "COW"),
        ("operations", "changes over"),
        ("endurance", "rounds"),
        ("endurance", "10 times"),
        ("scale", "old version"),
        ("s3", "load: requests"),
        ("wide", "full scan"),
    ],
)
def test_a_lost_row_stops_the_run_before_any_time_counts(benchmark, monkeypatch, suite, only):
    upsert = lh.Table.upsert
    monkeypatch.setattr(lh.Table, "upsert", lambda table, rows: upsert(table, rows.slice(1)))
    outcome, values = benchmark(suite, "--key", "integer", "--only", only)
    assert outcome.exit_code == 1
    assert "Wrong rows: " in outcome.stderr
    assert not values


@pytest.mark.parametrize("engine", ["deltalake", "lance"])
def test_a_peer_that_lets_late_rows_win_is_caught(benchmark, monkeypatch, engine):
    monkeypatch.setattr("benchmarks.engines._NEWER", None)
    outcome, values = benchmark("--engine", engine, "--only", "MOR upsert of 1%")
    assert outcome.exit_code == 1
    assert f"{engine} has other values" in outcome.stderr
    assert not values


def test_options_choose_measurements_engines_and_keys(benchmark):
    _, values = benchmark(
        *("--only", "100 rows", "--key", "random", "--skew", "1.1"),
        *("--engine", "lakehouse", "--engine", "lance"),
    )
    assert {label: set(each) for label, each in values.items()} == {
        "MOR upsert of 100 rows (random key)": {"lakehouse", "lance"}
    }


def test_an_unknown_suite_is_wrong_usage(benchmark):
    assert benchmark("mian")[0].exit_code == 2


@pytest.mark.parametrize(
    "wrong",
    [
        {"a": [1, 2], "b": ["y", "x"]},
        {"a": [1, 1], "b": ["x", "x"]},
        {"a": [1, 2], "b": ["x", None]},
        {"a": [1, 2, 2], "b": ["x", "y", "y"]},
        {"a": [1, 2]},
    ],
)
def test_the_check_ignores_order_and_nothing_else(wrong):
    answer = Answer.of(pl.DataFrame({"a": [1, 2], "b": ["x", "y"]}))
    answer.check("engine", pl.DataFrame({"b": ["y", "x"], "a": [2, 1]}))
    with pytest.raises(WrongRows):
        answer.check("engine", pl.DataFrame(wrong))


@pytest.mark.parametrize("kind", KEY_KINDS)
def test_a_batch_mixes_updates_new_keys_and_late_rows(kind):
    feed = Feed(2000, KEY_KINDS[kind])
    batch = feed.batch(100)
    assert batch[KEY].n_unique() == 100
    assert batch.join(feed.loaded, on=KEY, how="anti").height == 20
    assert dict(feed.expected().group_by(ORDERING).len().rows()) == {1: 1925, 2: 95}


@pytest.mark.parametrize(
    ("target", "ending"),
    [
        (faster(PEERS, 2, 4), "| 3x the speed of lance | ≥ 2x | ≥ 4x | met |"),
        (faster(("deltalake",), 25), "| 10x the speed of deltalake | ≥ 25x |  | MISSED |"),
        (within(("parquet",), 1.35, 1.1), "| 2x of parquet | ≤ 1.35x | ≤ 1.1x | MISSED |"),
        (at_most(20, 10), "|  | ≤ 20 | ≤ 10 | aim met |"),
        (at_least(200_000), "|  | ≥ 200,000 |  | MISSED |"),
        (within(("baseline",), 1.5), "|  |  |  |  |"),
    ],
)
def test_a_target_is_judged_against_the_best_engine_that_ran(target, ending):
    values = {"lakehouse": 10, "deltalake": 100, "lance": 30, "parquet": 5}
    result = Result("main", "upsert", "", "ms", values, (target,))
    assert result.markdown().endswith(ending)
    assert result.missed == ("MISSED" in ending)
