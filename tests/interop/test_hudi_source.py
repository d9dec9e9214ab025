import orjson
import polars as pl
import pytest

import lakehouse as lh
from lakehouse.connectors.importing.hudi_source import partitioning, require_stable_names
from timeline import connect

SCHEMA = pl.Schema({"id": pl.Int64, "day": pl.Date, "millis": pl.Int64, "city": pl.String})


def test_fields_that_hudi_formats_as_times_become_ranges():
    config = {"hoodie.keygen.timebased.output.dateformat": "yyyy/MM"}
    fields = {"city": "SIMPLE", "day": "TIMESTAMP", "millis": "TIMESTAMP", "a.b": "SIMPLE"}
    levels, notes = partitioning(config, fields, SCHEMA)
    assert levels == ["city", lh.Range("day", every="1mo")]
    assert ["'millis'" in notes[0], "'a.b'" in notes[1]] == [True, True]


def test_a_time_based_key_generator_applies_to_its_field():
    config = {"hoodie.table.keygenerator.type": "TIMESTAMP"}
    assert partitioning(config, {"day": ""}, SCHEMA) == ([lh.Range("day", every="1d")], [])


def with_history(folder, *versions):
    """Each version gives the ids of the fields inside a list of structs."""

    def record(ids, kind="int"):
        fields = [{"id": id, "name": name, "type": kind} for name, id in ids.items()]
        return {"type": "record", "fields": fields}

    schemas = [record({"a": 0}, {"type": "array", "element": record(ids)}) for ids in versions]
    (folder / ".hoodie" / ".schema").mkdir(parents=True)
    (folder / ".hoodie/.schema/2.schemacommit").write_bytes(orjson.dumps({"schemas": schemas}))
    (folder / ".hoodie/.schema/3.schemacommit.inflight").touch()
    return connect(folder)


@pytest.mark.parametrize("later", [{"b": 2}, {"a": 3}], ids=["renamed", "added again"])
def test_a_schema_change_that_the_reader_would_misread_is_refused(tmp_path, later):
    require_stable_names(with_history(tmp_path / "added", {"a": 2}, {"a": 2, "b": 3}))
    with pytest.raises(lh.DataError, match=f"column '{next(iter(later))}' was renamed or added"):
        require_stable_names(with_history(tmp_path / "changed", {"a": 2}, later))
