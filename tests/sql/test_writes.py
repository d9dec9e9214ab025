from datetime import UTC, datetime

import polars as pl
import pytest

import lakehouse as lh

START = [(1, 5, "a", "x"), (2, 5, "b", "x"), (3, 5, "c", "y"), (4, 5, "d", None)]


@pytest.fixture
def table(catalog):
    catalog.sql("""
        CREATE TABLE t (id INT, ts BIGINT, v STRING DEFAULT 'new') USING hudi
        PARTITIONED BY (p STRING)
        OPTIONS (type 'mor', primaryKey 'id', preCombineField 'ts');
        INSERT INTO t VALUES (1, 5, 'a', 'x'), (2, 5, 'b', 'x'), (3, 5, 'c', 'y'), (4, 5, 'd', null)
    """)
    return catalog.table("t")


@pytest.fixture
def after(table, rows):
    return lambda statement, **frames: rows(f"{statement}; SELECT * FROM t", **frames)


def test_insert_upserts_by_precombine_then_by_position(catalog, table, rows):
    result = catalog.sql(
        "INSERT INTO TABLE t VALUES (1, 4, 'late', 'x'), (2, 6, 'first', 'x'), "
        "(2, 6L, upper('last'), 'z')"
    )
    assert (result.version, result.rows) == (2, 3)
    assert rows("SELECT * FROM t WHERE id < 3") == [START[0], (2, 6, "LAST", "z")]


def test_a_column_left_out_keeps_its_value_and_default_resets_it(after):
    assert after("""
        INSERT INTO t (TS, id) VALUES (6, 1), (6, 5);
        INSERT INTO t VALUES (2, 6, DEFAULT, DEFAULT), (3, 6, 'given', 'y');
        INSERT INTO t PARTITION (p = 'q') BY NAME SELECT 7 AS ts, 4 AS id
    """) == [
        (1, 6, "a", "x"),
        (2, 6, "new", None),
        (3, 6, "given", "y"),
        (4, 7, "d", "q"),
        (5, 6, "new", None),
    ]


@pytest.mark.parametrize(
    "data",
    [
        pl.DataFrame,
        pl.LazyFrame,
        lambda d: pl.DataFrame(d).to_arrow(),
        lambda d: pl.DataFrame(d).to_pandas(),
        lambda d: pl.DataFrame(d).to_dicts(),
    ],
)
def test_insert_reads_frames_by_position(after, data):
    new = data({"a": [9], "b": [1], "c": ["v"], "d": ["p"]})
    assert after("WITH c AS (SELECT * FROM New) INSERT INTO t SELECT * FROM c", new=new)[-1] == (
        9,
        1,
        "v",
        "p",
    )


def test_timestamps_are_read_and_shown_in_the_sessions_zone(catalog, rows):
    assert rows("""
        CREATE TABLE u (id INT PRIMARY KEY, at TIMESTAMP);
        SET TIME ZONE 'Asia/Tokyo';
        INSERT INTO u VALUES (1, '2024-01-02 09:00:00');
        SELECT at FROM u
    """) == [(datetime(2024, 1, 2, tzinfo=UTC),)]
    assert catalog.sql("SELECT at FROM u").collect_schema()["at"].time_zone == "Asia/Tokyo"


def test_types_that_only_polars_has_are_read_and_written(catalog, rows):
    schema = {
        "id": pl.UInt64,
        "e": pl.Enum(["a", "b"]),
        "ns": pl.Datetime("ns"),
        "pair": pl.Array(pl.UInt8, 2),
    }
    catalog.create_table("u", schema, "id")
    catalog.sql("INSERT INTO u VALUES (18446744073709551615, 'a', '2024-01-02', array(1, 255))")
    catalog.sql("UPDATE u SET e = 'b' WHERE id = 18446744073709551615 AND e IN ('a', 'z')")
    assert catalog.sql("SELECT * FROM u").collect_schema() == schema
    found = rows("SELECT id - 1, upper(e), pair[1] + 1 FROM u WHERE ns > '2024-01-01' AND id > -1")
    assert found == [(2**64 - 2, "B", 256)]


