import threading
from contextlib import nullcontext
from datetime import timedelta

import polars as pl
import pytest

import lakehouse as lh
from lakehouse.connectors.compactor import events
from lakehouse.connectors.compactor.metrics import Metrics
from lakehouse.connectors.compactor.service import Policy, Service
from tests.connectors.compactor.tables import backlogged, break_timeline, log_files


@pytest.fixture
def catalog(tmp_path):
    return lh.Catalog(str(tmp_path))


class Rounds:
    """A service, run one round at a time."""

    def __init__(self, catalog, stop=None, progress=None, **policy):
        self.metrics = Metrics()
        self._seen = []
        self._service = Service(
            catalog.uri,
            Policy(full=True, **policy),
            self._seen.append,
            stop=stop,
            progress=progress,
        )

    def __call__(self, *kinds):
        self._seen.clear()
        self._service.run_round()
        for event in self._seen:
            self.metrics.record(event)
        return [(event.name, event.table) for event in self._seen if isinstance(event, kinds)]


def test_the_budget_goes_first_to_what_helps_readers_most_and_nobody_starves(catalog):
    large = backlogged(catalog, "a_large", rows=50_000, logs=1)
    busy = backlogged(catalog, "b_busy")
    rounds = Rounds(catalog, budget_bytes=1)
    kinds = events.Compacted, events.Deferred
    assert rounds(*kinds) == [("compacted", "b_busy"), ("deferred", "a_large")]
    busy.upsert([{"id": 1, "n": 1}])
    assert rounds(*kinds) == [("compacted", "a_large"), ("deferred", "b_busy")]
    assert log_files(large) == 0


def test_a_broken_table_does_not_hold_up_the_others(catalog, tmp_path):
    backlogged(catalog, "a")
    sound = backlogged(catalog, "b")
    break_timeline(tmp_path / "a")
    assert Rounds(catalog)(events.Failed, events.Compacted) == [("failed", "a"), ("compacted", "b")]
    assert log_files(sound) == 0


@pytest.mark.parametrize(("owner", "call"), [("Catalog", "list_tables"), ("Table", "compact")])
def test_it_carries_on_after_a_storage_error(catalog, monkeypatch, owner, call):
    def fail(*arguments, **options):
        raise lh.StorageError("the store is down")

    backlogged(catalog, "t")
    rounds = Rounds(catalog)
    with monkeypatch.context() as patch:
        patch.setattr(getattr(lh, owner), call, fail)
        assert len(rounds(events.Failed)) == 1
    assert rounds(events.Failed, events.Compacted) == [("compacted", "t")]


def test_it_follows_tables_that_come_go_and_come_again(catalog):
    rounds = Rounds(catalog)
    backlogged(catalog, "t")
    assert rounds(events.Compacted) == [("compacted", "t")]
    catalog.drop_table("t")
    again = backlogged(catalog, "t")
    rounds()
    rounds()
    assert log_files(again) == 0
    sample = rounds.metrics.registry.get_sample_value
    assert sample("lakehouse_compactions_total", {"table": "t"}) == 2
    assert sample("lakehouse_log_files", {"table": "t"}) == 0
    catalog.drop_table("t")
    assert rounds(events.Failed) == []
    assert sample("lakehouse_log_files", {"table": "t"}) is None


def test_an_idle_table_gets_no_commit(catalog):
    table = backlogged(catalog, "t")
    rounds = Rounds(catalog, retain=timedelta(0), expire_tombstones=timedelta(0))
    rounds()
    version = table.version
    assert rounds(events.Idle, events.Failed) == [("idle", "t")]
    assert table.version == version


def test_a_stop_leaves_a_compaction_without_harm(catalog):
    table = backlogged(catalog, "t")
    before, stop = table.scan().collect().sort("id"), threading.Event()
    rounds = Rounds(catalog, stop, lambda name: nullcontext(lambda done, total: stop.set()))
    assert rounds(events.Failed) == []
    assert table.verify().ok
    assert table.scan().collect().sort("id").equals(before)


def test_tombstones_expire_on_request(catalog):
    schema = {"id": pl.Int64, "ts": pl.Int64}
    table = catalog.create_table("t", schema, primary_key="id", precombine="ts")
    table.apply_changes([{"id": 1, "ts": 9, "op": "d"}], op_column="op")
    for age, rows in ((timedelta(days=1), 0), (timedelta(0), 1)):
        Rounds(catalog, expire_tombstones=age)()
        table.upsert([{"id": 1, "ts": 5}])
        assert table.scan().collect().height == rows


def test_a_published_table_is_kept_current_and_then_left_alone(catalog):
    table = backlogged(catalog, "t")
    location = table.publish("delta")
    table.upsert([{"id": 1, "n": -1}, {"id": 500, "n": -1}])
    rounds = Rounds(catalog, retain=timedelta(0))
    assert rounds(events.Published, events.Failed) == [("published", "t")]
    assert pl.read_delta(location).sort("id").equals(table.scan().collect().sort("id"))
    rounds()
    rounds()
    assert rounds(events.Published, events.Compacted, events.Failed) == []


def test_an_unforeseen_error_is_reported_without_credentials(catalog, monkeypatch):
    def fail(*arguments, **options):
        raise RuntimeError("cannot sign with hunter2")

    backlogged(catalog, "t")
    monkeypatch.setattr(lh.Table, "compact", fail)
    seen = []
    Service(catalog.uri, Policy(), seen.append, storage_options={"secret": "hunter2"}).run_round()
    errors = [event.error for event in seen if isinstance(event, events.Failed)]
    assert errors == ["RuntimeError('cannot sign with ***')"]
