import itertools
import os
import threading

import pytest

from smart_recorder.config.schema import Spool
from smart_recorder.core.model import Message
from smart_recorder.hyperframe.packing import Window
from smart_recorder.recorder import packer, spool_coder
from smart_recorder.recorder.counters import Counters
from smart_recorder.recorder.spool_coder import SpoolCoder

from support import independent, samples, wait_for
from support.bench import SMALL, Bench, span, ticks


class Killed(BaseException):
    pass


def test_the_restorer_can_die_at_every_sync_and_nothing_is_lost_or_doubled(tmp_path, monkeypatch):
    bench = Bench(tmp_path, "output: {segment_time: 2}\nmin_restore_chunk: 0.7")
    for _ in range(2):
        bench.publish(SMALL, b"0")
        bench.advance(2.9, restore=False)
        bench.event(1, 0.5)
    bench.advance(1, restore=False)
    assert bench.session.close(10)
    # Each life gets through one sync more than the last, then fewer again, so that recovery is interrupted too.
    for deaths, allowed in enumerate(itertools.chain.from_iterable(range(n) for n in itertools.count(2, 3))):
        budget = iter(range(allowed))

        def sync(_, budget=budget):
            if next(budget, None) is None:
                raise Killed

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", sync)
            try:
                bench.start_restorer()
                clips = bench.finish()
                break
            except Killed:
                assert deaths < 500
    assert deaths > 20
    assert sorted(ticks(independent.runs(bench.root)[0] / "continuous", "/small")) == [0, 0, *span(0.1, 6.8)]
    assert [ticks(clip, "/large") for clip in clips] == [span(2, 3.5), span(4.9, 6.4)]
    assert len(independent.events(bench.root)) == 2


class SlowDisk:
    def __init__(self):
        self.ready, self.codecs = threading.Event(), []

    def write(self, run, window, subframes):
        self.ready.wait()
        self.codecs += [subframe.header.codec for subframe in subframes]

    def sync(self):
        pass

    end_run = sync


def window(*channels):
    return Window(0, 1, messages=[Message(channel, 0, os.urandom(50_000), 0, n) for n, channel in enumerate(channels)])


def test_short_of_disk_large_messages_go_before_small_ones_and_memory_is_bounded():
    disk, counters, large = SlowDisk(), Counters(), samples.channel("/large", large=True)
    subject, first_drops = packer.Packer(disk, Spool(max_queue=2_000_000), counters), {}
    for number in range(40):
        subject.submit("run", window(large, SMALL))
        assert subject.queued_bytes <= 2_000_000
        for counts in counters.snapshot():
            first_drops.setdefault(counts.topic, number)
    disk.ready.set()
    assert subject.close(10)
    assert first_drops["/large"] < first_drops["/small"]
    assert [counts.written + counts.dropped for counts in counters.snapshot()] == [40, 40]


@pytest.mark.parametrize(("disk_keeps_up", "last_codec"), [(True, 0), (False, 2)])
def test_short_of_cpu_it_compresses_less_unless_the_disk_is_behind_too(monkeypatch, disk_keeps_up, last_codec):
    disk, encode, gate = SlowDisk(), SpoolCoder.encode, threading.Semaphore(0)
    monkeypatch.setattr(spool_coder, "_DEADLINE", -1)
    monkeypatch.setattr(spool_coder, "BEST_DEADLINE", -1)
    monkeypatch.setattr(SpoolCoder, "encode", lambda *arguments: gate.acquire() and encode(*arguments))
    subject = packer.Packer(disk, Spool(), Counters())
    if disk_keeps_up:
        disk.ready.set()
    for number in range(1, 7):
        subject.submit("run", window(SMALL))
        gate.release()
        wait_for(
            lambda n=number: len(disk.codecs) == n if disk_keeps_up else subject._to_write.qsize() == n - 1,
            "the window",
        )
    disk.ready.set()
    assert subject.close(10)
    assert disk.codecs[-1] == last_codec
