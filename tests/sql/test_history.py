"""Time travel, incremental reads and Hudi's procedures."""

from zoneinfo import ZoneInfo

import pytest

import lakehouse as lh

FIRST, SECOND = [(1, "a"), (2, "b")], [(1, "A"), (2, "b"), (3, "c")]
THIRD = [(1, "A"), (3, "c")]


@pytest.fixture
def table(catalog):
    catalog.sql("""
        CREATE TABLE t (id INT PRIMARY KEY, v STRING) TBLPROPERTIES (auto_compact = false);
        INSERT INTO t VALUES (1, 'a'), (2, 'b');
        INSERT INTO t VALUES (1, 'A'), (3, 'c');
        DELETE FROM t WHERE id = 2
    """)
    return catalog.table("t")


def test_a_version_is_named_by_number_savepoint_or_time(table, rows):
    table.savepoint("before", 2)
    time = table.history()["time"][1]
    tokyo = time.astimezone(ZoneInfo("Asia/Tokyo"))
    assert rows("SELECT * FROM t VERSION AS OF 1") == FIRST
    assert rows("SELECT x.* FROM t FOR VERSION AS OF 'before' x") == SECOND
    assert rows(f"SELECT * FROM t TIMESTAMP AS OF '{time.isoformat()}'") == FIRST
    assert rows(f"SELECT * FROM t TIMESTAMP AS OF '{f'{time:%Y%m%d%H%M%S%f}'[:-3]}'") == FIRST
    assert rows("SELECT * FROM t TIMESTAMP AS OF '299901010000'") == rows("SELECT * FROM t")
    assert (
        rows(f"SET TIME ZONE 'Asia/Tokyo'; SELECT * FROM t TIMESTAMP AS OF '{tokyo:%F %T.%f}'")
        == FIRST
    )
    assert rows("SELECT * FROM t TIMESTAMP AS OF now()") == THIRD
    assert rows("SELECT id FROM t VERSION AS OF 1 EXCEPT SELECT id FROM t") == [(2,)]
    with pytest.raises(lh.NotFoundError):
        rows("SELECT * FROM t VERSION AS OF 99")


def test_a_query_stays_on_the_version_at_which_it_ran(catalog, table):
    query = catalog.sql("SELECT count(*) FROM t")
    catalog.sql("DELETE FROM t")
    assert query.collect().item() == 2


def test_incremental_reads(table, rows):
    assert rows("SELECT * FROM hudi_table_changes('t', 'latest_state', 1)") == THIRD
    assert rows("SELECT * FROM hudi_table_changes(t, 'latest_state', 'earliest', '2')") == SECOND
    assert (
        rows("SELECT * FROM hudi_table_changes('t', 'latest_state', '20000101000000', 1)") == FIRST
    )
    assert rows("SELECT id, _change_type FROM hudi_table_changes('t', 'cdc', 2, 3)") == [
        (2, "delete")
    ]
    assert rows("SELECT * FROM hudi_query('t', 'snapshot')") == THIRD


def test_show_commits_lists_the_newest_first(catalog, table):
    commits = catalog.sql("CALL show_commits(table => 't', limit => 2)").collect()
    assert commits["version"].to_list() == [3, 2]
    assert catalog.sql("CALL system.show_commits('t')").collect().height == 4


def test_savepoints_are_made_restored_and_deleted(catalog, table, rows):
    assert rows("CALL create_savepoint(table => 't', commit_time => '1')") == [("v1", 1)]
    catalog.sql("CALL create_savepoint('t', 2, name => 'second')")
    assert rows("CALL show_savepoints(table => 't')") == [("second", 2), ("v1", 1)]
    assert (
        rows("CALL rollback_to_savepoint(table => 't', instant_time => '1'); SELECT * FROM t")
        == FIRST
    )
    assert rows("CALL rollback_to_savepoint('t', 'second'); SELECT * FROM t") == SECOND
    assert rows("CALL delete_savepoint('t', 1); CALL show_savepoints('t')") == [("second", 2)]
    with pytest.raises(lh.NotFoundError, match="savepoint"):
        catalog.sql("CALL rollback_to_savepoint('t', 3)")


def test_rollback_to_instant_undoes_the_commit_it_names(catalog, table, rows):
    with pytest.raises(lh.DefinitionError, match="only the latest write"):
        catalog.sql("CALL rollback_to_instant(table => 't', instant_time => '2')")
    table.compact(full=True)
    assert (
        rows("CALL rollback_to_instant(table => 't', instant_time => '3'); SELECT * FROM t")
        == SECOND
    )
    assert rows("CALL restore_to_instant('t', 1); SELECT * FROM t") == FIRST


def test_maintenance_procedures(catalog, table, rows):
    catalog.sql("CALL run_compaction(op => 'schedule', table => 't')")
    assert table.version == 3
    catalog.sql("CALL run_compaction('run', 't'); CALL run_clustering(table => 't', order => 'v')")
    assert table.files()["kind"].to_list() == ["base"]
    assert rows("CALL run_clean(table => 't'); SELECT * FROM t VERSION AS OF 1") == FIRST
    [(oldest, _, _)] = rows("CALL run_clean(table => 't', retain_commits => 2)")
    assert 1 < oldest <= 3
    assert rows("CALL run_clean(table => 't', hours_retained => 0); SELECT * FROM t") == THIRD
    with pytest.raises(lh.NotFoundError):
        rows("SELECT * FROM t VERSION AS OF 3")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("repair_deduplicate(table => 't')", "procedure repair_deduplicate"),
        ("show_commits()", "needs table"),
        ("run_clean(table => 't', dry => true)", "argument dry"),
        ("run_clean('t', true)", "argument number 2"),
        ("show_commits('t', -1)", "limit"),
    ],
)
def test_a_bad_call_is_refused(catalog, table, call, message):
    with pytest.raises(lh.DefinitionError, match=message):
        catalog.sql(f"CALL {call}")
