import logging
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl
import pytest

import lakehouse as lh
from tests.connectors.mysql.servers import FLAVOURS, PASSWORD, sync_command, wait_until

pytestmark = pytest.mark.services
both = pytest.mark.parametrize("flavour", FLAVOURS)


@pytest.fixture(autouse=True)
def table(db):
    db.run("CREATE TABLE t (id INT PRIMARY KEY, v TEXT)", "INSERT INTO t VALUES (1,'a'), (2,'b')")


@contextmanager
def setting(db, name, value):
    ((before,),) = db.run(f"SELECT @@global.{name}")
    db.run(f"SET GLOBAL {name} = {value}")
    try:
        yield
    finally:
        db.run(f"SET GLOBAL {name} = {before}")


@both
def test_inserts_updates_deletes_and_key_changes_arrive(db, lake):
    assert lake.sync() == 2
    db.run(
        "INSERT INTO t VALUES (3,'c'), (4,NULL)",
        "UPDATE t SET id = id + 1 ORDER BY id DESC",
        "DELETE FROM t WHERE id = 3",
        "REPLACE INTO t VALUES (4,'again')",
    )
    lake.sync()
    assert lake.rows() == [{"id": 2, "v": "a"}, {"id": 4, "v": "again"}, {"id": 5, "v": None}]


def test_a_restart_with_nothing_new_commits_nothing(lake):
    lake.sync()
    version = lake.catalog.table("t").version
    assert lake.sync() == 0
    assert lake.catalog.table("t").version == version


def test_a_table_added_later_is_copied_while_the_others_go_on(db, lake, copies):
    db.run("CREATE TABLE u (k CHAR(1) PRIMARY KEY) ENGINE=MyISAM", "CREATE VIEW w AS SELECT 1")
    lake.sync("t")
    db.run("INSERT INTO u VALUES ('x')", "DELETE FROM t WHERE id = 1")
    assert lake.sync() == 2
    db.run("INSERT INTO u VALUES ('y')")
    lake.check("u")
    lake.check("t")
    assert (copies(), lake.catalog.list_tables()) == (2, ["t", "u"])


def test_a_table_made_beforehand_keeps_its_partitioning(db, lake):
    schema = {"id": pl.Int64, "v": pl.String}
    lake.catalog.create_table("t", schema, primary_key="id", partition_by=[lh.Bucket("id", 2)])
    lake.sync()
    db.run("UPDATE t SET id = id + 10")
    lake.check()
    assert lake.catalog.table("t").partition_by == (lh.Bucket("id", 2),)


def test_rows_from_elsewhere_are_not_overwritten_unasked(lake):
    lake.catalog.create_table("t", {"id": pl.Int32}, primary_key="id").upsert([{"id": 9}])
    with pytest.raises(lh.DefinitionError, match="holds rows that are not from"):
        lake.sync()
    assert lake.rows() == [{"id": 9}]
    lake.sync(resnapshot=["t"])
    lake.check()


def test_work_that_is_rolled_back_never_shows(db, lake):
    db.run("CREATE TABLE plain (id INT PRIMARY KEY) ENGINE=MyISAM")
    lake.sync()
    # The MyISAM write makes the server log the undone rows, and then the rollback.
    db.run("BEGIN", "INSERT INTO t VALUES (3,'kept')", "SAVEPOINT `a b`")
    db.run("INSERT INTO t VALUES (4,'undone')", "INSERT INTO plain VALUES (1)")
    db.run("ROLLBACK TO `A B`", "INSERT INTO t VALUES (5,'kept')", "COMMIT")
    db.run("BEGIN", "DELETE FROM t", "INSERT INTO plain VALUES (2)", "ROLLBACK")
    lake.check()
    lake.check("plain")


@both
def test_xa_transactions_show_when_they_commit(db, lake, copies):
    def prepare(name, key):
        db.run(f"XA START '{name}'", f"INSERT INTO t VALUES ({key}, '')", f"XA END '{name}'")
        db.run(f"XA PREPARE '{name}'")

    lake.sync()
    for key, verb in ((3, "COMMIT"), (4, "ROLLBACK")):
        prepare("x", key)
        db.run(f"XA {verb} 'x'")
    db.run("XA START 'y'", "INSERT INTO t VALUES (5, '')", "XA END 'y'", "XA COMMIT 'y' ONE PHASE")
    lake.check()
    assert copies() == 1

    prepare("across a restart", 6)
    other = db.server.connect(database=db.name)
    other.cursor().execute("INSERT INTO t VALUES (7, '')")
    other.close()
    lake.sync()
    assert [row["id"] for row in lake.rows()] == [1, 2, 3, 5, 7]
    db.run("XA COMMIT 'across a restart'")
    lake.check()


@both
def test_compressed_events_are_read(db, lake, flavour, copies):
    lake.sync()
    name = "log_bin_compress" if flavour == "mariadb" else "binlog_transaction_compression"
    with setting(db, name, "ON"):
        db.reconnect()
        db.run("INSERT INTO t VALUES (3, REPEAT('x', 5000))", "UPDATE t SET id = id + 10")
        db.run(f"ALTER TABLE t ADD c INT COMMENT '{'x' * 500}'", "DELETE FROM t WHERE id = 13")
    lake.check()
    assert copies() == 1


