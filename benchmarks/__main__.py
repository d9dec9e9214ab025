"""Runs suites beside deltalake, Lance and plain Parquet: `python -m benchmarks [SUITE]...`."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.checking import WrongRows
from benchmarks.data import KEY_KINDS
from benchmarks.results import ENGINES
from benchmarks.run import FULL_ROWS, Run, Settings, Suite, machine
from benchmarks.suites import endurance, main, operations, s3, scale, wide

SUITES: dict[str, Suite] = {
    "main": main.measure,
    "operations": operations.measure,
    "endurance": endurance.measure,
    "scale": scale.measure,
    "s3": s3.measure,
    "wide": wide.measure,
}

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


def _chosen(given: list[str] | None, known: Collection[str]) -> tuple[str, ...]:
    if unknown := set(given or ()) - set(known):
        raise typer.BadParameter(f"{', '.join(sorted(unknown))}: choose from {', '.join(known)}")
    return tuple(dict.fromkeys(given or known))


@app.command()
def benchmark(
    suites: Annotated[
        list[str] | None, typer.Argument(help=f"{', '.join(SUITES)}, or all. Default: main.")
    ] = None,
    rows: Annotated[
        int, typer.Option(min=1000, help="Fewer rows also shrink the counts of commits and files.")
    ] = FULL_ROWS,
    key: Annotated[
        list[str] | None, typer.Option(help=f"{', '.join(KEY_KINDS)}. Default: both.")
    ] = None,
    skew: Annotated[
        float, typer.Option(min=0, max=3, help="Zipf exponent of updates, newest rows first.")
    ] = 0.0,
    rounds: Annotated[
        int | None, typer.Option(min=1, help="Upserts in a series. Default: the suite's own.")
    ] = None,
    repeats: Annotated[int, typer.Option(min=1, max=300, help="Timings of each read.")] = 7,
    engine: Annotated[
        list[str] | None, typer.Option(help=f"{', '.join(ENGINES)}. Default: all.")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(help="Only measurements whose label holds this text.")
    ] = None,
    huge: Annotated[bool, typer.Option(help="In `wide`, add ten times the rows.")] = False,
    json: Annotated[Path | None, typer.Option(help="Also save the results here.")] = None,
) -> None:
    """Times lakehouse beside its peers. Exits 1 if an engine's rows differ from plain Polars'."""
    names = _chosen(None if suites == ["all"] else suites or ["main"], SUITES)
    keys, engines = _chosen(key, KEY_KINDS), _chosen(engine, ENGINES)
    run = Run(Settings(rows, keys, skew, rounds, repeats, engines, tuple(only or ()), huge), json)
    print(f"{rows:,} rows. {machine()}")
    try:
        for name in names:
            SUITES[name](run.start(name))
    except WrongRows as error:
        typer.echo(f"Wrong rows: {error}", err=True)
        raise typer.Exit(1) from None
    missed = [result.label for result in run.results if result.missed]
    print(f"\n{len(run.results)} measurements, {len(missed)} missed.")
    for each in missed:
        print(f"- {each}")


if __name__ == "__main__":
    app()
