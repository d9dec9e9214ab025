"""What S3 and its relatives do besides storing objects."""

import logging
import traceback
from dataclasses import replace
from datetime import timedelta

import fsspec
import polars as pl
import pytest

import lakehouse as lh
from tests.safety import hooks
from tests.safety.proxy import Proxy, refusal

SCHEMA = {"id": pl.Int64, "v": pl.Int64}
SECRETS = {"key": "AKIAOFTHETABLE", "secret": "wJalr/secret+of+the+table", "token": "token-Zm9v"}


@pytest.fixture
def proxy(s3_options):
    proxy = Proxy(s3_options["endpoint_url"])
    yield proxy
    proxy.close()


@pytest.fixture
def place(s3_location, proxy, monkeypatch):
    # The libraries' own retries only add seconds of waiting.
    monkeypatch.setattr(fsspec.get_filesystem_class("s3"), "retries", 2)
    once = {"retries": {"total_max_attempts": 1}}
    options = {"endpoint_url": proxy.endpoint, "config_kwargs": once, "skip_instance_cache": True}
    return replace(s3_location, options=options | SECRETS)


@pytest.fixture
def table(place):
    table = place.create(SCHEMA, auto_compact=False)
    table.upsert([{"id": 1, "v": 0}])
    return table


def rows(table):
    return table.scan().collect().sort("id").rows()


def increment(table):
    return table.update_where(pl.col("id") == 1, {"v": pl.col("v") + 1})


def is_commit(request):
    return request.kind == "CREATE" and request.path.endswith("-v2.json")


@pytest.mark.parametrize("reply", [None, refusal(500, "InternalError"), refusal(504, "Timeout")])
def test_a_commit_whose_reply_is_lost_is_made_once(table, place, proxy, reply):
    struck = proxy.misbehave(is_commit, lambda request: proxy.forward(request) and reply, times=1)
    assert increment(table).version == 2
    assert struck
    assert (rows(place.open()), table.version, table.verify().problems) == ([(1, 1)], 2, ())


def test_a_commit_that_landed_keeps_its_files_when_the_outcome_stays_unknown(table, place, proxy):
    def land_and_go_down(request):
        proxy.forward(request)
        proxy.misbehave(
            lambda each: each.path == request.path, lambda _: refusal(403, "AccessDenied")
        )

    proxy.misbehave(is_commit, land_and_go_down)
    with pytest.raises(lh.StorageError, match="may or may not be stored"):
        table.upsert([{"id": 2, "v": 0}], batch_id=("feed", 1))
    proxy.behave()
    assert table.upsert([{"id": 2, "v": 9}], batch_id=("feed", 1)).replayed
    assert (rows(place.open()), table.verify().problems) == ([(1, 0), (2, 0)], ())


@pytest.mark.parametrize(
    "reply", [refusal(409, "ConditionalRequestConflict"), refusal(503, "SlowDown")]
)
def test_a_commit_that_is_turned_away_for_a_while_is_tried_again(table, place, proxy, reply):
    struck = proxy.misbehave(is_commit, lambda _: reply, times=3)
    assert increment(table).version == 2
    assert (len(struck), rows(place.open())) == (3, [(1, 1)])


@pytest.mark.parametrize(
    "reply", [refusal(409, "ConditionalRequestConflict"), refusal(412, "PreconditionFailed")]
)
def test_the_loser_of_a_race_runs_again(table, s3_location, proxy, reply):
    proxy.misbehave(is_commit, lambda _: increment(s3_location.open()) and reply, times=1)
    assert (increment(table).version, rows(table)) == (3, [(1, 2)])


def test_endless_throttling_is_a_storage_error_that_changes_nothing(table, proxy):
    proxy.misbehave(lambda request: request.kind == "PUT", lambda _: refusal(503, "SlowDown"))
    with pytest.raises(lh.StorageError, match="cannot write"):
        increment(table)
    proxy.behave()
    assert (increment(table).version, rows(table)) == (2, [(1, 1)])


def test_a_refused_read_is_not_taken_for_a_missing_table(table, place, proxy):
    proxy.misbehave(lambda _: True, lambda _: refusal(403, "AccessDenied"))
    for action in (lambda: lh.table_exists(place.uri, place.options), lambda: table.version):
        with pytest.raises(lh.StorageError):
            action()


def test_a_stale_listing_hides_no_commit_and_costs_no_file(table, place, proxy):
    listings = {}

    def first_reply(request):
        return listings.setdefault(request.target, proxy.forward(request))

    proxy.misbehave(lambda request: request.kind == "LIST", first_reply)
    place.open().clean()
    for _ in range(12):
        increment(table)
    increment(place.open())
    assert rows(place.open()) == [(1, 13)]
    place.open().clean(timedelta(0))
    proxy.behave()
    assert (rows(place.open()), table.verify().problems) == ([(1, 13)], ())


