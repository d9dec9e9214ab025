"""The commit log by itself, on each kind of storage."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.safety import hooks
from timeline import Damaged, Exists, Missing, Timeline, archive, clock, connect
from timeline.instant import seal, unseal


def create(location):
    log, first = Timeline.draft(connect(location.uri, location.options), "create", {}, {"n": 0})
    log.start(first)
    return log, first


def grow(timeline, instant, commits):
    for _ in range(commits):
        previous, instant = instant, instant.followed_by("add", {}, {"n": instant.state["n"] + 1})
        assert timeline.append(previous, instant)
    return instant


def test_a_folder_holds_one_timeline(location):
    storage = connect(location.uri, location.options)
    with pytest.raises(Missing):
        Timeline.open(storage)
    timeline, first = create(location)
    files = storage.files()
    with pytest.raises(Exists):
        create(location)
    assert storage.files() == files
    assert (Timeline.open(storage).table_id, timeline.newest()) == (timeline.table_id, first)


def test_a_version_has_one_winner_who_recognises_its_own_commit(location):
    timeline, first = create(location)
    ours, theirs = (first.followed_by("add", {}, {"n": 1}) for _ in range(2))
    assert [timeline.append(first, each) for each in (ours, theirs, ours)] == [True, False, True]
    timeline.storage.replace(timeline.paths.commit(1), replace(ours, state=None).encode())
    assert [timeline.append(first, each) for each in (ours, theirs)] == [True, False]


@pytest.mark.parametrize("kind", ["local", "memory"])
def test_racing_threads_lose_no_commit(request, kind):
    timeline, first = create(request.getfixturevalue(f"{kind}_location"))
    together = threading.Barrier(6)

    def add(commits):
        together.wait()
        known = first
        while commits:
            known = timeline.latest(known)
            commits -= timeline.append(
                known, known.followed_by("add", {}, {"n": known.state["n"] + 1})
            )

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, [20] * 6))
    assert timeline.newest().state == {"n": 120}


def test_any_known_commit_catches_up_across_folders(location, monkeypatch):
    hooks.small_shards(monkeypatch, 4)
    timeline, first = create(location)
    last = grow(timeline, first, 9)
    assert [timeline.latest(timeline.read(version)) for version in range(10)] == [last] * 10


def test_time_never_runs_backwards(memory_location, monkeypatch):
    timeline, first = create(memory_location)
    monkeypatch.setattr(clock, "now", lambda: first.time - clock.DAY)
    grow(timeline, first, 3)
    times = [instant.time for instant in archive.history(timeline, 0, 3)]
    assert times == sorted(set(times))
    assert [timeline.version_at(time, 0, 3) for time in (times[0] - 1, *times)] == [-1, 0, 1, 2, 3]


def test_opening_and_catching_up_cost_the_same_at_100_and_5000_commits(local_location, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    timeline, first = create(local_location)
    calls = hooks.record_storage_calls(monkeypatch)

    def costs(last):
        calls.clear()
        assert Timeline.open(timeline.storage).newest() == last
        opening = len(calls)
        assert timeline.latest(first) == last
        return opening, len(calls)

    young = grow(timeline, first, 100)
    assert costs(young) == costs(grow(timeline, young, 4900))


def test_expiry_keeps_the_history_and_the_pinned_states(location, monkeypatch):
    hooks.small_shards(monkeypatch, 4)
    time, (timeline, first) = hooks.Clock(monkeypatch), create(location)
    last = grow(timeline, first, 9)
    past = archive.history(timeline, 0, 9)
    for days in (0, 31):
        time.skip(days)
        archive.expire(timeline, past, oldest=6, keep={2})
        assert archive.history(timeline, 0, 9) == past
        assert [timeline.read_state(version).state["n"] for version in (2, 6)] == [2, 6]
        assert timeline.latest(first) == last
        with pytest.raises(Missing):
            timeline.read_state(5)


def test_a_commit_under_another_number_is_damage(memory_location):
    timeline, first = create(memory_location)
    timeline.storage.write(timeline.paths.commit(1), first.encode())
    with pytest.raises(Damaged, match="holds version 0"):
        timeline.newest()


def test_every_flipped_bit_and_every_cut_breaks_the_seal():
    data = seal({"version": 12, "state": ["é", None]})
    assert unseal(data, "file") == {"version": 12, "state": ["é", None]}
    for at in range(len(data)):
        flips = (data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :] for bit in range(8))
        for damaged in (data[:at], *flips):
            with pytest.raises(Damaged, match="file"):
                unseal(damaged, "file")
