"""A MinIO server, for races that moto cannot judge."""

import os
import socket
import subprocess
import time
import uuid
from http.client import HTTPConnection

import fsspec
import pytest

from tests.conftest import Location

_START_SECONDS = 120


@pytest.fixture(scope="session")
def minio_options(tmp_path_factory, pytestconfig):
    folder = tmp_path_factory.mktemp("minio")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    options = {"endpoint_url": f"http://{address}", "key": "testing", "secret": "testing-secret"}
    settings = {"MINIO_ROOT_USER": options["key"], "MINIO_ROOT_PASSWORD": options["secret"]}
    settings |= dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off")
    command = [pytestconfig.rootpath / ".tools/minio/bin/minio", "server", folder / "data"]
    command += ["--address", address, "--certs-dir", folder / "certs", "--quiet"]
    with subprocess.Popen(command, env=os.environ | settings) as server:
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _is_ready(address):
                assert server.poll() is None and time.monotonic() < deadline, "MinIO did not start"
                time.sleep(0.1)
            fsspec.filesystem("s3", **options).mkdir("lake")
            yield options
        finally:
            server.kill()


def _is_ready(address):
    connection = HTTPConnection(address)
    try:
        connection.request("GET", "/minio/health/cluster")
        return connection.getresponse().status == 200
    except ConnectionError:
        return False
    finally:
        connection.close()


@pytest.fixture
def minio_location(minio_options):
    return Location(f"s3://lake/{uuid.uuid4().hex}", minio_options)


@pytest.fixture(params=["local", pytest.param("minio", marks=pytest.mark.services)])
def shared_location(request):
    """Storage on which processes can race."""
    return request.getfixturevalue(f"{request.param}_location")
