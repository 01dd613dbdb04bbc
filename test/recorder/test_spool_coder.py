import threading
import time

import pytest

from smart_recorder.core.batch import Batch
from smart_recorder.core.model import Message
from smart_recorder.hyperframe import chunks
from smart_recorder.hyperframe.codecs import CODECS, best
from smart_recorder.hyperframe.codecs.best import kernels
from smart_recorder.hyperframe.segment.reader import SegmentReader
from smart_recorder.hyperframe.subframe import decode_subframe
from smart_recorder.recorder import spool_coder
from smart_recorder.recorder.spool_coder import SpoolCoder

from support import independent, samples, sensors, wait_for
from support.bench import Bench

POINTS = samples.channel("/points", "sensor_msgs/PointCloud2")
NAMES = {codec.number: name for name, codec in CODECS.items()}


@pytest.fixture(scope="module")
def sweep():
    return sensors.spinning()


def codec_of(coder, data):
    """Codes one message, and checks that it comes back."""
    (subframe,) = coder.encode(Batch.of([Message(POINTS, 1, data, 1)]), time.monotonic())
    assert [message.data for message in decode_subframe(subframe.header, b"".join(subframe.body), POINTS)] == [data]
    return NAMES[subframe.header.codec]


@pytest.mark.parametrize("is_compiled", [True, False])
def test_the_spool_uses_best_by_default_and_its_clips_are_exact(tmp_path, monkeypatch, sweep, is_compiled):
    monkeypatch.setattr(spool_coder, "BEST_DEADLINE", 60)
    if not is_compiled:
        monkeypatch.setattr(kernels, "compiled", None)
        monkeypatch.setattr(chunks, "_planes", None)
    bench = Bench(tmp_path)
    bench.publish(POINTS, sweep)
    bench.event(1, 0.5)
    bench.advance(1)
    stored = [
        NAMES[subframe.header.codec]
        for segment in (SegmentReader(path).scan() for path in bench.output.segments())
        for frame in segment.frames
        for subframe, _ in segment.subframes(frame)
        if subframe.channel.topic == "/points"
    ]
    assert stored == ["best"]
    assert independent.payloads(bench.stop()[0])["/points"] == [sweep]


def test_a_fit_that_takes_long_holds_up_no_window(monkeypatch, sweep):
    may_end, fit_plan = threading.Event(), best.fit_plan
    monkeypatch.setattr(best, "fit_plan", lambda *arguments: may_end.wait(60) and fit_plan(*arguments))
    monkeypatch.setattr(spool_coder, "_DEADLINE", 60)
    coder = SpoolCoder("best", lambda: True)
    assert [codec_of(coder, sweep) for _ in range(3)] == ["fast"] * 3
    may_end.set()
    wait_for(lambda: codec_of(coder, sweep) == "best", "the fitted codec to be used")


def test_a_fault_in_best_loses_nothing(monkeypatch, sweep):
    monkeypatch.setattr(best, "fit_plan", lambda *_: 1 / 0)
    monkeypatch.setattr(spool_coder, "_DEADLINE", 60)
    coder = SpoolCoder("best", lambda: True)
    assert [codec_of(coder, sweep) for _ in range(3)] == ["fast"] * 3
