import pytest

import lakehouse as lh


@pytest.fixture
def table(catalog):
    catalog.sql("""
        CREATE TABLE t (id INT PRIMARY KEY, a INT COMMENT 'first', b STRING)
        PARTITION BY RANGE (PARTITION 0 <= VALUES < 10);
        INSERT INTO t VALUES (1, 2, 'x')
    """)
    return catalog.table("t")


def test_columns_are_added_renamed_widened_and_dropped(table, rows):
    assert rows("""
        ALTER TABLE t ADD COLUMNS (c DOUBLE NOT NULL DEFAULT 1.5, d ARRAY<INT> COMMENT 'list');
        ALTER TABLE t ADD COLUMN IF NOT EXISTS C INT;
        ALTER TABLE t RENAME COLUMN A TO n;
        ALTER TABLE t ALTER COLUMN n TYPE BIGINT;
        ALTER TABLE t CHANGE COLUMN c cost DOUBLE COMMENT 'net';
        ALTER TABLE t DROP COLUMN IF EXISTS b, nope;
        ALTER TABLE t ALTER COLUMN n SET DEFAULT 7;
        ALTER TABLE t ALTER id COMMENT 'key';
        INSERT INTO t (id) VALUES (2);
        ALTER TABLE t ALTER COLUMN n DROP DEFAULT;
        INSERT INTO t (id) VALUES (3);
        SELECT * FROM t
    """) == [(1, 2, 1.5, None), (2, 7, 1.5, None), (3, None, 1.5, None)]
    described = {("id", "int", "key"), ("n", "bigint", "first"), ("cost", "double", "net")}
    assert set(rows("DESCRIBE t")) >= described


def test_ranges_are_added_and_dropped_with_their_rows(table, rows):
    assert rows("""
        ALTER TABLE t ADD RANGE PARTITION 10 <= VALUES < 20;
        ALTER TABLE t ADD IF NOT EXISTS RANGE PARTITION 10 <= VALUES <= 19;
        INSERT INTO t (id) VALUES (15);
        ALTER TABLE t DROP IF EXISTS RANGE PARTITION VALUE = 99;
        ALTER TABLE t DROP RANGE PARTITION 0 <= VALUES < 10;
        SELECT id FROM t
    """) == [(15,)]
    assert table.partition_by == (lh.Range("id", [(10, 20)]),)


def test_properties_are_set_and_unset(catalog, table, rows):
    catalog.sql("ALTER TABLE t SET TBLPROPERTIES (owner = 'me', 'target_file_bytes' = '1000000')")
    assert table.properties["target_file_bytes"] == 1_000_000
    assert rows("SHOW TBLPROPERTIES t ('owner')") == [("owner", "me")]
    assert rows("ALTER TABLE t UNSET TBLPROPERTIES ('owner'); SHOW TBLPROPERTIES t (owner)") == []


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("ADD COLUMNS (c INT, B INT)", "already has a column 'B'"),
        ("ADD COLUMN c INT AFTER a", "AFTER"),
        ("ADD COLUMN s.c INT", "nested field"),
        ("DROP COLUMNS (b, id)", "key column"),
        ("DROP COLUMN b CASCADE", "CASCADE"),
        ("RENAME COLUMN a TO B", "already has"),
        ("RENAME TO u", "RENAME TO"),
        ("ALTER COLUMN a TYPE TINYINT", "'a'"),
        ("ALTER COLUMN a SET NOT NULL", "SET NOT"),
        ("SET TBLPROPERTIES (primaryKey = 'a')", "primaryKey"),
    ],
)
def test_a_refused_change_commits_nothing(catalog, table, action, message):
    with pytest.raises(lh.DefinitionError, match=message):
        catalog.sql(f"ALTER TABLE t {action}")
    assert table.version == 1
