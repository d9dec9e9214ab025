import json
import os
import pty
import subprocess
import sys

import polars as pl
import pytest

from tests.cli.commands import run, storage_flags

SCRIPT = "CREATE TABLE t (id INT PRIMARY KEY, v STRING); INSERT INTO t VALUES (1, 'é;');"


def test_statements_run_on_any_storage_with_only_rows_on_stdout(location):
    arguments = ("sql", location.uri, f"{SCRIPT} SELECT * FROM t; SELECT 2 AS n", "--format", "csv")
    result = run(*arguments, *storage_flags(location))
    assert result.stdout.splitlines() == ["id,v", '1,"é;"', "n", "2"]
    assert result.stderr == "1 row, version 1\n"


def test_statements_come_from_a_file_or_standard_input(tmp_path):
    script = tmp_path / "script.sql"
    script.write_text(SCRIPT, "utf-8-sig")
    run("sql", tmp_path, "-f", script)
    result = run("sql", tmp_path, "--format", "json", input="SELECT 0; SELECT * FROM t")
    assert json.loads(result.stdout) == [{"id": 1, "v": "é;"}]
    run("sql", tmp_path, "SELECT v FROM t", "-o", tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").rows() == [("é;",)]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("SELECT * FROM nope", "error: There is no table 'nope'\n"),
        ("SELECT 1 / id FROM range(2)", "error: Division by zero\n"),
    ],
)
def test_a_failure_is_one_message_and_exit_code_1(tmp_path, statement, message):
    assert run("sql", tmp_path, statement, code=1).stderr == message


def test_bad_usage_and_bad_files_are_refused(tmp_path):
    script = tmp_path / "script.sql"
    script.write_text("SELECT 'é'", "utf-16")
    run("sql", tmp_path, "SELECT 1", "-f", script, code=2)
    assert "not UTF-8" in run("sql", tmp_path, "-f", script, code=1).stderr


def test_the_prompt_joins_lines_and_outlives_an_error(tmp_path):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"SELECT nope;\nSELECT 'a;\nb' || 'c'\n AS x;\nexit\n")
    command = [sys.executable, "-m", "lakehouse", "sql", tmp_path, "--format", "jsonl"]
    try:
        result = subprocess.run(command, stdin=terminal, capture_output=True, text=True, check=True)
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert "no column 'nope'" in result.stderr
    assert '{"x":"a;\\nbc"}' in result.stdout
