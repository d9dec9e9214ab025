"""The command line beside the API on the same input, start-up aside: `python -m benchmarks.cli`."""

import io
import shutil
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import typer

import lakehouse as lh
from benchmarks.timing import paired, timed
from lakehouse.cli import app

_COMMANDS = typer.main.get_command(app)  # Building them is part of start-up.


def orders(rows: int) -> pl.DataFrame:
    random = np.random.default_rng(0)
    words = pl.Series(["final", "pending", "regular", "deposits", "sleep", "across", "ironic,"])
    return pl.DataFrame(
        {
            "id": np.arange(rows),
            "customer": random.integers(0, 150_000, rows),
            "price": random.integers(100, 50_000_000, rows) / 100,
            "day": pl.Series(random.integers(8000, 10_500, rows)).cast(pl.Date),
            "status": words.gather(random.integers(0, 3, rows)),
            "comment": pl.select(
                pl.concat_str(
                    [words.gather(random.integers(0, 7, rows)) for _ in range(6)], separator=" "
                )
            ).to_series(),
        }
    )


def command(*arguments: object) -> None:
    with redirect_stdout(io.StringIO()):
        if _COMMANDS(list(map(str, arguments)), standalone_mode=False):
            raise SystemExit(f"lakehouse {arguments[0]} failed")


def compare(
    label: str,
    api: Callable[[], object],
    cli: Callable[[], object],
    prepare: Callable[[], object],
    result: Callable[[], pl.LazyFrame],
    expected: pl.DataFrame,
    repeats: int,
) -> None:
    def checked(work: Callable[[], object]) -> float:
        prepare()
        took, _ = timed(work)
        if not result().sort("id").collect().equals(expected):
            raise SystemExit(f"{label}: wrong rows")
        return took

    ours, theirs, ratio = paired((partial(checked, cli), partial(checked, api)), repeats)
    print(f"| {label} | {theirs:,.0f} | {ours:,.0f} | {ratio:.2f} |")


def run(folder: Path, data: pl.DataFrame, repeats: int, only: str) -> None:
    uri = str(folder / "table")
    formats = {
        "csv": (pl.LazyFrame.sink_csv, partial(pl.scan_csv, try_parse_dates=True)),
        "jsonl": (pl.LazyFrame.sink_ndjson, partial(pl.scan_ndjson, schema=data.schema)),
        "parquet": (pl.LazyFrame.sink_parquet, pl.scan_parquet),
    }

    def remove() -> None:
        shutil.rmtree(uri, ignore_errors=True)

    def empty() -> None:
        remove()
        lh.create_table(uri, data.schema, primary_key="id")

    def stored() -> pl.LazyFrame:
        return lh.open_table(uri).scan()

    def load(scan: Callable[[], pl.LazyFrame]) -> None:
        lh.create_table(uri, data.schema, primary_key="id", exist_ok=True).upsert(scan())

    def export(sink: Callable[[pl.LazyFrame, Path], object], path: Path) -> None:
        sink(stored(), path)

    for name, (sink, scan) in formats.items():
        if only not in name:
            continue
        path = folder / f"orders.{name}"
        sink(data.lazy(), path)
        read = partial(scan, path)
        ingest = partial(command, "ingest", uri, path, "--key", "id")
        for label, prepare in ((f"ingest {name}, new table", remove), (f"ingest {name}", empty)):
            compare(label, partial(load, read), ingest, prepare, stored, data, repeats)
        write = partial(command, "scan", uri, "--output", path)
        api = partial(export, sink, path)
        compare(f"scan to {name}", api, write, path.unlink, read, data, repeats)


def main(rows: int = 2_000_000, repeats: int = 15, only: str = "") -> None:
    print(f"{rows:,} rows, medians of {repeats} rounds\n")
    print("| Work | API, ms | CLI, ms | CLI / API |\n| --- | ---: | ---: | ---: |")
    with TemporaryDirectory() as folder:
        run(Path(folder), orders(rows), repeats, only)


if __name__ == "__main__":
    typer.run(main)