@pytest.mark.parametrize(
    ("statement", "kept"),
    [
        ("INSERT OVERWRITE t VALUES (9, 0, 'n', 'x')", []),
        ("INSERT OVERWRITE TABLE t PARTITION (p = 'x') SELECT 9, 0, 'n'", [3, 4]),
        ("INSERT OVERWRITE t PARTITION (p = null) SELECT 9, 0, 'n'", [1, 2, 3]),
        ("INSERT OVERWRITE t PARTITION (p) VALUES (9, 0, 'n', 'y'), (9, 1, 'n', null)", [1, 2]),
        (
            "SET hoodie.datasource.overwrite.mode = DYNAMIC;"
            "INSERT OVERWRITE t SELECT 9, 0, 'n', 'y'",
            [1, 2, 4],
        ),
        (
            "SET spark.sql.sources.partitionOverwriteMode=static;"
            "INSERT OVERWRITE t PARTITION (p) SELECT 9, 0, 'n', 'y'",
            [],
        ),
        ("INSERT INTO t REPLACE WHERE id > 2 SELECT 9, 0, 'n', 'y'", [1, 2]),
    ],
)
def test_overwrite_replaces_what_it_names(after, statement, kept):
    assert [row[0] for row in after(statement)] == [*kept, 9]


def test_a_dynamic_overwrite_replaces_only_the_combinations_given(rows):
    assert rows("""
        CREATE TABLE u (id INT PRIMARY KEY) PARTITIONED BY (a INT, b INT);
        INSERT INTO u VALUES (1, 1, 1), (2, 1, null), (3, 2, 1), (4, 2, null);
        INSERT OVERWRITE u PARTITION (a, b) VALUES (5, 1, 1), (6, 2, null);
        INSERT OVERWRITE u PARTITION (a = 1, b) SELECT 7, 1 WHERE false;
        SELECT id FROM u
    """) == [(2,), (3,), (5,), (6,)]


def test_a_dynamic_overwrite_spares_the_partitions_of_a_column_that_it_does_not_name(rows):
    assert rows("""
        CREATE TABLE u (id INT PRIMARY KEY) PARTITIONED BY (a INT, b INT, bucket(2, id));
        INSERT INTO u VALUES (1, 1, 1), (2, 1, 2);
        INSERT OVERWRITE u PARTITION (a) VALUES (3, 1, 1);
        SELECT id FROM u
    """) == [(2,), (3,)]


def test_a_dynamic_overwrite_of_range_partitions_is_refused(catalog):
    catalog.sql("""
        CREATE TABLE u (id INT PRIMARY KEY, day DATE) PARTITIONED BY (days(day));
        SET spark.sql.sources.partitionOverwriteMode = dynamic
    """)
    with pytest.raises(lh.DefinitionError, match="REPLACE WHERE"):
        catalog.sql("INSERT OVERWRITE u VALUES (1, '2024-01-02')")


def test_a_partition_column_that_is_not_last_is_never_guessed_at(catalog, rows, caplog):
    catalog.sql("CREATE TABLE u (id INT PRIMARY KEY, p STRING, v STRING) PARTITIONED BY (p)")
    assert "keep the order" in caplog.text
    with pytest.raises(lh.DefinitionError, match="needs a column list"):
        catalog.sql("INSERT INTO u PARTITION (p) VALUES (1, 'v', 'p')")
    catalog.sql("INSERT INTO u PARTITION (p) (id, v, p) VALUES (1, 'v', 'p')")
    assert rows("SELECT * FROM u") == [(1, "p", "v")]


def test_an_arrow_stream_can_be_named_twice(rows):
    stream = pl.DataFrame({"n": [1]}).to_arrow().to_reader()
    assert rows("SELECT n FROM s UNION ALL SELECT n FROM s", s=stream) == [(1,), (1,)]


@pytest.mark.parametrize(
    ("statement", "kept"),
    [
        ("DELETE FROM t", []),
        ("DELETE FROM t WHERE false", [1, 2, 3, 4]),
        ("DELETE FROM t AS x WHERE x.p <> 'x'", [1, 2, 4]),
        ("DELETE FROM t WHERE id = (SELECT max(id) FROM t)", [1, 2, 3]),
        ("TRUNCATE TABLE t", []),
        ("TRUNCATE TABLE t PARTITION (p = 'x')", [3, 4]),
        ("ALTER TABLE t DROP IF EXISTS PARTITION (p = 'y'), PARTITION (p = null)", [1, 2]),
    ],
)
def test_deletes(after, statement, kept):
    assert [row[0] for row in after(statement)] == kept


def test_update_reads_the_old_row_and_may_lower_the_precombine_value(after):
    assert after("UPDATE t x SET x.v = p, P = v, ts = ts - 1 WHERE id = 1")[0] == (1, 4, "x", "a")
    assert after("UPDATE t SET v = DEFAULT, ts = (SELECT sum(ts) FROM t)")[0] == (1, 19, "new", "a")


