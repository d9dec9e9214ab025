"""Serves the pages with Waitress."""

import ipaddress
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from lakehouse.errors import LakehouseError
from lakehouse.extras import needs_extra

with needs_extra("ui"):
    from flask import Flask
    from waitress import wasyncore
    from waitress.server import create_server


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@contextmanager
def serving(app: Flask, host: str, port: int) -> Iterator[str]:
    """Serve from a thread, and give the URL."""
    is_ipv6 = ":" in host
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET
        )
    except OSError as error:
        raise LakehouseError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    # Waitress warns whenever a request waits for a thread, as a page's assets often do.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    channels: dict[int, object] = {}
    server = create_server(app, map=channels, sockets=[listener], max_request_body_size=1024)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield f"http://{f'[{host}]' if is_ipv6 else host}:{listener.getsockname()[1]}"
    finally:
        server.task_dispatcher.shutdown()
        # The loop ends when it has no channel, and only its own thread may close them.
        server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))
        thread.join()
