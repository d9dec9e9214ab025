import json
from datetime import date

import polars as pl
import pytest

import lakehouse as lh
from tests.cli.commands import rows, run, started

FIRST = [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}]
NEWEST = [{"id": 1, "name": "z"}]


@pytest.fixture
def table(tmp_path):
    schema = {"id": pl.Int64, "name": pl.String}
    table = lh.create_table(
        str(tmp_path / "t"), schema, primary_key="id", defaults={"name": "[x]"}, auto_compact=False
    )
    table.upsert(FIRST)
    table.upsert(NEWEST)
    table.delete([2])
    return table


def test_scan_selects_filters_limits_and_travels(table):
    assert rows("scan", table.uri) == NEWEST
    assert rows("scan", table.uri, "--as-of", 1, "--where", "id > 1", "--columns", "name") == [
        {"name": "b"}
    ]
    assert len(rows("scan", table.uri, "--as-of", 1, "--limit", 1)) == 1
    assert rows("scan", table.uri, "--as-of", "2999-01-01") == NEWEST


@pytest.mark.parametrize(
    "flags",
    [
        ("--columns", "nope"),
        ("--where", "nope = 1"),
        ("--where", "id = 1 nope"),
        ("--as-of", "nope"),
    ],
)
def test_scan_names_what_it_does_not_know(table, flags):
    result = run("scan", table.uri, *flags, "--format", "csv", code=1)
    assert "nope" in result.stderr
    assert result.stdout == ""


def test_get_reads_keys_by_their_types(table, tmp_path):
    assert rows("get", table.uri, 1, 2) == NEWEST
    assert rows("get", table.uri, 2, "--as-of", 1) == FIRST[1:]
    assert "'x' does not fit" in run("get", table.uri, "x", code=1).stderr
    uri = str(tmp_path / "composite")
    composite = lh.create_table(uri, {"a": pl.String, "b": pl.Date}, primary_key=["a", "b"])
    composite.upsert([{"a": "x,y", "b": date(2024, 1, 31)}])
    assert rows("get", uri, '"x,y",2024-01-31') == [{"a": "x,y", "b": "2024-01-31"}]
    run("get", uri, "x", code=2)


def test_changes_and_history(table):
    changed = rows("changes", table.uri, "--since", 1, "--until", 2)
    assert {(row["name"], row["_change_type"]) for row in changed} == {
        ("a", "update_preimage"),
        ("z", "update_postimage"),
    }
    assert [row["version"] for row in rows("history", table.uri, "--limit", 2)] == [2, 3]


def test_info_gives_the_definition_and_the_size(table):
    table.compact(full=True)
    facts = json.loads(run("info", table.uri, "--json").stdout)
    assert (facts["primary_key"], facts["rows"], facts["log_files"]) == (["id"], 1, 0)
    assert "[x]" in run("info", table.uri).stdout
    assert len(rows("info", table.uri, "--files")) == facts["files"]
    assert len(rows("info", table.uri, "--partitions")) == 1


def test_a_savepoint_outlives_cleaning_and_is_restored(table):
    assert "version 1" in run("savepoint", table.uri, "good", "--as-of", 1).stdout
    assert rows("savepoint", table.uri) == [{"name": "good", "version": 1}]
    run("compact", table.uri, "--full", "--clean", "--retain", 0)
    run("restore", table.uri, "good")
    assert rows("scan", table.uri) == FIRST
    run("savepoint", table.uri, "good", "--delete")
    run("restore", table.uri, "good", code=1)


def test_clean_deletes_what_its_dry_run_lists_and_nothing_by_default(table, tmp_path):
    table.compact(full=True)
    assert json.loads(run("clean", table.uri, "--json").stdout)["files"] == []
    listed = run("clean", table.uri, "--retain", 0, "--dry-run").stdout.splitlines()[:-1]
    paths = [tmp_path / "t" / path for path in listed]
    assert paths and all(path.exists() for path in paths)
    run("clean", table.uri, "--retain", 0)
    assert not any(path.exists() for path in paths)
    assert rows("scan", table.uri) == NEWEST


def test_a_damaged_file_fails_verify_and_scan(table, tmp_path):
    table.compact(full=True)
    run("verify", table.uri)
    path = table.files()["path"][0]
    (tmp_path / "t" / path).write_bytes(b"cut")
    assert path in run("verify", table.uri, code=1).stdout
    assert run("scan", table.uri, code=1).stderr.startswith("error: ")


def test_drop_asks_first(table):
    run("drop", table.uri, input="n\n", code=1)
    run("drop", table.uri, code=1)
    assert lh.table_exists(table.uri)
    run("drop", table.uri, "--yes")
    assert not lh.table_exists(table.uri)


@pytest.mark.parametrize(("format", "start"), [("csv", "id,name\n"), ("json", '[{"id":')])
def test_a_reader_that_leaves_early_causes_no_message_or_crash(table, format, start):
    table.upsert(pl.DataFrame({"id": range(1_000_000)}))
    with started("scan", table.uri, "--format", format) as process:
        assert process.stdout.read(len(start)) == start
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 1)