def test_the_listing_cache_of_s3fs_hides_no_commit(s3_location):
    options = s3_location.options | {"use_listings_cache": True}
    table = replace(s3_location, options=options).create(SCHEMA)
    table._store.storage.fs.find(s3_location.uri)
    fsspec.filesystem("s3", **options).find(s3_location.uri)
    elsewhere = replace(s3_location, options=options | {"skip_instance_cache": True})
    elsewhere.open().upsert([{"id": 1, "v": 0}])
    assert rows(table) == [(1, 0)]


@pytest.mark.parametrize("answer", ["ignores", "refuses"])
def test_a_store_without_conditional_writes_needs_single_writer(table, place, proxy, answer):
    def unconditional(request):
        if answer == "refuses":
            return refusal(501, "NotImplemented")
        headers = {k: v for k, v in request.headers.items() if k != "if-none-match"}
        return proxy.forward(replace(request, headers=headers))

    proxy.misbehave(lambda request: request.kind == "CREATE", unconditional)
    for action in (lambda: increment(place.open()), lambda: place.child("new").create(SCHEMA)):
        with pytest.raises(lh.StorageError, match="single_writer=True"):
            action()
    assert not lh.table_exists(place.child("new").uri, place.options)
    assert rows(place.open()) == [(1, 0)]
    increment(lh.open_table(place.uri, place.options, single_writer=True))
    assert (rows(place.open()), table.verify().problems) == ([(1, 1)], ())


def test_a_delete_that_fails_for_one_key_is_an_error(table, proxy):
    table.overwrite([{"id": 2, "v": 0}])
    body = b"<DeleteResult><Error><Key>k</Key><Code>AccessDenied</Code></Error></DeleteResult>"
    proxy.misbehave(lambda request: request.kind == "POST", lambda _: (200, {}, body))
    with pytest.raises(lh.StorageError, match="AccessDenied"):
        table.clean(timedelta(0))
    proxy.behave()
    assert len(table.clean(timedelta(0)).files) == 1


@pytest.mark.parametrize("given_as", ["options", "client_kwargs", "environment"])
def test_polars_signs_with_the_credentials_of_s3fs(table, place, proxy, monkeypatch, given_as):
    names = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
    long_form = dict(zip(names, SECRETS.values(), strict=True))
    for name, value in long_form.items():
        monkeypatch.setenv(name.upper(), value if given_as == "environment" else "someone-else")
    given = {"options": SECRETS, "client_kwargs": {"client_kwargs": long_form}, "environment": {}}
    options = {name: value for name, value in place.options.items() if name not in SECRETS}
    proxy.requests.clear()
    assert rows(lh.open_table(place.uri, options | given[given_as])) == [(1, 0)]
    clients = {"botocore" in each.headers["user-agent"].lower() for each in proxy.requests}
    signers = {(each.access_key, each.headers["x-amz-security-token"]) for each in proxy.requests}
    assert (clients, signers) == ({True, False}, {(SECRETS["key"], SECRETS["token"])})


@pytest.mark.parametrize("refused", [".json", ".parquet"])
def test_credentials_reach_no_error_log_or_file(table, place, proxy, caplog, refused):
    caplog.set_level(logging.DEBUG, "lakehouse")
    stored = b"".join(request.body for request in proxy.requests).decode("latin-1")
    # S3 quotes the key and the token of a request whose signature it rejects.
    echo = f"{SECRETS['key']} x-amz-security-token:{SECRETS['token']}"
    texts = [stored, repr(table), table.uri]
    proxy.misbehave(
        lambda request: request.path.endswith(refused),
        lambda _: refusal(403, "SignatureDoesNotMatch", echo),
    )
    for action in (
        increment,
        lambda t: t.get([1]),
        lambda t: t.verify(),
        lambda t: t.insert([{"id": 5}]),
    ):
        with pytest.raises(lh.StorageError) as caught:
            action(place.open())
        texts += traceback.format_exception(caught.value)
    leaks = [text for text in [*texts, caplog.text] if any(s in text for s in SECRETS.values())]
    assert not leaks


def test_requests_for_each_small_operation(table, place, proxy, monkeypatch):
    hooks.Clock(monkeypatch)
    hooks.keep_logs_pending(monkeypatch)
    counted = {
        "open": proxy.kinds_during(place.open),
        "poll": proxy.kinds_during(lambda: table.version),
        "upsert": proxy.kinds_during(lambda: table.upsert([{"id": 1, "v": 1}])),
    }
    assert counted == {
        "open": ["GET", "GET", "LIST"],
        "poll": ["GET", "GET"],
        "upsert": ["CREATE", "GET", "GET", "PUT"],
    }


def test_a_scan_lists_no_data_folder_and_fetches_no_file_that_it_can_rule_out(place, proxy):
    table = place.create(SCHEMA, partition_by="v")
    table.upsert([{"id": key, "v": key} for key in range(4)])
    proxy.requests.clear()
    assert place.open().scan().filter(pl.col("v") == 2).collect().rows() == [(2, 2)]
    assert len({each.path for each in proxy.requests if each.path.endswith(".parquet")}) == 1
    assert all("_timeline" in each.target for each in proxy.requests if each.kind == "LIST")