def test_an_event_larger_than_a_packet_is_read(db, lake):
    db.run("ALTER TABLE t MODIFY v LONGTEXT", "UPDATE t SET v = REPEAT('x', 9000000) LIMIT 1")
    lake.sync()
    db.run("UPDATE t SET id = 3 WHERE id = 1")
    lake.check()


@both
def test_rotation_is_followed_whatever_each_files_checksum(db, lake):
    with lake.following() as level:
        level()
        db.run("INSERT INTO t VALUES (3,'c')", "FLUSH BINARY LOGS", "INSERT INTO t VALUES (4,'d')")
        with setting(db, "binlog_checksum", "NONE"):
            db.run("INSERT INTO t VALUES (5,'e')")
            level()
        db.run("INSERT INTO t VALUES (6,'f')")
        level()


def purge(db):
    def only_one_is_left():
        db.run(f"PURGE BINARY LOGS TO '{db.run('SHOW BINARY LOGS')[-1][0]}'")
        return len(db.run("SHOW BINARY LOGS")) == 1

    wait_until(only_one_is_left)


def test_a_quiet_table_moves_on_with_the_binlog_and_survives_a_purge(db, lake, copies):
    lake.sync()
    db.run("FLUSH BINARY LOGS")
    lake.sync()
    purge(db)
    db.run("DELETE FROM t WHERE id = 1")
    lake.check()
    assert copies() == 1


@both
def test_a_purged_binlog_stops_the_sync_until_a_resnapshot(db, lake):
    lake.sync()
    db.run("DELETE FROM t WHERE id = 1", "FLUSH BINARY LOGS")
    purge(db)
    with pytest.raises(lh.NotFoundError, match=r"was purged.*--resnapshot t"):
        lake.sync()
    lake.sync(resnapshot=["t"])
    lake.check()


def test_a_binlog_of_the_same_name_from_another_server_is_refused(db, lake):
    db.run("RESET MASTER")
    lake.sync()
    with setting(db, "server_id", 2):
        db.run("RESET MASTER", "UPDATE t SET v = REPEAT('x', 999)")
        with pytest.raises(lh.NotFoundError, match="another server, or the binlog was reset"):
            lake.sync()
    db.run("RESET MASTER")


@both
def test_the_sync_reconnects_after_a_killed_connection_a_shutdown_and_a_crash(db, lake, copies):
    with lake.following() as level:
        level()
        db.run("INSERT INTO t VALUES (3,'c')")
        level()
        for (number,) in db.run("SELECT id FROM information_schema.processlist WHERE user='sync'"):
            with suppress(Exception):  # it may have left by itself
                db.run(f"KILL {number}")
        db.run("INSERT INTO t VALUES (4,'d')")
        level()
        db.run("SHUTDOWN")
        db.server.process.wait()
        db.server.start()
        db.reconnect()
        db.run("DELETE FROM t WHERE id = 1")
        level()
        db.server.stop()
        db.server.start()
        db.reconnect()
        db.run("UPDATE t SET v = 'after'")
        level()
    assert copies() == 1


def test_a_restored_table_goes_on_from_its_restored_position(db, lake):
    lake.sync()
    table = lake.catalog.table("t")
    version = table.version
    db.run("ALTER TABLE t ADD c INT DEFAULT 1", "DELETE FROM t WHERE id = 1")
    lake.sync()
    table.restore(version)
    lake.check()


def test_a_sync_whose_table_another_has_moved_stops(db, lake):
    with pytest.raises(lh.ConflictError, match="another sync"), lake.following() as level:
        level()
        db.run("DELETE FROM t WHERE id = 2")
        level()
        lake.sync(resnapshot=["t"])
        db.run("DELETE FROM t")
        level()


def test_a_stop_during_the_copy_leaves_no_rows_and_no_position(lake, caplog):
    stop = threading.Event()
    caplog.set_level(logging.INFO, "lakehouse.connectors.mysql")
    caplog.handler.addFilter(stopper := lambda record: stop.set())
    try:
        assert lake.sync(stop=stop) == 0
    finally:
        caplog.handler.removeFilter(stopper)
    assert lake.catalog.table("t").last_batch("mysql") is None
    lake.check()


WRONG = [("binlog_format", "MIXED"), ("binlog_row_image", "MINIMAL")]


@pytest.mark.parametrize(("name", "value"), [*WRONG, ("binlog_row_metadata", "MINIMAL")])
def test_wrong_server_settings_are_named_before_anything_is_made(db, lake, name, value):
    with (
        setting(db, name, value),
        pytest.raises(lh.DefinitionError, match=rf"{name}=\w+ \(now {value}\)"),
    ):
        lake.sync()
    assert lake.catalog.list_tables() == []


@pytest.mark.parametrize(("name", "value"), WRONG)
def test_a_session_that_logs_too_little_stops_the_sync(db, lake, name, value):
    lake.sync()
    db.run(f"SET {name} = {value}", "UPDATE t SET id = 3 WHERE id = 1")
    with pytest.raises(lh.DefinitionError, match=rf"{name}.*--resnapshot t"):
        lake.sync()


