"""DDL on a real server: the table stays equal, and is copied only when it has to be."""

import pytest

import lakehouse as lh
from tests.connectors.mysql.servers import FLAVOURS

pytestmark = pytest.mark.services
both = pytest.mark.parametrize("flavour", FLAVOURS)

IN_PLACE = [
    "ALTER TABLE t ADD c INT",
    "ALTER TABLE t ADD COLUMN d VARCHAR(9) NOT NULL DEFAULT 'it''s\\n' COMMENT 'a, b' AFTER id",
    "ALTER TABLE t ADD (e DECIMAL(6,2) DEFAULT -1.5, f DATE DEFAULT '2020-02-03', g BOOL NOT NULL)",
    "ALTER TABLE t ADD h ENUM('x','y') NOT NULL FIRST, ADD i DOUBLE DEFAULT 0.1, ADD INDEX (a)",
    "ALTER TABLE t MODIFY h ENUM('x','y','z') NOT NULL, MODIFY d TEXT NOT NULL",
    "alter /* a comment */ table `t` drop column c, rename column E to `é ``x`",
    "ALTER TABLE t CHANGE a b INT, CHANGE b a VARCHAR(20)",
    "ALTER TABLE t MODIFY b BIGINT",
    "ALTER TABLE t MODIFY b SMALLINT",
    "ALTER TABLE t CHANGE id ident BIGINT",
    "ALTER TABLE t CHANGE ident id BIGINT",
    "ALTER TABLE t DROP g, ADD g CHAR(3) DEFAULT 'new'",
    "ALTER TABLE t DROP i, ADD i DOUBLE DEFAULT 0.1",
    "ALTER TABLE t MODIFY `é ``x` DECIMAL(12,4)",
    "ALTER TABLE t ADD k FLOAT DEFAULT 0.5, ADD m TINYINT DEFAULT 1",
    "ALTER TABLE t MODIFY k DOUBLE, MODIFY m TINYINT UNSIGNED",
    "/*!40000 ALTER TABLE t ADD j INT DEFAULT 4 */ /*!999999 , DROP f */",
    "ALTER TABLE t ENGINE=InnoDB, COMMENT='DROP a', ALTER j SET DEFAULT 5",
    "CREATE INDEX by_j ON t (j)",
    "OPTIMIZE TABLE t",
    "TRUNCATE t",
]
REWRITING = [
    "ALTER TABLE t ADD c DATETIME(6) DEFAULT CURRENT_TIMESTAMP(6)",
    "ALTER TABLE t ADD d INT AS (id + 1) STORED",
    "ALTER TABLE t ADD e DECIMAL(5,2) DEFAULT 1.255",
    "ALTER TABLE t MODIFY e DECIMAL(5,1)",
    "ALTER TABLE t MODIFY c DATETIME",
    "ALTER TABLE t ADD f INT NOT NULL AUTO_INCREMENT UNIQUE",
    "ALTER TABLE t DROP f",
    "SET sql_mode = ''; ALTER TABLE t MODIFY b VARCHAR(1)",
    "ALTER TABLE t PARTITION BY HASH (id) PARTITIONS 2; ALTER TABLE t TRUNCATE PARTITION p0",
    "CREATE TABLE u LIKE t; INSERT INTO u (id) VALUES (7); RENAME TABLE t TO old, u TO t",
    "DROP TABLE t; CREATE TABLE t (id INT PRIMARY KEY, z TEXT) SELECT 5 AS id, 'five' AS z",
]


@pytest.fixture(autouse=True)
def table(db, lake):
    db.run(
        "CREATE TABLE t (id INT PRIMARY KEY, a INT, b VARCHAR(9))",
        "INSERT INTO t VALUES (1, 10, 'one'), (2, NULL, 'two')",
    )
    lake.sync()


@both
def test_ddl_with_a_known_effect_is_followed_without_a_copy(db, lake, copies):
    for number, statement in enumerate(IN_PLACE):
        db.run(f"UPDATE t SET a = {number} LIMIT 1", statement)
        lake.check()
    assert copies() == 0


