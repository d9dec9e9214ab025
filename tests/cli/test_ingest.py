import io
import json

import polars as pl
import pytest

import lakehouse as lh
from lakehouse.connectors.files.staging import stage
from tests.cli.commands import rows, run, storage_flags


@pytest.fixture
def uri(tmp_path):
    uri = tmp_path / "t"
    run("ingest", uri, "--key", "id", "--precombine", "ts", input="id,ts,name\n007,5,a\n8,5,b\n")
    return uri


def test_it_creates_the_table_and_then_upserts(location):
    flags = storage_flags(location)
    first = "ID;Ts;Name\n007;5;a\n8;5;b\n"
    run("ingest", location.uri, "--key", "id", "--precombine", "ts", *flags, input=first)
    second = run("ingest", location.uri, "--json", *flags, input="id,ts,name\n007,6,c\n8,4,late\n")
    assert json.loads(second.stdout)["rows"] == 2
    assert rows("scan", location.uri, *flags) == [
        {"ID": "007", "Ts": 6, "Name": "c"},
        {"ID": "8", "Ts": 5, "Name": "b"},
    ]


def test_files_of_several_formats_are_one_commit_in_their_order(uri, tmp_path):
    (tmp_path / "a[1].tsv").write_text("name\tid\tts\nfirst\t9\t1\n")
    pl.DataFrame({"ID": ["9"], "ts": [1], "name": ["second"]}).write_parquet(tmp_path / "b*")
    third = '{"id": "9", "ts": 1, "name": "third"}'
    run("ingest", uri, tmp_path / "a[1].tsv", tmp_path / "b*", "-", input=third)
    assert rows("get", uri, "9") == [{"id": "9", "ts": 1, "name": "third"}]
    assert lh.open_table(str(uri)).history()["operation"].to_list().count("upsert") == 2


def test_a_name_left_out_keeps_its_value_and_a_null_is_stored(uri):
    run("ingest", uri, input='{"id": "007", "ts": 6}\n{"id": "8", "ts": 6, "name": null}\n')
    assert [row["name"] for row in rows("scan", uri)] == ["a", None]


def test_objects_with_different_names_are_one_commit(uri):
    version = lh.open_table(str(uri)).version
    content = '{"id": "1", "ts": 1, "name": "x"}\n{"id": "1", "ts": 2}\n{"id": "2", "name": "y"}'
    assert json.loads(run("ingest", uri, "--json", input=content).stdout)["version"] == version + 1
    assert rows("get", uri, 1, 2) == [
        {"id": "1", "ts": 2, "name": "x"},
        {"id": "2", "ts": None, "name": "y"},
    ]


def test_a_bad_later_file_writes_and_creates_nothing(uri, tmp_path):
    good, bad = tmp_path / "good.csv", tmp_path / "bad.csv"
    good.write_text("id,ts\n1,1\n")
    bad.write_text("id,ts\n2,2\n,3\n")
    before = rows("history", uri)
    assert "bad.csv, line 3" in run("ingest", uri, good, bad, code=1).stderr
    assert rows("history", uri) == before
    run("ingest", tmp_path / "new", good, bad, "--key", "id", code=1)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("flags", "content", "cause"),
    [
        ("--op-column op", "id,op\n1,u\n2,x\n", "not an operation"),
        ("--precombine ts --type ts=double", "id,ts\n1,1.5\n2,NaN\n", "NaN"),
        ("", f"id,ts\n{'k' * 20_000},1\n", "the limit is"),
    ],
    ids=["operation", "precombine", "long key"],
)
def test_rows_that_a_new_table_would_refuse_create_nothing(tmp_path, flags, content, cause):
    result = run("ingest", tmp_path / "new", "--key", "id", *flags.split(), input=content, code=1)
    assert cause in result.stderr
    assert not (tmp_path / "new").exists()


def test_a_failed_first_ingest_spares_the_table_that_another_writer_made(tmp_path, monkeypatch):
    def stage_and_race(*arguments, **options):
        lh.create_table(tmp_path, {"id": pl.Int64}, primary_key="id")
        return stage(*arguments, **options)

    monkeypatch.setattr("lakehouse.connectors.files.ingest.stage", stage_and_race)
    result = run("ingest", tmp_path, "--key", "id", "--op-column", "op", input="id,op\n1,x", code=1)
    assert "not an operation" in result.stderr
    assert lh.table_exists(tmp_path)


def test_unknown_columns_are_refused_ignored_or_added(uri):
    content = "id,ts,more\n8,9,1.5\n"
    assert "--unknown-columns" in run("ingest", uri, input=content, code=1).stderr
    run("ingest", uri, "--unknown-columns", "ignore", input=content)
    assert rows("get", uri, "8") == [{"id": "8", "ts": 9, "name": "b"}]
    run("ingest", uri, "--unknown-columns", "add", input=content)
    assert rows("get", uri, "8") == [{"id": "8", "ts": 9, "name": "b", "more": 1.5}]


def test_an_op_column_applies_changes(uri):
    run("ingest", uri, "--op-column", "op", input="Op,id,ts,name\nD,007,6,\nu,8,6,z\n")
    assert rows("scan", uri) == [{"id": "8", "ts": 6, "name": "z"}]


def test_options_define_a_new_table(tmp_path):
    definition = ["--key", "a,b", "--partition-by", "B", "--table-type", "cow"]
    types = ["--type", "a=string", "--type", "c=decimal(9,2)"]
    run("ingest", tmp_path, *definition, *types, input="a,b,c\n1,2,3.5\n")
    table = lh.open_table(str(tmp_path))
    assert (table.primary_key, table.partition_by, table.table_type) == (("a", "b"), ("b",), "cow")
    assert table.schema == {"a": pl.String, "b": pl.Int64, "c": pl.Decimal(9, 2)}


@pytest.mark.parametrize("flags", ["--key ts", "--precombine name", "--type id=bigint"])
def test_a_definition_that_differs_from_the_table_is_refused(uri, flags):
    assert flags.split()[0] in run("ingest", uri, *flags.split(), input="id\n1\n", code=1).stderr


def test_a_missing_key_option_or_file_is_named(uri, tmp_path):
    assert "--key" in run("ingest", tmp_path / "new", input="id\n1\n", code=1).stderr
    assert "nope.csv: no such file" in run("ingest", uri, tmp_path / "nope.csv", code=1).stderr
    cut = io.BytesIO()
    pl.DataFrame({"id": ["1"]}).write_parquet(cut)
    assert "Parquet" in run("ingest", uri, input=cut.getvalue()[:-9], code=1).stderr


@pytest.mark.parametrize("format", ["csv", "json", "jsonl", "parquet"])
def test_a_scan_piped_into_ingest_copies_the_rows(uri, tmp_path, format):
    names = ["=1+1", " a ", "", None]
    lh.open_table(str(uri)).upsert(
        [{"id": f"-k{at}", "ts": 1, "name": n} for at, n in enumerate(names)]
    )
    printed = run("scan", uri, "--format", format).stdout_bytes
    run("ingest", tmp_path / "copy", "--key", "id", input=printed)
    assert rows("scan", tmp_path / "copy") == rows("scan", uri)