def call_a_function_that_writes(db):
    db.run("CREATE FUNCTION f() RETURNS INT DETERMINISTIC BEGIN DELETE FROM t; RETURN 1; END")
    return lambda: db.run("SET binlog_format = STATEMENT", "SELECT f()")


@both
def test_rows_that_a_function_changed_unlogged_are_copied(db, lake):
    lake.sync()
    call_a_function_that_writes(db)()
    lake.check()
    assert lake.rows() == []


def test_a_copy_waits_for_the_transaction_that_caused_it_to_be_visible(db, lake):
    call = call_a_function_that_writes(db)
    # The server logs the transaction, and commits it only after waiting in vain for a replica.
    with (
        lake.following() as level,
        setting(db, "rpl_semi_sync_master_wait_point", "AFTER_SYNC"),
        setting(db, "rpl_semi_sync_master_timeout", 1500),
        setting(db, "rpl_semi_sync_master_enabled", "ON"),
    ):
        level()
        call()
        db.run("SET binlog_format = ROW", "INSERT INTO t VALUES (3, 'c')")
        wait_until(lambda: {"id": 3, "v": "c"} in lake.rows())
        assert len(lake.rows()) == 1


def test_a_missing_certificate_is_named(db, lake, tmp_path):
    db.url += f"?ssl_ca={tmp_path}/none.pem"
    with pytest.raises(lh.DefinitionError, match="ssl_ca does not exist"):
        lake.sync()


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ("(n INT)", "has no primary key"),
        ("(n INT PRIMARY KEY) WITH SYSTEM VERSIONING", "system-versioned"),
        ("(n INT PRIMARY KEY, FOREIGN KEY (n) REFERENCES t (id) ON DELETE CASCADE)", "cascading"),
    ],
)
def test_a_table_that_cannot_be_followed_is_refused_first(db, lake, definition, message):
    db.run(f"CREATE TABLE u {definition}")
    with pytest.raises(lh.DefinitionError, match=message):
        lake.sync()
    assert lake.catalog.list_tables() == []
    if message == "cascading":
        assert lake.sync(ignore_cascades=True) == 2


def test_missing_privileges_are_named(db, lake):
    db.run("CREATE USER reader@'127.0.0.1' IDENTIFIED BY 'pw'")
    db.run(f"GRANT SELECT ON {db.name}.* TO reader@'127.0.0.1'")
    db.url = db.url.replace("sync@", "reader:pw@")
    with pytest.raises(lh.StorageError, match="needs SELECT on the tables, REPLICATION SLAVE"):
        lake.sync()


@pytest.mark.parametrize("password", ["hunter2", "hunter2/x", "1/hunter2", "1#hunter2", "[hunter2"])
def test_a_wrong_or_unescaped_password_is_never_shown(db, lake, password):
    db.url = db.url.replace("sync@", f"sync:{password}@")
    with pytest.raises(lh.LakehouseError) as caught:
        lake.sync()
    assert "hunter2" not in str(caught.value)


@both
def test_with_ssl_ca_a_server_that_cannot_prove_its_name_is_refused(servers, db, lake):
    # MySQL makes itself a certificate that names no host; this MariaDB has no TLS at all.
    db.url += f"?ssl_ca={servers('mysql').folder}/data/ca.pem"
    with pytest.raises(lh.StorageError, match=r"SSL|certificate"):
        lake.sync()


def test_ddl_that_slips_into_the_start_of_a_copy_is_not_applied_twice(db, lake, monkeypatch):
    from lakehouse.connectors.mysql.server import Server

    query, pending = Server.query, ["ALTER TABLE t CHANGE v w TEXT, ADD v INT DEFAULT 1"]

    def interleaved(server, sql):
        if pending and sql.startswith("SELECT 1 FROM"):
            db.run(pending.pop())
        return query(server, sql)

    monkeypatch.setattr(Server, "query", interleaved)
    lake.check()
    assert not pending


def test_the_command_syncs_once_and_stores_no_password(db, lake):
    done = subprocess.run(
        sync_command(db, lake.path, "--tables", "t", "--once"), capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "Synced 2 rows.\n"), done.stderr
    stored = b"".join(path.read_bytes() for path in Path(lake.path).rglob("*") if path.is_file())
    assert PASSWORD[:6] not in done.stderr and PASSWORD[:6].encode() not in stored

    failed = subprocess.run(
        sync_command(db, lake.path, "--tables", "t,nope"), capture_output=True, text=True
    )
    assert failed.returncode == 1
    assert failed.stderr.startswith(f"error: the source has no table {db.name}.nope")


def test_the_example_runs(db, tmp_path):
    db.run(f"GRANT ALL ON {db.name}.* TO sync@'127.0.0.1'")
    example = Path(__file__).parents[3] / "examples/mysql_sync.py"
    done = subprocess.run(
        [sys.executable, example, db.url, tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "[(1, 'shipped', 'EUR'), (3, 'new', 'USD')]" in done.stdout
