import json
import signal
from urllib.request import ProxyHandler, build_opener

import pytest

import lakehouse as lh
from tests.cli.commands import run, started, storage_flags
from tests.connectors.compactor.tables import backlogged, break_timeline, log_files


@pytest.fixture
def catalog(tmp_path):
    return lh.Catalog(str(tmp_path))


def test_a_dry_run_prints_the_plan_that_a_real_run_carries_out(location):
    table = backlogged(lh.Catalog(location.uri, storage_options=location.options), "t")
    command = ["compact", table.uri, "--full", *storage_flags(location)]
    version = table.version
    assert "would" in run(*command, "--dry-run", "--clean", "--retain", 0).stdout
    assert table.version == version
    event = json.loads(run(*command, "--json", "--memory", "1GB").stdout)
    assert (event["event"], event["version"]) == ("compacted", table.version)
    assert log_files(table) == 0
    assert "nothing to compact" in run(*command).stdout


def test_a_broken_table_gives_code_1_after_the_others_are_done(catalog, tmp_path):
    backlogged(catalog, "broken")
    sound = backlogged(catalog, "sound")
    break_timeline(tmp_path / "broken")
    result = run("compact", catalog.uri, "--full", code=1)
    assert len(result.stderr.splitlines()) == 1
    assert "broken" in result.stderr
    assert log_files(sound) == 0


def test_two_watchers_run_beside_a_writer_serve_metrics_and_stop_on_a_signal(catalog):
    table = backlogged(catalog, "t")
    before = dict(table.scan().collect().rows())
    watch = ["compact", catalog.uri, "--watch", "--full", "--interval", 0.01, "--metrics-port", 0]
    with started(*watch, "--json") as first, started(*watch, "--clean") as second:
        url = json.loads(first.stdout.readline())["metrics"]
        assert url.startswith("http://127.0.0.1:")
        assert "INFO  watching" in second.stdout.readline()
        for n in range(100, 130):
            table.upsert([{"id": n, "n": n}, {"id": 0, "n": n}])
        second.send_signal(signal.SIGINT)
        text, errors = second.communicate()
        assert (second.returncode, errors) == (0, "")
        assert "ERROR" not in text
        table.upsert([{"id": 130, "n": 130}])
        while log_files(table):
            assert json.loads(first.stdout.readline())["level"] == "info"
        assert b"lakehouse_rounds_total" in build_opener(ProxyHandler({})).open(url).read()
        first.send_signal(signal.SIGTERM)
        assert json.loads(first.communicate()[0].splitlines()[-1])["event"] == "stopped"
        assert first.returncode == 0
    assert table.verify().ok
    written = {0: 129} | {n: n for n in range(100, 131)}
    assert sorted(table.scan().collect().rows()) == sorted((before | written).items())
