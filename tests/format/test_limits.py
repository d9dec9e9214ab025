"""Input at each limit is taken, and input past it is refused."""

from functools import reduce

import polars as pl
import pytest

import lakehouse as lh
from lakehouse.format import limits


def columns(count):
    return {"id": pl.Int64} | {f"c{index}": pl.Int8 for index in range(count - 1)}


def nested(depth):
    return reduce(lambda inner, _: pl.List(inner), range(depth), pl.Int8())


DEFINITIONS = {
    "MAX_COLUMNS": lambda n: {"schema": columns(n)},
    "MAX_NAME_LENGTH": lambda n: {"schema": {"id": pl.Int64, "x" * n: pl.Int8}},
    "MAX_NESTING": lambda n: {"schema": {"id": pl.Int64, "v": nested(n)}},
    "MAX_KEY_COLUMNS": lambda n: {"schema": columns(n), "primary_key": list(columns(n))},
    "MAX_PARTITION_LEVELS": lambda n: {"schema": columns(n), "partition_by": list(columns(n))},
    "MAX_BUCKETS": lambda n: {"schema": columns(1), "partition_by": lh.Bucket("id", n)},
    "MAX_RANGES": lambda n: {
        "schema": columns(1),
        "partition_by": lh.Range("id", splits=range(n - 1)),
    },
    "MAX_NOTE_LENGTH": lambda n: {"schema": columns(1), "properties": {"p": "x" * (n - 1)}},
}


def test_every_limit_has_a_test():
    stated = {name for name in vars(limits) if name.startswith("MAX_")}
    assert stated == {*DEFINITIONS, "MAX_KEY_BYTES", "MAX_TABLETS_PER_WRITE"}


@pytest.mark.parametrize("name", DEFINITIONS)
def test_a_definition_may_reach_a_limit_but_not_pass_it(memory_location, name):
    limit = getattr(limits, name)
    with pytest.raises(lh.DefinitionError, match=str(limit)):
        memory_location.create(**DEFINITIONS[name](limit + 1))
    table = memory_location.create(**DEFINITIONS[name](limit))
    assert memory_location.open().schema == table.schema


def test_the_deepest_type_holds_values(memory_location):
    value = reduce(lambda inner, _: [inner], range(limits.MAX_NESTING), 1)
    table = memory_location.create({"id": pl.Int64, "v": nested(limits.MAX_NESTING)})
    table.upsert([{"id": 1, "v": value}])
    assert table.get(1).rows() == [(1, value)]


def test_a_key_is_limited_in_bytes(memory_location):
    table = memory_location.create({"id": pl.String})
    longest = "é" * (limits.MAX_KEY_BYTES // 2)
    table.upsert([{"id": longest}])
    with pytest.raises(lh.DataError, match=f"'id'.*{limits.MAX_KEY_BYTES}"):
        table.upsert([{"id": longest + "x"}])
    assert table.get(longest).height == 1


@pytest.mark.parametrize("table_type", ["mor", "cow"])
def test_a_write_into_too_many_tablets_is_refused(memory_location, table_type):
    table = memory_location.create({"id": pl.Int64}, partition_by="id", table_type=table_type)
    with pytest.raises(lh.DataError, match="coarser"):
        table.upsert(pl.select(id=pl.int_range(limits.MAX_TABLETS_PER_WRITE + 1)))
    assert table.version == 0


def test_names_and_notes_of_batches_and_savepoints_are_limited(memory_location):
    table = memory_location.create({"id": pl.Int64})
    name, note = "n" * limits.MAX_NAME_LENGTH, "x" * limits.MAX_NOTE_LENGTH
    for batch_id in ((name + "n", 1), (name, 1, note + "x"), (name, 2**63)):
        with pytest.raises(lh.DefinitionError, match="batch_id"):
            table.upsert([], batch_id=batch_id)
    with pytest.raises(lh.DefinitionError, match="savepoint"):
        table.savepoint(name + "n")
    table.upsert([], batch_id=(name, 2**63 - 1, note))
    table.savepoint(name)
    assert memory_location.open().last_batch(name).note == note
