"""Large input goes straight into the table's files, or if it is irregular, to disk first."""

import polars as pl
import pytest

import lakehouse as lh
from lakehouse.connectors.files import staging
from lakehouse.write import inputs
from tests.cli.commands import run
from tests.format.samples import rows_of, stored_files

ROWS = 1000
SCHEMA = {"id": pl.Int64, "n": pl.Int64, "note": pl.String}
CSV = "id,n,note\n" + "".join(f"{n % 900},{n},\n" for n in range(ROWS))
STORED = sorted((n % 900, n, None) for n in range(100, ROWS))


@pytest.fixture(autouse=True)
def spilled(monkeypatch):
    monkeypatch.setattr("lakehouse.connectors.files.blocks.BLOCK_BYTES", 512)
    monkeypatch.setattr(staging, "MEMORY_BYTES", 2000)
    monkeypatch.setattr(staging, "STREAM_FROM_BYTES", 2000)
    monkeypatch.setattr(inputs, "CHUNK_BYTES", 1000)
    parts, spill = [], staging._spill
    monkeypatch.setattr(staging, "_spill", lambda *given: parts.append(given) or spill(*given))
    return parts


def ingest(location, content, *flags, code=0):
    return run("ingest", location.uri, "--key", "id", *flags, input=content, code=code)


@pytest.mark.parametrize("exists", [True, False])
def test_regular_rows_are_one_commit_and_never_wait_on_disk(local_location, spilled, exists):
    if exists:
        local_location.create(SCHEMA)
    result = ingest(local_location, CSV + "2000,1, padded \n")
    table = local_location.open()
    assert rows_of(table) == [*STORED, (2000, 1, "padded")]
    assert table.history()["action"].to_list().count("deltacommit") == 1
    assert "line 1002: spaces" in result.stderr
    assert not spilled


@pytest.mark.parametrize("stored", [{}, {"id": pl.Int64}], ids=["new table", "new columns"])
@pytest.mark.parametrize(
    ("last", "types", "row"),
    [
        ("2000,007,", [pl.Int64, pl.String, pl.String], (2000, "007", None)),
        ("2000,1.5,", [pl.Int64, pl.Float64, pl.String], (2000, 1.5, None)),
        ("2000,1,5", [pl.Int64, pl.Int64, pl.Int64], (2000, 1, 5)),
    ],
)
def test_a_late_value_still_decides_the_type(local_location, spilled, stored, last, types, row):
    if stored:
        local_location.create(stored)
    ingest(local_location, f"{CSV}{last}\n", "--unknown-columns", "add")
    table = local_location.open()
    assert table.schema.dtypes() == types
    assert (len(found := rows_of(table)), found[-1]) == (901, row)
    assert len({path[:8] for path in stored_files(local_location) if "/" not in path}) == 1
    assert spilled


def test_a_new_table_appears_only_after_the_last_row_was_read(local_location, monkeypatch):
    seen, parts = [], staging._parts

    def watched(*given):
        for part in parts(*given):
            seen.append(lh.table_exists(local_location.uri))
            yield part

    monkeypatch.setattr(staging, "_parts", watched)
    ingest(local_location, CSV)
    assert set(seen) == {False}
    assert rows_of(local_location.open()) == STORED


def test_a_column_that_only_late_rows_have_can_be_the_precombine(local_location):
    lines = [f'{{"id":{n}}}\n' for n in range(ROWS)]
    ingest(local_location, "".join([*lines, '{"id":5,"n":1}\n']), "--precombine", "n")
    assert rows_of(local_location.open())[4:6] == [(4, None), (5, 1)]


def test_a_table_that_another_writer_creates_meanwhile_gets_the_rows(local_location, monkeypatch):
    typed = staging._typed

    def create_near_the_end(part, columns):
        if isinstance(part, pl.DataFrame) and ROWS - 1 in part["n"]:
            local_location.create(SCHEMA, exist_ok=True).upsert([{"id": 5000}])
        return typed(part, columns)

    monkeypatch.setattr(staging, "_typed", create_near_the_end)
    ingest(local_location, CSV)
    assert rows_of(local_location.open()) == [*STORED, (5000, None, None)]


def test_a_late_object_that_leaves_a_name_out_keeps_its_value(local_location):
    local_location.create({"id": pl.Int64, "n": pl.Int64})
    lines = [f'{{"id":{n},"n":{n}}}\n' for n in range(ROWS)]
    ingest(local_location, "".join([*lines, '{"id":5}\n']))
    assert rows_of(local_location.open()) == [(n, n) for n in range(ROWS)]


def test_a_bad_last_line_leaves_nothing_behind(local_location):
    assert "line 1002: the key" in ingest(local_location, CSV + ",1,x\n", code=1).stderr
    assert not stored_files(local_location)

    local_location.create(SCHEMA)
    before = stored_files(local_location)
    assert "line 1002: 'x'" in ingest(local_location, CSV + "1,x,x\n", code=1).stderr
    assert stored_files(local_location) == before


def test_a_write_that_must_start_over_gets_every_row_again(local_location, monkeypatch):
    table = local_location.create(SCHEMA)
    typed = staging._typed

    def alter_near_the_end(part, columns):
        if isinstance(part, pl.DataFrame) and ROWS - 1 in part["n"] and "more" not in table.schema:
            with table.alter() as change:
                change.add_column("more", pl.Int8, default=1)
        return typed(part, columns)

    monkeypatch.setattr(staging, "_typed", alter_near_the_end)
    ingest(local_location, CSV)
    assert rows_of(table) == [(*row, 1) for row in STORED]
