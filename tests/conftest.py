"""Places for tables: local disk, memory and moto's S3 server."""

import logging
import os
import uuid
from dataclasses import dataclass, field

import fsspec
import pytest

import lakehouse as lh

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@dataclass(frozen=True)
class Location:
    uri: str
    options: dict = field(default_factory=dict)

    def create(self, schema, primary_key="id", **settings):
        return lh.create_table(
            self.uri, schema, primary_key, storage_options=self.options, **settings
        )

    def open(self):
        return lh.open_table(self.uri, self.options)

    def child(self, name):
        return Location(f"{self.uri}/{name}", self.options)


@pytest.fixture(scope="session")
def s3_options():
    """Storage options for a moto server that has the bucket `lake`."""
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    options = {"endpoint_url": endpoint, "key": "testing-key", "secret": "testing-secret"}
    fsspec.filesystem("s3", **options).mkdir("lake")
    yield options
    server.stop()


@pytest.fixture
def local_location(tmp_path):
    return Location(str(tmp_path / "table"))


@pytest.fixture
def memory_location():
    root = f"/{uuid.uuid4().hex}"
    yield Location(f"memory:/{root}/table")
    fs = fsspec.filesystem("memory")
    if fs.exists(root):
        fs.rm(root, recursive=True)


@pytest.fixture
def s3_location(s3_options):
    return Location(f"s3://lake/{uuid.uuid4().hex}/table", s3_options)


@pytest.fixture(params=["local", "memory", "s3"])
def location(request):
    return request.getfixturevalue(f"{request.param}_location")
