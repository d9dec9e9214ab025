import signal
import subprocess
import sys

import orjson
import polars as pl
import pytest
from typer.testing import CliRunner

import lakehouse as lh
from lakehouse.cli import app
from tests.interop.readers import FORMATS, assert_reads

ROWS = pl.DataFrame({"id": [1, 1, 2], "ts": [9, 5, 1], "region": ["eu", "us", "eu"]})


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture
def table(tmp_path):
    table = lh.create_table(tmp_path / "table", ROWS.schema, "id")
    table.upsert(ROWS)
    return table


@pytest.mark.parametrize("format", FORMATS)
def test_publish_prints_the_location_and_the_service_keeps_it_current(table, format):
    location = run("publish", table.uri, "--format", format).stdout.strip()
    table.delete([1])
    assert run("compact", table.uri).exit_code == 0
    assert_reads(format, location, table.scan().collect())


def test_publish_needs_a_known_format(table):
    assert run("publish", table.uri).exit_code == 2
    assert run("publish", table.uri, "--format", "orc").exit_code == 2


def test_import_fails_on_duplicates_and_counts_those_it_drops(tmp_path):
    ROWS.write_parquet(tmp_path / "s", partition_by="region")
    command = ("import", tmp_path / "s", tmp_path / "new", "--key", "id")
    refused = run(*command)
    assert refused.exit_code == 1
    assert "--key id,region keeps every row" in refused.stderr
    done = run(*command, "--deduplicate", "--precombine", "ts", "--partition-by", "")
    assert done.stdout.endswith(
        f"2 rows from parquet into {tmp_path}/new; dropped 1 duplicate row\n"
    )
    assert lh.open_table(tmp_path / "new").partition_by == ()


def test_replicate_takes_options_for_the_target_alone(table, s3_location):
    options = (f"--target-option={name}={value}" for name, value in s3_location.options.items())
    result = orjson.loads(run("replicate", table.uri, s3_location.uri, "--json", *options).stdout)
    assert (result["version"], result["files"]) == (s3_location.open().version, 1)


@pytest.mark.parametrize("diverges", [False, True])
def test_watch_follows_until_it_is_stopped_or_the_target_diverges(table, tmp_path, diverges):
    command = ["replicate", table.uri, tmp_path / "copy", "--watch", "--interval", "0.05"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-m", "lakehouse", *command], **pipes) as process:
        try:
            assert "at version 1" in process.stdout.readline()
            if diverges:
                lh.open_table(tmp_path / "copy").delete([2])
                assert "diverged" in process.stderr.readline()
            else:
                table.savepoint("s")
                assert "at version 2" in process.stdout.readline()
                process.send_signal(signal.SIGTERM)
            assert process.wait(60) == int(diverges)
        finally:
            process.kill()
