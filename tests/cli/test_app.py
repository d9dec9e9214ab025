import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import typer

from lakehouse.cli import app, options
from tests.cli.commands import run

DOCS = Path(__file__).parents[2] / "docs"


def commands(group, prefix="lakehouse"):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


COMMANDS = dict(commands(typer.main.get_command(app)))


def test_help_imports_no_data_library():
    command = [sys.executable, "-X", "importtime", "-m", "lakehouse", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)$", done.stderr, re.MULTILINE))
    assert "typer" in imported
    assert not imported & {"polars", "pyarrow", "numpy", "fsspec", "sqlglot", "flask"}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_option_is_documented(name):
    assert f"`{name} " in (DOCS / "cli.md").read_text()
    manual = "".join(page.read_text() for page in DOCS.glob("*.md"))
    flags = [flag for each in COMMANDS[name].params for flag in each.opts if flag.startswith("--")]
    assert [flag for flag in flags if not re.search(rf"{flag}(?![\w-])", manual)] == []


@pytest.mark.parametrize("name", ["scan", "info", "history", "compact", "clean", "verify"])
def test_a_folder_that_is_no_table_gives_one_line_and_code_1(tmp_path, name):
    result = run(name, tmp_path, code=1)
    assert result.stdout == ""
    assert re.fullmatch(rf"error: .*{re.escape(str(tmp_path))}.*\n", result.stderr)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "arguments",
    [
        "scan",
        "scan t --format xml",
        "clean t --retain 7",
        "compact t --budget lots",
        "compact t --retain 1d",
        "compact t --metrics-port 1",
        "compact t --watch --interval nan",
        "savepoint t 12",
        "ingest t f --type x=blob9",
        "ingest t f --encoding nope",
        "ingest t f --separator ab",
    ],
)
def test_wrong_usage_gives_code_2(arguments):
    run(*arguments.split(), code=2)


def test_a_malformed_storage_option_is_not_echoed():
    assert "hunter2" not in run("scan", "t", "--storage-option", "hunter2", code=2).output


def test_storage_options_get_types_but_credentials_stay_text():
    pairs = ["anon=False", "port=22", "secret=1234", "key=a=b", 'client_kwargs={"verify": true}']
    assert options.parse_storage_options(pairs) == {
        "anon": False,
        "port": 22,
        "secret": "1234",
        "key": "a=b",
        "client_kwargs": {"verify": True},
    }


def test_versions_times_durations_and_sizes_are_read():
    assert options.parse_as_of("20240131") == 20240131
    assert options.parse_as_of("2024-01-31T10:00Z") == datetime(2024, 1, 31, 10, tzinfo=UTC)
    assert options.parse_as_of("2024-01-31-before-fix") == "2024-01-31-before-fix"
    assert options.parse_duration("1.5h") == timedelta(minutes=90)
    assert [options.parse_size(size) for size in ("9", "2MB", "1 GiB")] == [9, 2_000_000, 1 << 30]
