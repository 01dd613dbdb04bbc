import io
import random

import numpy as np
import pytest
from mcap.writer import Writer

from smart_recorder import Reader, StreamParser
from smart_recorder.clips.sinks import fill
from smart_recorder.core.model import Message
from smart_recorder.hyperframe import archive, bundling, shortening
from smart_recorder.hyperframe.repair import repair_segments
from smart_recorder.hyperframe.segment.reader import SegmentReader
from smart_recorder.sources import open_source

from support import row_samples, samples, segments, spec_reader
from support.make_golden import rows_of

SCENE = np.random.default_rng(0).integers(100, 140, (300, 400), np.uint8)


def pack(folder, messages, codec="best"):
    fill(archive.ArchiveWriter(folder, codec=codec), [message.channel for message in messages], messages)
    (path,) = folder.iterdir()
    return path


def mcap_size(messages):
    writer, ids = Writer(file := io.BytesIO()), {}
    writer.start("ros2")
    for message in messages:
        if message.channel not in ids:
            ids[message.channel] = writer.register_channel(message.channel.topic, "cdr", 0)
        writer.add_message(ids[message.channel], message.time, message.data, message.publish_time)
    writer.finish()
    return file.tell()


def relayed(size, topics, count):
    channels, contents = [samples.channel(f"/copy{n}") for n in range(topics)], random.Random(0)
    rows = [(channel, data) for data in map(contents.randbytes, [size] * count) for channel in channels]
    return [Message(channel, n, data, n, n) for n, (channel, data) in enumerate(rows)]


def scrolling():
    images = (samples.image(np.roll(SCENE, 7 * n, axis=0), "mono8") for n in range(9))
    return [Message(segments.IMAGE, n, data, n, n) for n, data in enumerate(images)]


@pytest.mark.parametrize(
    "make",
    [
        lambda: row_samples.slow_topics(5, 600, 60),
        lambda: row_samples.slow_topics(400, 2),
        lambda: relayed(300, 20, 20),
        lambda: relayed(50_000, 2, 8),
        lambda: relayed(20_000, 1, 9),
        scrolling,
    ],
)
def test_an_archive_is_whole_and_no_larger_than_an_mcap(tmp_path, make):
    path = pack(tmp_path, messages := make())
    assert segments.read(path) == (messages, [])
    assert spec_reader.read_segment(path) == rows_of(messages)
    assert 0.99 * path.stat().st_size <= mcap_size(messages)


def test_a_camera_that_freezes_is_noticed_at_once(tmp_path, monkeypatch):
    """Its top rows are the same from the start, but that is too little to make a bundle pay."""
    monkeypatch.setattr(archive, "BUNDLE_BYTES", 1)
    noise = np.random.default_rng(1).integers(-1, 2, (17, 300, 400))
    noise[:, :40] = noise[0, :40]
    pictures = (np.cumsum(noise, axis=2) + 9 * np.arange(400)).astype(np.uint8)[np.minimum(np.arange(24), 16)]
    images = (samples.image(picture, "mono8") for picture in pictures)
    path = pack(tmp_path, [Message(segments.IMAGE, samples.at(n / 8), data, 0) for n, data in enumerate(images)])
    assert [len(frame.entries) for frame in SegmentReader(path).scan().frames] == [8, 8, 1]


@pytest.mark.parametrize(("distinct", "frames"), [(400, 8), (20, 1)])
def test_a_long_window_is_cut_only_where_that_costs_little(tmp_path, distinct, frames):
    contents = [message.data for message in relayed(3000, 1, distinct)]
    messages = [Message(segments.TEXT, samples.at(n), contents[n % distinct], 0, n) for n in range(400)]
    assert len(SegmentReader(path := pack(tmp_path, messages)).scan().frames) == frames
    assert segments.read(path) == (messages, [])


@pytest.mark.parametrize("codec", ["none", "zstd", "fast"])
def test_only_best_makes_bundles(tmp_path, codec):
    frames = SegmentReader(pack(tmp_path, row_samples.slow_topics(), codec)).scan().frames
    assert {entry.share for frame in frames for entry in frame.entries} == {0}


@pytest.fixture
def packed(tmp_path, monkeypatch):
    """Four hyperframes of one bundle each."""
    monkeypatch.setattr(archive, "BUNDLE_BYTES", 1800)
    monkeypatch.setattr(shortening, "_PIECES", ())
    path = pack(tmp_path / "archive", messages := row_samples.slow_topics())
    frames = SegmentReader(path).scan().frames
    assert [(len(f.entries), len({entry.position for entry in f.entries})) for f in frames] == [(30, 1)] * 4
    return path, messages, frames


def test_topics_and_spans_are_read_out_of_bundles(packed):
    path, messages, frames = packed
    assert list(Reader(path).messages(topics=["/slow7"])) == messages[7::30]
    assert [frame.start for frame in SegmentReader(path).scan_between(samples.at(6), samples.at(7)).frames] == [
        frames[1].start
    ]
    assert list(SegmentReader(path).scan().read_batch(frames)) == StreamParser().feed(path.read_bytes()) == messages
    source = open_source(path)
    assert sorted((time, size) for _, time, size in source.sizes()) == [(m.time, 12) for m in messages]
    assert set(source.counts.values()) == {20}
    assert 0 <= sum(frame.entries[0].size for frame in frames) - source.stored_bytes.total() <= 4 * 30


def test_damage_costs_one_bundle_and_repair_keeps_the_rest(packed, tmp_path):
    path, messages, frames = packed
    content, victim = bytearray(path.read_bytes()), frames[1].entries[0]
    content[victim.position + victim.size - 1] ^= 1
    path.write_bytes(content)
    found, damage = segments.read(path)
    assert (found, len(damage)) == (messages[:150] + messages[300:], 30)
    repair = repair_segments(path, [path], tmp_path / "repaired.hyf")[0][path]
    assert (repair.recovered, repair.missing, repair.is_whole) == (450, 150, False)
    assert segments.read(tmp_path / "repaired.hyf") == (found, [])


@pytest.mark.parametrize("part", ["index", "definitions", "copy"])
def test_nothing_is_lost_with_an_index_or_the_definitions_and_a_copy_is_read_once(packed, tmp_path, part):
    path, messages, frames = packed
    content = bytearray(path.read_bytes())
    if part == "copy":
        content[frames[1].position : frames[1].position] = content[frames[0].position : frames[1].position]
    else:
        content[frames[1].position + 70 if part == "index" else frames[0].position - 9] ^= 1
    path.write_bytes(content)
    found, damage = segments.read(path)
    assert (found, bool(damage)) == (messages, True)
    assert repair_segments(path, [path], tmp_path / "repaired.hyf")[0][path].is_whole == (part != "copy")
    assert segments.read(tmp_path / "repaired.hyf") == (messages, [])


def test_bundles_of_one_instant_are_no_copies_and_stay_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(bundling, "BUNDLE_BYTES", 1800)
    path = pack(tmp_path, messages := row_samples.slow_topics(period=0))
    assert len({entry.position for entry in SegmentReader(path).scan().frames[0].entries}) == 4
    assert segments.read(path) == (messages, [])


def test_a_long_archive_that_is_cut_off_has_its_definitions_twice(tmp_path):
    path = pack(tmp_path, messages := relayed(200_000, 1, 1))
    reader, content = SegmentReader(path).scan(), bytearray(path.read_bytes())
    content[reader.frames[0].position - 9] ^= 1
    path.write_bytes(content[: reader.index_position])
    assert segments.read(path)[0] == messages
