import signal
import socket
from urllib.request import ProxyHandler, build_opener

import polars as pl
import pytest

from lakehouse.ui.app import create_app
from lakehouse.ui.tablets import MAX_BARS, tablet_bars
from tests.cli.commands import run, started
from tests.connectors.compactor.tables import break_timeline


@pytest.fixture
def client(catalog):
    return create_app(catalog, hosts=["Lake.example"]).test_client()


def test_names_and_values_stay_text(client):
    page = client.get("/tables/orders")
    assert page.status_code == 200
    assert "<img" not in page.text
    assert page.text.count("&lt;img src=x onerror=alert(1)&gt;{{7*7}}") > 20
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    missing = client.get("/tables/<img>")
    assert (missing.status_code, "<img" in missing.text) == (404, False)


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("127.0.0.1:8051", 200),
        ("[::1]:8051", 200),
        ("lake.example", 200),
        ("other.example:8051", 400),
        ("127.0.0.1.other.example", 400),
        ("other.example@localhost", 400),
    ],
)
def test_only_our_own_host_names_are_answered(client, catalog, host, status):
    page = client.get("/tables", headers={"Host": host})
    assert page.status_code == status
    assert (catalog.uri in page.text) == (status == 200)


def test_pages_only_read_and_only_inside_the_catalog(client, tmp_path):
    before = sorted(tmp_path.rglob("*"))
    assert "has no rows" in client.get("/tables/empty").text
    assert client.get("/tables/orders").status_code == 200
    assert client.post("/tables/orders").status_code == 405
    assert client.get("/tables/..%2Forders").status_code == 404
    assert sorted(tmp_path.rglob("*")) == before


def test_damage_spoils_only_what_depends_on_it(client, tmp_path):
    break_timeline(tmp_path / "empty")
    for path in (tmp_path / "orders").rglob("*.parquet"):
        path.unlink()
    assert client.get("/", follow_redirects=True).text.count('class="error"') == 1
    assert client.get("/tables/empty").status_code == 500
    page = client.get("/tables/orders")
    assert (page.status_code, page.text.count('class="error"')) == (200, 1)


def files(*rows):
    return pl.DataFrame(
        rows, ["tablet", "kind", "pending", "rows", "dead_rows", "bytes"], orient="row"
    )


def test_a_bar_splits_a_tablet_into_compacted_bytes_and_backlog():
    bars, _ = tablet_bars(
        files(
            ("b=10", "base", False, 100, 25, 800),
            ("b=10", "log", False, 10, 0, 200),
            (None, "log", True, 10, 0, 100),
            ("b=2", "base", False, 100, 0, 500),
        )
    )
    assert [(bar.tablet, bar.parts, bar.backlog) for bar in bars] == [
        ("b=2", (("base", 0, 50),), 0),
        ("b=10", (("base", 0, 60), ("log", 60, 20), ("dead", 80, 20)), 0.4),
        (None, (("pending", 0, 10),), 1),
    ]


def test_only_the_largest_tablets_are_drawn():
    bars, left_out = tablet_bars(
        files(*((f"b={n}", "base", False, 1, 0, n) for n in range(1, 101)))
    )
    assert (len(bars), left_out, bars[-1].bytes) == (MAX_BARS, 100 - MAX_BARS, 100)


def test_the_command_serves_on_loopback_until_sigterm(catalog):
    with started("ui", catalog.uri, "--port", 0) as process:
        url = process.stdout.readline().split()[-1]
        assert url.startswith("http://127.0.0.1:")
        assert b"orders" in build_opener(ProxyHandler({})).open(url).read()
        process.send_signal(signal.SIGTERM)
        assert (process.communicate()[1], process.returncode) == ("", 0)


def test_a_port_in_use_is_named(catalog):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"127.0.0.1:{port}" in run("ui", catalog.uri, "--port", port, code=1).stderr
