import pickle

import polars as pl
import pytest

import lakehouse as lh
from tests.format.samples import rows_of, stored_files

SCHEMA = {"id": pl.Int64}


def test_a_catalog_is_a_folder_of_tables(location):
    catalog = lh.Catalog(location.uri, location.options)
    assert catalog.list_tables() == []
    catalog.create_table("orders", SCHEMA, primary_key="id").upsert([{"id": 1}])
    location.child("Städte 2.0").create(SCHEMA)
    location.child("folder/deeper").create(SCHEMA)
    assert catalog.list_tables() == ["Städte 2.0", "orders"]
    assert catalog.table_uri("orders") == location.child("orders").uri
    assert rows_of(pickle.loads(pickle.dumps(catalog)).table("orders")) == [(1,)]
    with pytest.raises(lh.AlreadyExistsError, match="orders"):
        catalog.create_table("orders", SCHEMA, primary_key="id")
    catalog.drop_table("orders")
    assert (catalog.table_exists("orders"), catalog.list_tables()) == (False, ["Städte 2.0"])
    for call in (catalog.table, catalog.drop_table):
        with pytest.raises(lh.NotFoundError, match="orders"):
            call("orders")


@pytest.mark.parametrize("name", ["", ".", "..", "../out", "a/b", "/abs", "a\n", "x" * 129, None])
def test_a_name_cannot_leave_the_folder(memory_location, name):
    catalog = lh.Catalog(memory_location.uri)
    for call in (catalog.table, catalog.drop_table, catalog.table_exists):
        with pytest.raises(lh.DefinitionError, match="no table name"):
            call(name)
    with pytest.raises(lh.DefinitionError, match="no table name"):
        catalog.create_table(name, SCHEMA, "id")
    assert stored_files(memory_location) == {}


def test_a_table_elsewhere_is_listed_and_keeps_its_files_when_dropped(memory_location):
    catalog, elsewhere = lh.Catalog(memory_location.child("lake").uri), memory_location.child("far")
    catalog.create_table("far", SCHEMA, "id", location=elsewhere.uri).upsert([{"id": 1}])
    assert (catalog.list_tables(), catalog.table("far").uri) == (["far"], elsewhere.uri)
    with pytest.raises(lh.AlreadyExistsError):
        catalog.create_table("far", SCHEMA, "id", location=memory_location.child("other").uri)
    catalog.drop_table("far")
    assert catalog.list_tables() == []
    assert rows_of(elsewhere.open()) == [(1,)]
