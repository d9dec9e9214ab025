"""Every kind of storage keeps one contract, and tells no secret."""

import errno
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import certifi
import polars as pl
import pytest
from fsspec.implementations.local import LocalFileSystem

from tests.safety.proxy import Proxy, refusal
from timeline import Exists, Missing, Storage, StorageFailure, connect, redact


@pytest.fixture
def storage(location):
    return connect(location.uri, location.options)


def test_files_are_written_read_listed_and_deleted(storage):
    storage.write("a/b/one", b"12345")
    storage.replace("a/two", b"old")
    storage.replace("a/two", b"")
    assert (storage.read("a/b/one"), storage.read_range("a/b/one", 1, 3)) == (b"12345", b"23")
    assert storage.files() == {"a/b/one": 5, "a/two": 0}
    assert sorted(storage.children("a")) == ["b", "two"]
    storage.delete(["a/two", "a/never"])
    assert (storage.exists("a/two"), storage.exists("a/b/one")) == (False, True)
    assert pickle.loads(pickle.dumps(storage)).files() == {"a/b/one": 5}


def test_what_is_absent_is_missing_or_empty(storage):
    with pytest.raises(Missing):
        storage.read("a/one")
    assert (storage.files("a"), storage.children("a"), storage.first_file("a", 1)) == ({}, [], None)


@pytest.mark.parametrize("second", [b"second", b""])
def test_create_never_overwrites(storage, second):
    storage.create("a/one", b"first")
    with pytest.raises(Exists):
        storage.create("a/one", second)
    assert (storage.read("a/one"), storage.files()) == (b"first", {"a/one": 5})


def test_the_first_file_is_no_hidden_one(storage):
    for path in ("a/1/.tmp", "a/2/.tmp", "a/2/x", "a/2/y", "a/3/a"):
        storage.write(path, b"")
    assert storage.first_file("a", depth=2) == "a/2/x"


def test_no_call_expands_a_glob(storage):
    for path in ("t1/f", "t[1]/f", "t*/f"):
        storage.replace(path, path.encode())
    assert (storage.read("t[1]/f"), storage.files("t*")) == (b"t[1]/f", {"t*/f": 4})
    storage.delete(["t[1]/f", "t*/f"])
    assert storage.files() == {"t1/f": 4}


def test_a_missing_bucket_is_a_failure_and_not_a_missing_file(s3_options):
    with pytest.raises(StorageFailure, match="bucket"):
        connect("s3://no-such-bucket/table", s3_options).read("one")


def test_the_option_names_of_polars_are_refused_with_the_right_ones(s3_options):
    with pytest.raises(StorageFailure, match=r"'aws_region' is not.*region_name"):
        connect("s3://lake/table", s3_options | {"aws_region": "eu-west-1"})


@pytest.mark.parametrize("reply", [(400, "MissingContentMD5"), (501, "NotImplemented")])
def test_a_store_that_refuses_bulk_deletes_gets_single_ones(s3_location, reply):
    with closing(Proxy(s3_location.options["endpoint_url"])) as proxy:
        storage = connect(s3_location.uri, s3_location.options | {"endpoint_url": proxy.endpoint})
        for path in ("t1", "t[1]", "t2"):
            storage.write(path, b"")
        proxy.misbehave(lambda request: request.kind == "POST", lambda _: refusal(*reply))
        storage.delete(["t[1]", "t2", "never"])
        assert storage.files() == {"t1": 0}


@pytest.mark.parametrize("name", ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"])
def test_polars_follows_the_given_endpoint_over_the_environment(s3_location, monkeypatch, name):
    with closing(Proxy(s3_location.options["endpoint_url"])) as other:
        monkeypatch.setenv(name, other.endpoint)
        s3_location.create({"id": pl.Int64}).upsert([{"id": 1}])
        assert s3_location.open().scan().collect().rows() == [(1,)]
        assert not other.requests


@pytest.mark.parametrize(
    ("bucket", "options"),
    [
        ("lake", {"config_kwargs": {"s3": {"addressing_style": "virtual"}}}),
        ("lake", {"endpoint_url": "https://127.0.0.1"}),
        ("lake--use1-az4--x-s3", {}),
    ],
)
def test_what_only_s3fs_can_reach_is_not_left_to_polars(s3_options, monkeypatch, bucket, options):
    monkeypatch.setenv("AWS_CA_BUNDLE", certifi.where())
    assert connect(f"s3://{bucket}/t", s3_options | options).native_access() is None
    assert connect("s3://lake/t", s3_options).native_access() is not None


def test_threads_take_turns_on_a_driver_with_one_connection(tmp_path):
    connection = threading.Lock()

    class OneConnection(LocalFileSystem):
        protocol = ("sftp", "ssh")

        def pipe_file(self, path, value):
            assert connection.acquire(blocking=False)
            time.sleep(0.001)
            super().pipe_file(path, value)
            connection.release()

    storage = Storage(OneConnection(), str(tmp_path), "sftp://host/t", {}, True)
    storage.each(lambda name: storage.write(str(name), b""), range(16))
    assert len(storage.files()) == 16


def test_a_disk_without_hard_links_needs_a_single_writer(tmp_path, monkeypatch):
    def link(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr("os.link", link)
    with pytest.raises(StorageFailure):
        connect(tmp_path).create("one", b"first")
    alone = connect(tmp_path, single_writer=True)
    alone.create("one", b"first")
    with pytest.raises(Exists):
        alone.create("one", b"second")


@pytest.mark.parametrize("kind", ["local", "memory"])
def test_racing_creates_have_one_winner(request, kind):
    location = request.getfixturevalue(f"{kind}_location")
    storage, together = connect(location.uri, location.options), threading.Barrier(8)

    def create(name, racer):
        together.wait()
        try:
            storage.create(name, bytes([racer]) * 10_000)
        except Exists:
            return False
        return True

    with ThreadPoolExecutor(8) as pool:
        for name in map(str, range(25)):
            won = list(pool.map(create, [name] * 8, range(8)))
            assert (sum(won), storage.read(name)) == (1, bytes([won.index(True)]) * 10_000)


@pytest.mark.parametrize(
    ("text", "uri", "options"),
    [
        ("sftp://ann:hunter2@host/t", "", {}),
        ("login hunter2 failed", "sftp://ann:hunter2@host/t", {}),
        ("GET /t?X-Amz-Signature=hunter2&a=1", "", {}),
        ("bad key 'hunter2'", "", {"secret": "hunter2"}),
        ("token=hunter2", "", {"client_kwargs": {"aws_session_token": "hunter2"}}),
    ],
)
def test_secrets_are_masked(text, uri, options):
    assert redact(text, uri, options) == text.replace("hunter2", "***")


def test_a_bad_location_is_reported_without_its_password():
    with pytest.raises(StorageFailure) as caught:
        connect("nowhere://ann:hunter2@host/table")
    assert "hunter2" not in str(caught.value)