def test_an_assigned_condition_needs_no_brackets(rows):
    assert rows("""
        CREATE TABLE u (id INT PRIMARY KEY, a BOOLEAN, b BOOLEAN, c BOOLEAN);
        INSERT INTO u (id) VALUES (1);
        UPDATE u SET a = id > 5 OR id = 1, b = id IS NULL;
        MERGE INTO u USING range(2) s ON u.id = s.id
        WHEN MATCHED THEN UPDATE SET c = s.id = 1 AND NOT b;
        SELECT * FROM u
    """) == [(1, True, False, True)]


def test_update_sets_fields_of_a_struct(rows):
    assert rows("""
        CREATE TABLE u (id INT PRIMARY KEY, s STRUCT<a: INT, b: STRUCT<c: INT, d: INT>>);
        INSERT INTO u VALUES (1, (1, (2, 3)));
        UPDATE u SET s.a = s.b.c, u.s.b.c = 9;
        SELECT s FROM u
    """) == [({"a": 2, "b": {"c": 9, "d": 3}},)]


def test_rows_that_were_replaced_or_do_not_match_cannot_fail_a_statement(catalog, after, rows):
    catalog.sql("UPDATE t SET ts = 0 WHERE id = 1; UPDATE t SET ts = 10 WHERE id = 1")
    assert rows("SELECT id FROM t WHERE 10 / ts = 1") == [(1,)]
    assert len(after("DELETE FROM t WHERE 10 / ts = 1")) == 3
    assert after("UPDATE t SET ts = 10 / (id - 2) WHERE id = 3")[1] == (3, 10, "c", "y")


def test_merge_applies_each_rows_first_clause_in_one_commit(table, after):
    assert after("""
        MERGE INTO t USING (VALUES (1, 'del'), (2, 'up'), (7, 'in'), (8, 'skip')) s(id, op)
        ON s.id = t.id
        WHEN MATCHED AND op = 'del' THEN DELETE
        WHEN MATCHED THEN UPDATE SET id = s.id, v = op, ts = 0
        WHEN NOT MATCHED AND op = 'in' THEN INSERT (t.id, ts) VALUES (id, 1)
        WHEN NOT MATCHED BY SOURCE AND id = 3 THEN UPDATE SET v = 'alone'
        WHEN NOT MATCHED BY SOURCE THEN DELETE
    """) == [(2, 0, "up", "x"), (3, 5, "alone", "y"), (7, 1, "new", None)]
    assert table.history().filter(pl.col("action") != "compaction").height == 3


def test_merge_keeps_the_greatest_precombine_among_new_rows_of_one_key(after):
    assert after("""
        MERGE INTO t USING (VALUES ('p', 'new', 7, 9), ('p', 'old', 6, 9)) s(p, v, ts, id)
        ON t.id = s.id WHEN NOT MATCHED THEN INSERT *
    """)[-1] == (9, 7, "new", "p")


def test_merge_joins_on_any_condition_and_may_read_its_target(after):
    assert [
        row[2]
        for row in after("""
        MERGE INTO t USING (SELECT p, max(v) AS top FROM t GROUP BY p) s ON t.p = s.p
        WHEN MATCHED THEN UPDATE SET v = top;
        MERGE INTO t USING (VALUES (3L), (3L), (null), (9999999999)) s(id) ON t.id = s.id
        WHEN MATCHED THEN DELETE
    """)
    ] == ["b", "b", "d"]


SOURCES = [
    "(1, 0, 'n', 'y'), (8, 1, '2', 'x'), (9, 0, 'n', 'x')",
    "(1, 0, '7', 'y'), (8, 1, 'no number', 'x')",
    "(1, 0, '7', 'y'), (1, 1, '8', 'x')",
    "(1, 0, '7', 'y'), (8, 2, '8', 'x'), (8, 1, '9', 'x')",
    "(1, 0, '7', 'y'), (null, 1, '8', 'x')",
]
ACTIONS = [
    "UPDATE SET * WHEN NOT MATCHED THEN INSERT *",
    "UPDATE SET ts = s.v, p = 'z', id = s.id",
    "UPDATE SET v = concat(t.v, s.v)",
]


