"""What a suite is given: its settings, scratch folders, and the place for its results."""

import os
import platform
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from benchmarks.results import ENGINES, HEADER, Result, Target, label

FULL_ROWS = 3_000_000
_PACKAGES = ("lakehouse-tables", "polars", "pyarrow", "deltalake", "pylance")


@dataclass(frozen=True)
class Settings:
    rows: int = FULL_ROWS
    keys: tuple[str, ...] = ("integer", "random")
    skew: float = 0.0
    rounds: int | None = None  # None: each measurement's own number.
    repeats: int = 7
    engines: tuple[str, ...] = ENGINES
    only: tuple[str, ...] = ()
    huge: bool = False

    def scaled(self, count: int, least: int = 1) -> int:
        """A count of commits, files or rows, shrunk as far as `rows` is below its default."""
        return max(count * min(self.rows, FULL_ROWS) // FULL_ROWS, least)


@dataclass(frozen=True)
class Run:
    settings: Settings
    json: Path | None = None
    suite: str = ""
    case: str = ""
    results: list[Result] = field(default_factory=list)

    def start(self, suite: str) -> "Run":
        print(f"\n## {suite}\n\n{HEADER}", flush=True)
        return replace(self, suite=suite)

    def on(self, case: str) -> "Run":
        return replace(self, case=case)

    def rounds(self, default: int) -> int:
        return self.settings.rounds or default

    def wants(self, *names: str) -> bool:
        """Whether any of these measurements passes the filter."""
        labels = [label(name, self.case).lower() for name in names]
        only = self.settings.only
        return not only or any(part.lower() in each for part in only for each in labels)

    def record(
        self, name: str, values: Mapping[str, float], *targets: Target, unit: str = "ms"
    ) -> None:
        """Call it only after the rows behind `values` were checked."""
        if not (values and self.wants(name)):
            return
        self.results.append(Result(self.suite, name, self.case, unit, dict(values), targets))
        print(self.results[-1].markdown(), flush=True)
        if self.json:  # After each result, so that an interrupted run keeps what it has.
            body = {"machine": machine(), "settings": self.settings, "results": self.results}
            self.json.write_bytes(orjson.dumps(body, option=orjson.OPT_INDENT_2))


Suite = Callable[[Run], None]


@contextmanager
def scratch() -> Iterator[Path]:
    with TemporaryDirectory(prefix="lakehouse-benchmark-") as folder:
        yield Path(folder)


def machine() -> str:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    packages = ", ".join(f"{name} {version(name)}" for name in _PACKAGES)
    return (
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB; "
        f"Python {platform.python_version()}, {packages}"
    )
