"""Publishing beside a rewrite, and importing beside its parts: `python -m benchmarks.interop`."""

import shutil
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import pyarrow as pa
import typer

import lakehouse as lh
from benchmarks.data import KEY, KEY_KINDS, ORDERING, Feed
from benchmarks.timing import in_turn, means, medians, timed
from lakehouse.connectors.importing import import_table

READERS = {"delta": pl.scan_delta, "iceberg": pl.scan_iceberg}


def check(name: str, rows: pl.LazyFrame, expected: pl.DataFrame) -> None:
    def digest(frame: pl.DataFrame) -> tuple[int, int]:
        return frame.height, int(frame.select(expected.columns).hash_rows().sum())

    if digest(rows.collect()) != digest(expected):
        raise SystemExit(f"{name} returned wrong rows")


def publishing(folder: Path, feed: Feed, rounds: int) -> None:
    """A rewrite is the cheapest there is: rows already in memory, to one Parquet file."""
    table = lh.create_table(folder / "table", feed.loaded.schema, KEY, precombine=ORDERING)
    table.upsert(feed.loaded)
    locations = {format: table.publish(format) for format in READERS}
    times: dict[str, list[float]] = defaultdict(list)
    for turn in range(rounds):
        table.upsert(feed.batch(feed.one_percent))
        for format in in_turn(READERS, turn):
            # A fresh handle, as a command or a service has.
            times[format].append(timed(lambda f=format: lh.open_table(table.uri).publish(f))[0])
        times["rewrite"].append(timed(feed.loaded.write_parquet, folder / "copy.parquet")[0])
    for format, scan in READERS.items():
        check(format, scan(locations[format]), feed.expected())

    mean = means(times)
    print("| Publish after a 1% upsert | ms | Rewrite, ms | Ratio |\n| --- | ---: | ---: | ---: |")
    for format in READERS:
        ratio = mean[format] / mean["rewrite"]
        print(f"| {format} | {mean[format]:,.0f} | {mean['rewrite']:,.0f} | {ratio:.3f} |")


def write_hudi(path: Path, rows: pl.DataFrame) -> None:
    """A copy-on-write table of version 6 with one commit: the hudi package cannot write."""
    instant = "20240101000000000"
    name = f"00000000-0000-0000-0000-000000000000-0_0-0-0_{instant}.parquet"
    settings = {
        "table.name": "orders",
        "table.type": "COPY_ON_WRITE",
        "table.version": 6,
        "table.recordkey.fields": KEY,
        "table.precombine.field": ORDERING,
        "table.keygenerator.class": "org.apache.hudi.keygen.NonpartitionedKeyGenerator",
        "timeline.layout.version": 1,
    }
    (path / ".hoodie").mkdir(parents=True)
    text = "".join(f"hoodie.{option}={value}\n" for option, value in settings.items())
    (path / ".hoodie" / "hoodie.properties").write_text(text)
    stats = f'{{"partitionToWriteStats": {{"": [{{"path": "{name}"}}]}}}}'
    (path / ".hoodie" / f"{instant}.commit").write_text(stats)
    meta = ("commit_time", "commit_seqno", "record_key", "partition_path", "file_name")
    values = (
        pl.lit(instant),
        pl.lit(instant),
        pl.col(KEY).cast(pl.String),
        pl.lit(""),
        pl.lit(name),
    )
    columns = (value.alias(f"_hoodie_{each}") for each, value in zip(meta, values, strict=True))
    rows.select(*columns, pl.all()).write_parquet(path / name)


def read_hudi(path: Path) -> pl.DataFrame:
    import hudi

    batches = hudi.HudiTable(str(path)).read()
    return pl.DataFrame(pa.Table.from_batches(batches)).drop("^_hoodie_.*$")


def write_folder(path: Path, rows: pl.DataFrame) -> None:
    path.mkdir()
    for number, part in enumerate(rows.iter_slices(rows.height // 8 + 1)):
        part.write_parquet(path / f"{number}.parquet")


SOURCES: dict[str, tuple[Callable[..., object], Callable[[Path], pl.DataFrame]]] = {
    "hudi": (write_hudi, read_hudi),
    "delta": (lambda path, rows: rows.write_delta(path), pl.read_delta),
    "parquet": (write_folder, pl.read_parquet),
}


def importing(folder: Path, rows: pl.DataFrame, repeats: int) -> None:
    target = folder / "imported"

    def by_hand(read: Callable[[Path], pl.DataFrame], source: Path) -> None:
        frame = read(source)
        lh.create_table(target, frame.schema, KEY, precombine=ORDERING).upsert(frame)

    print("\n| Import | ms | Reader plus load, ms | Ratio |\n| --- | ---: | ---: | ---: |")
    for format, (write, read) in SOURCES.items():
        write(source := folder / format, rows)
        ways = {
            "import": partial(import_table, source, target, key=KEY, precombine=ORDERING),
            "parts": partial(by_hand, read, source),
        }
        times: dict[str, list[float]] = defaultdict(list)
        for turn in range(repeats):
            for way in in_turn(ways, turn):
                times[way].append(timed(ways[way])[0])
                if not turn:
                    check(f"{way} of {format}", lh.scan(target), rows)
                shutil.rmtree(target)
        ours, parts = (medians(times)[way] for way in ways)
        print(f"| {format} | {ours:,.0f} | {parts:,.0f} | {ours / parts:.2f} |")


def main(rows: int = 3_000_000, rounds: int = 10, repeats: int = 3, keys: str = "integer") -> None:
    feed = Feed(rows, KEY_KINDS[keys])
    with TemporaryDirectory() as folder:
        publishing(Path(folder), feed, rounds)
        importing(Path(folder), feed.loaded, repeats)


if __name__ == "__main__":
    typer.run(main)