@both
def test_rows_between_ddl_are_read_under_the_columns_of_their_time(db, lake, copies):
    for number, statement in enumerate(IN_PLACE[:-1]):
        db.run(statement, f"UPDATE t SET a = {number} LIMIT 1")
    lake.check()
    assert copies() == 0


@both
def test_ddl_that_rewrites_rows_unlogged_leads_to_a_copy(db, lake):
    for number, statements in enumerate(REWRITING):
        db.run(*statements.split("; "), f"INSERT INTO t (id) VALUES ({100 + number})")
        lake.check()


def test_a_copy_takes_on_the_ddl_that_came_after_its_cause(db, lake, copies):
    db.run(REWRITING[0], "ALTER TABLE t CHANGE id ident BIGINT, DROP a", "UPDATE t SET b = 'x'")
    lake.check()
    assert copies() == 1


def test_ddl_on_other_tables_changes_nothing(db, lake, copies):
    version = lake.catalog.table("t").version
    db.run(
        f"CREATE DATABASE {db.name}_b",
        f"CREATE TABLE {db.name}_b.t (t INT)",
        f"ALTER TABLE {db.name}_b.t ADD c INT",
        f"TRUNCATE {db.name}_b.t",
        f"DROP DATABASE {db.name}_b",
        "CREATE TABLE T LIKE t",
        "DROP TABLE T",
    )
    lake.check()
    assert (copies(), lake.catalog.table("t").version) == (0, version)


def test_the_sessions_quoting_and_character_set_are_honoured(db, lake, copies):
    db.connection.set_character_set("latin1")
    db.run("SET sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES'")
    db.run("""ALTER TABLE "t" ADD "é" VARCHAR(9) DEFAULT 'ü\\'""")
    lake.check()
    assert copies() == 0


def test_an_alter_logged_in_two_phases_counts_once_and_only_if_it_commits(db, lake, copies):
    db.run("SET binlog_alter_two_phase = ON", "ALTER TABLE t ADD c INT DEFAULT 1, ALGORITHM=COPY")
    with pytest.raises(Exception, match="Duplicate"):
        db.run("ALTER TABLE t DROP a, ADD UNIQUE (c)")
    db.run("INSERT INTO t (id) VALUES (3)")
    lake.check()
    assert copies() == 0


def test_a_type_that_the_column_cannot_hold_stops_until_a_resnapshot(db, lake):
    db.run("INSERT INTO t VALUES (3, 30, 'three')")
    before = lake.source_rows()
    db.run("ALTER TABLE t MODIFY a VARCHAR(9)")
    for _ in range(2):
        with pytest.raises(lh.DefinitionError, match=r"'a' became varchar\(9\).*--resnapshot t"):
            lake.sync()
    assert lake.rows() == before
    lake.sync(resnapshot=["t"])
    lake.check()


def test_a_new_primary_key_stops_the_sync_until_the_table_is_dropped(db, lake):
    db.run("ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (b)")
    with pytest.raises(lh.DefinitionError, match=r"primary key \(b String\).*Drop the table"):
        lake.sync()
    lake.catalog.drop_table("t")
    lake.check()


@pytest.mark.parametrize("statement", ["DROP TABLE t", "ALTER TABLE t RENAME TO u"])
def test_a_table_that_is_gone_stops_the_sync_and_keeps_its_rows(db, lake, statement):
    before = lake.rows()
    db.run(statement)
    with pytest.raises(lh.NotFoundError, match="take it out of --tables"):
        lake.sync("t")
    assert lake.rows() == before


@pytest.mark.parametrize("change", ["ADD c INT", "MODIFY a BIGINT"])
def test_ddl_kept_out_of_the_binlog_is_noticed(db, lake, change):
    db.run("SET sql_log_bin = 0", f"ALTER TABLE t {change}", "SET sql_log_bin = 1")
    db.run("UPDATE t SET a = 1")
    with pytest.raises(lh.DefinitionError, match="not in the binlog"):
        lake.sync()
