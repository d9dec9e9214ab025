"""moto's S3 on loopback, in a process of its own, behind a layer that counts and delays."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import fsspec

from benchmarks.child import SPAWN
from benchmarks.timing import timed

T = TypeVar("T")
BUCKET = "lake"
_START_SECONDS = 120


@dataclass(frozen=True)
class Traffic:
    milliseconds: float
    requests: int
    bytes: int  # Of the bodies, both ways.


@dataclass(frozen=True)
class SlowS3:
    options: dict[str, str]
    _totals: Any  # Requests and bytes so far.
    _delay: Any

    def watch(self, work: Callable[[], T], delay_seconds: float) -> tuple[Traffic, T]:
        """Requests outside `watch` are neither counted nor delayed."""
        self._totals[:], self._delay.value = (0, 0), delay_seconds
        took, outcome = timed(work)
        self._delay.value = 0
        return Traffic(took, *self._totals[:]), outcome


@contextmanager
def slow_s3() -> Iterator[SlowS3]:
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    totals, delay, ports = SPAWN.Array("q", 2), SPAWN.Value("d"), SPAWN.Queue()
    server = SPAWN.Process(target=_serve, args=(totals, delay, ports), daemon=True)
    server.start()
    try:
        endpoint = f"http://127.0.0.1:{ports.get(timeout=_START_SECONDS)}"
        options = {"endpoint_url": endpoint, "key": "benchmark", "secret": "benchmark"}
        fsspec.filesystem("s3", **options).mkdir(BUCKET)
        yield SlowS3(options, totals, delay)
    finally:
        server.terminate()
        server.join()


def _serve(totals: Any, delay: Any, ports: Any) -> None:
    from moto.server import create_backend_app
    from werkzeug import Request, Response
    from werkzeug.serving import make_server

    moto = create_backend_app("s3")

    def counting(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        time.sleep(delay.value)
        response = Response.from_app(moto, environ, buffered=True)
        with totals.get_lock():
            totals[0] += 1
            totals[1] += (Request(environ).content_length or 0) + len(response.get_data())
        return response(environ, start_response)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, counting, threaded=True)
    ports.put(server.server_port)
    server.serve_forever()
