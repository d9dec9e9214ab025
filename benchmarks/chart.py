"""Draws the main workload: `python -m benchmarks.chart results.json docs/performance.svg`."""

from pathlib import Path

import matplotlib
import orjson
import typer
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from benchmarks.results import DELTA, LANCE, OURS, PARQUET, Result, figure
from benchmarks.suites import main

_PANELS = {
    main.UPSERT: "Upsert 1% of the rows",
    main.SMALL_UPSERT: "Upsert 100 rows",
    main.UPSERT_AND_QUERY: "Upsert 1%, then a group-by",
    "full scan after upserts": "Full scan after upserts",
    main.FRESH_KEY: "Open and fetch one key",
    main.LOAD: "Load",
}
_ENGINES = {OURS: "lakehouse", LANCE: "Lance", DELTA: "deltalake", PARQUET: "plain Parquet"}
_OUR_COLOR, _OTHER_COLOR = "#0b62b0", "#5d6670"
_OPACITY = {"integer key": 1.0, "random key": 0.45}
_BAR = 0.4


def _panel(axes: Axes, title: str, results: list[Result]) -> None:
    engines = [name for name in _ENGINES if name in results[0].values]
    for offset, result in enumerate(results):
        times = [result.values[name] for name in engines]
        bars = axes.barh(
            [at + (offset - (len(results) - 1) / 2) * _BAR for at in range(len(engines))],
            times,
            _BAR * 0.92,
            color=[_OUR_COLOR if name == OURS else _OTHER_COLOR for name in engines],
            alpha=_OPACITY[result.case],
        )
        axes.bar_label(bars, list(map(figure, times)), padding=3, fontsize=9)
    axes.set_yticks(range(len(engines)), [_ENGINES[name] for name in engines])
    axes.set_title(title, loc="left", fontsize=11, fontweight="bold")
    axes.set_ylim(len(engines) - 0.4, -0.6)
    axes.margins(x=0.2)
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def draw(results: Path, output: Path) -> None:
    """RESULTS comes from `python -m benchmarks --json`. OUTPUT's suffix picks the format."""
    saved = orjson.loads(results.read_bytes())
    measured = [Result.from_json(each) for each in saved["results"] if each["suite"] == "main"]
    panels = {name: [each for each in measured if each.name == name] for name in _PANELS}
    if missing := [name for name, found in panels.items() if not found]:
        raise typer.BadParameter(f"{results} lacks these measurements: {'; '.join(missing)}")
    chart = Figure(figsize=(11, 6), layout="constrained")
    for axes, (name, title) in zip(chart.subplots(2, 3).flat, _PANELS.items(), strict=True):
        _panel(axes, title, panels[name])
    chart.suptitle(
        f"Milliseconds on {saved['settings']['rows']:,} TPC-H orders. "
        "Shorter is faster; each panel has its own scale.\n",
        x=0.005,
        ha="left",
    )
    cases = dict.fromkeys(each.case for each in measured)
    swatches = [Patch(facecolor=_OTHER_COLOR, alpha=_OPACITY[each], label=each) for each in cases]
    chart.legend(handles=swatches, loc="upper right", ncols=2, frameon=False)
    chart.supxlabel(saved["machine"], fontsize=8, color=_OTHER_COLOR)
    with matplotlib.rc_context({"svg.hashsalt": OURS}):  # The same results give the same file.
        chart.savefig(output, metadata={"Date": None})


if __name__ == "__main__":
    typer.run(draw)
