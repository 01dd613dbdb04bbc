import time

import pytest

from smart_recorder.restorer import hook_retries

import support
from support import wait_for
from support.bench import Bench

NAMES = ["low", "high", "middle"]


@pytest.fixture
def bench(tmp_path):
    """Its hook notes each call, and has failed for three clips. It succeeds for those that `allow` has named."""
    script = f"echo $0 >> {tmp_path}/calls; test -e {tmp_path}/allowed_${{0##*_}}"
    bench = Bench(tmp_path, f"on_clip: [sh, -c, '{script}']")
    for name, priority in zip(NAMES, (0, 100, 50), strict=True):
        bench.advance(2, restore=False)
        bench.event(0.5, 0, trigger=name, priority=priority)
    bench.advance(1, restore=False)
    assert bench.session.close(10)
    bench.restore(final=True)
    assert [line.rpartition("_")[2] for line in bench.restorer.close()] == NAMES
    assert sorted(calls(bench)) == sorted(NAMES)
    return bench


def calls(bench):
    """Since the last look."""
    path = bench.root.with_name("calls")
    lines = path.read_text().split()
    path.write_text("")
    return [line.rpartition("_")[2] for line in lines]


def allow(bench, *names):
    for name in names:
        bench.root.with_name(f"allowed_{name}").touch()


def test_finish_tries_each_failed_hook_once_by_priority_and_names_those_that_are_left(bench):
    assert all(run.journal.finished for run in bench.restorer._runs.values())
    config = bench.root.with_name("config.yaml")
    allow(bench, "low", "middle")
    result = support.run("finish", bench.root, "--config", config)
    assert (result.returncode, calls(bench)) == (1, ["high", "middle", "low"])
    assert "left unfinished: on_clip for" in result.stderr
    allow(bench, "high")
    for expected in ["high"], []:
        assert (support.run("finish", bench.root, "--config", config).returncode, calls(bench)) == (0, expected)


def test_rounds_come_ever_more_rarely_until_one_succeeds(bench, monkeypatch):
    now = [time.monotonic()]
    monkeypatch.setattr(hook_retries, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    bench.start_restorer()

    def after(seconds):
        now[0] += seconds
        wait_for(lambda: (bench.restorer.step(), not bench.restorer._hooks.is_running)[1], "the round")
        return calls(bench)

    whole = ["high", "middle", "low"]
    assert [after(seconds) for seconds in (0, 1.5, 1, 3.5, 1)] == [whole, [], whole, [], whole]
    assert (bench.restorer.snapshot.failed_hooks, bench.restorer.snapshot.pending_hooks) == (3, 3)
    allow(bench, *NAMES)
    assert [after(seconds) for seconds in (8.5, 1000)] == [whole, []]
    assert bench.restorer.snapshot.pending_hooks == 0
