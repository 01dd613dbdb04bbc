"""What is on disk when a recording ends abruptly, or with work left."""

import itertools
import os
import time

import pytest

from smart_recorder import Reader

from support import independent, run, wait_for
from support.bench import Bench, span, ticks


@pytest.mark.parametrize("window", [0.2, 0.7])
def test_all_but_the_last_second_is_synced_at_every_moment(tmp_path, monkeypatch, window):
    synced, fsync = {}, os.fsync

    def note_sync(descriptor):
        status = os.fstat(descriptor)
        fsync(descriptor)
        synced[status.st_ino] = status.st_size

    def is_synced(path):
        status = path.stat()
        return synced.get(status.st_ino) == status.st_size

    monkeypatch.setattr(os, "fsync", note_sync)
    bench = Bench(tmp_path, f"spool: {{window: {window}}}")
    bench.advance(1, restore=False)
    for tick in range(11, 30):
        bench.advance(0.1, restore=False)
        wait_for(lambda: all(map(is_synced, bench.output.spool.glob("*.hyf"))), "a sync, with no more input")
        held = [int(message.data) for message in Reader(bench.output.spool, strict=False).messages("/small")]
        assert held[: tick - 9] == list(range(1, tick - 8))
    bench.stop()


@pytest.mark.parametrize("completed_by", ["finish", "next start"])
def test_a_clip_too_large_to_finish_is_named_and_completed_later(tmp_path, monkeypatch, completed_by):
    bench = Bench(tmp_path)
    bench.event(5, 200, trigger="big")
    bench.advance(20)
    assert bench.session.close(10)
    with monkeypatch.context() as patch:
        slow_clock = itertools.count(time.monotonic(), 0.02)  # so that one step cannot write the whole clip
        patch.setattr(time, "monotonic", lambda: next(slow_clock))
        assert bench.restorer.step(final=True)
        (left,) = bench.restorer.close()
    assert left.startswith("the 'big' clip")
    assert independent.clips(bench.root) == []

    if completed_by == "finish":
        result = run("finish", bench.root)
        assert (result.returncode, result.stdout.split()) == (0, list(map(str, independent.clips(bench.root))))
    else:
        bench.start_restorer()
        bench.finish()
    (clip,) = independent.clips(bench.root)
    assert ticks(clip, "/large") == span(0.1, 20)
    assert independent.clip_json(clip)["cut_short"]
