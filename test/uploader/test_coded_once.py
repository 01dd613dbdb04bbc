"""A clip is packed from what the spool has coded already."""

import shutil

import pytest

from smart_recorder.bags.writer import BagWriter
from smart_recorder.clips.sinks import fill
from smart_recorder.hyperframe.codecs import best
from smart_recorder.hyperframe.segment.reader import SegmentReader
from smart_recorder.recorder import spool_coder
from smart_recorder.sources import open_source
from smart_recorder.uploader.packed_clip import PackedClip

from support import independent, run, samples, sensors
from support.bench import Bench

pytest.importorskip("obstore")

POINTS = samples.channel("/points", "sensor_msgs/PointCloud2")


@pytest.fixture(scope="module")
def sweeps():
    return [sensors.spinning(seed) for seed in range(2)]


@pytest.fixture
def bench(tmp_path, monkeypatch, sweeps):
    """Its one clip holds two sweeps of one time, which the spool has coded with `best`."""
    monkeypatch.setattr(spool_coder, "BEST_DEADLINE", 60)
    bench = Bench(tmp_path, "upload: {to: store, continuous: false}")
    for sweep in sweeps:
        bench.publish(POINTS, sweep)
    bench.event(1, 0.5)
    bench.advance(3)
    assert bench.session.close(10)
    return bench


def round_trip(bench, monkeypatch):
    """Returns the sweeps that come back from the store, and how many of them were coded for it."""
    coded, encode, pack = [], best.Encoder.__call__, PackedClip.pack

    def counting(self, payloads, raster):
        coded.extend([raster] if raster else [])
        return encode(self, payloads, raster)

    def counted_pack(*arguments):  # the preview codes samples too
        monkeypatch.setattr(best.Encoder, "__call__", counting)
        pack(*arguments)

    monkeypatch.setattr(PackedClip, "pack", counted_pack)
    folder = bench.root.parent
    assert run("upload", bench.root, "--config", folder / "config.yaml").returncode == 0
    (event,) = independent.events(bench.root)
    assert run("get", folder / "store", event["id"], "-o", folder / "bag").returncode == 0
    return independent.payloads(folder / "bag")["/points"], len(coded)


def test_clouds_are_not_coded_twice(bench, monkeypatch, sweeps):
    assert round_trip(bench, monkeypatch) == (sweeps, 0)


def test_a_message_that_was_changed_in_the_clip_is_sent_as_it_is_now(bench, monkeypatch, sweeps, tmp_path):
    (clip,) = independent.clips(bench.root)
    blurred = sweeps[0][:1000] + bytes(100) + sweeps[0][1100:]
    source = open_source(clip)
    edited = [message._replace(data=blurred) if message.data == sweeps[0] else message for message in source.messages()]
    fill(BagWriter(tmp_path / clip.name, clip.name), source.counts, edited)
    shutil.copytree(tmp_path / clip.name, clip, dirs_exist_ok=True)
    assert round_trip(bench, monkeypatch) == ([blurred, sweeps[1]], 1)


@pytest.mark.parametrize(("fault", "coded"), [("damaged", 1), ("pruned", 2), ("list", 2)])
def test_what_the_spool_no_longer_holds_is_coded_anew(bench, monkeypatch, sweeps, fault, coded):
    (segment,) = bench.output.segments()
    if fault == "damaged":
        (entry, _) = (
            entry for frame in SegmentReader(segment).scan().frames for entry in frame.entries if entry.size > 5000
        )
        content = bytearray(segment.read_bytes())
        content[entry.position + entry.size // 2] ^= 1
        segment.write_bytes(content)
    elif fault == "pruned":
        segment.unlink()
    else:
        next(bench.output.state.glob("*/coded/*")).write_text('{"a": 1')
    assert round_trip(bench, monkeypatch) == (sweeps, coded)