@pytest.mark.parametrize("action", ACTIONS)
@pytest.mark.parametrize("source", SOURCES)
def test_a_merge_by_key_alone_does_what_the_join_does(catalog, table, rows, source, action):
    def outcome(on):
        try:
            result = catalog.sql(
                f"MERGE INTO t USING (VALUES {source}) s(id, ts, v, p) ON {on} "
                f"WHEN MATCHED THEN {action}"
            )
        except lh.DataError as error:
            return str(error)
        # Is the tombstone still there?
        table.upsert([{"id": 8, "ts": 0, "v": "late"}])
        return result.rows, result.skipped, rows("SELECT * FROM t")

    start = table.apply_changes([{"id": 8, "ts": 9, "op": "d"}]).version
    by_key = outcome("t.id = s.id")
    table.restore(start)
    assert by_key == outcome("t.id = s.id AND true")


def test_a_statement_that_loses_a_race_sees_the_winners_rows(catalog, table, rows, monkeypatch):
    modify = lh.Table.modify

    def raced(self, plan, keys=None):
        def plan_then_lose(stored):
            changes = plan(stored)
            if table.version == 1:
                table.upsert([{"id": 9, "ts": 100, "v": "winner", "p": "x"}])
            return changes

        return modify(self, plan_then_lose, keys)

    monkeypatch.setattr(lh.Table, "modify", raced)
    catalog.sql(
        "WITH c AS (SELECT max(ts) m FROM t) UPDATE t SET ts = (SELECT m FROM c) WHERE id = 1"
    )
    assert rows("SELECT ts FROM t WHERE id = 1") == [(100,)]


MERGE = "MERGE INTO t USING (VALUES (1, 7), (1, 8), (2, 9)) s(id, n) ON t.id = s.id"


@pytest.mark.parametrize(
    ("statement", "error", "message"),
    [
        ("INSERT INTO t VALUES (9, 1)", lh.DefinitionError, "2 values for 4 columns"),
        ("INSERT INTO t VALUES (9, 1, 'a', 'b'), (9)", lh.DefinitionError, "Row 2"),
        ("INSERT INTO t VALUES (9,, 1, 'a', 'b')", lh.DefinitionError, "Syntax error"),
        ("INSERT INTO t (id, nope) VALUES (9, 1)", lh.DefinitionError, "no column 'nope'"),
        ("INSERT INTO t (id, ID) VALUES (9, 1)", lh.DefinitionError, "twice"),
        ("INSERT INTO t (id) VALUES (true)", lh.DefinitionError, "'id' is int"),
        ("INSERT INTO t (id) VALUES (9), ('x')", lh.DataError, "'x' .* column 'id'"),
        ("INSERT INTO t (id) SELECT 3000000000", lh.DataError, "3000000000"),
        ("INSERT INTO t (id) VALUES (9), (null)", lh.DataError, "id"),
        (
            "INSERT INTO t PARTITION (v = 'a') SELECT 9, 1, 'p'",
            lh.DefinitionError,
            "not a partition",
        ),
        ("INSERT INTO t (id) VALUES (9) ON CONFLICT DO NOTHING", lh.DefinitionError, "CONFLICT"),
        ("UPDATE t SET id = 9", lh.DataError, "key column 'id'"),
        ("UPDATE t SET ts = 1, TS = 2", lh.DefinitionError, "two values"),
        ("UPDATE t SET v = 'z', ts = 6 / (id - 4)", lh.DataError, "Division by zero"),
        ("UPDATE t SET v = 'z' LIMIT 1", lh.DefinitionError, "LIMIT"),
        ("DELETE FROM t WHERE id", lh.DefinitionError, "not a condition"),
        ("DELETE FROM t WHERE", lh.DefinitionError, "Syntax error"),
        ("DELETE FROM t USING t u", lh.DefinitionError, "USING"),
        ("DELETE FROM t VERSION AS OF 1", lh.DefinitionError, "VERSION"),
        ("TRUNCATE TABLE t PARTITION (p)", lh.DefinitionError, "needs a value"),
        (f"{MERGE} WHEN MATCHED THEN UPDATE SET ts = n", lh.DataError, "key 1 to more than one"),
        (f"{MERGE} AND n = 9 WHEN MATCHED THEN UPDATE SET id = n", lh.DataError, "key column"),
        (f"{MERGE} WHEN NOT MATCHED THEN INSERT *", lh.DefinitionError, "column 'ts'"),
        (f"{MERGE} WHEN NOT MATCHED THEN DELETE", lh.DefinitionError, "NOT MATCHED THEN"),
        (f"{MERGE} WHEN MATCHED THEN DELETE WHEN MATCHED THEN DELETE", lh.DefinitionError, "last"),
    ],
)
def test_a_bad_write_names_its_cause_and_changes_nothing(catalog, table, statement, error, message):
    with pytest.raises(error, match=message):
        catalog.sql(statement)
    assert table.version == 1
