"""Data that is gone or doubled while every CRC holds."""

import json
import re
import shutil

import pytest

from smart_recorder import Reader, post_process
from smart_recorder.bags.writer import BagWriter
from smart_recorder.clips.sinks import fill
from smart_recorder.core.model import Message
from smart_recorder.hyperframe import archive
from smart_recorder.hyperframe.segment.names import list_segments
from smart_recorder.hyperframe.segment.reader import SegmentReader
from smart_recorder.hyperframe.segment.writer import SegmentWriter
from smart_recorder.sources import open_source

from support import ROOT, SECOND, independent, run, samples
from support.bags import braking_drive
from support.bench import Bench, write_config

CHANNELS = samples.channel("/a"), samples.channel("/b"), samples.channel("/c")


def status(*arguments):
    return run(*arguments).returncode


def counting(start=0):
    return [Message(CHANNELS[n % 3], samples.at(start + n / 6), b"%300d" % n, 0) for n in range(72)]


def write_archive(folder, start=0):
    fill(archive.ArchiveWriter(folder, codec="none", segment_size=7000), [], counting(start))
    return list_segments(folder)


@pytest.fixture(params=["linked", "without links"])
def segments(request, tmp_path, monkeypatch):
    if request.param != "linked":
        monkeypatch.setattr(archive, "SegmentWriter", lambda path, **_: SegmentWriter(path))
    paths = write_archive(tmp_path / "archive")
    assert (len(paths), Reader(tmp_path / "archive").damage) == (4, [])
    return paths


def places(path, block):
    frames = SegmentReader(path).scan().frames
    if block == "sub-frame":
        return [(entry.position, entry.position + entry.size) for frame in frames for entry in frame.entries]
    return [(f.position, f.entries[-1].position + f.entries[-1].size) for f in frames if f.entries]


def check_noticed_and_repaired(folder, *, expected=None):
    output = folder.with_name("repaired")
    shutil.rmtree(output, ignore_errors=True)
    assert (status("verify", folder), status("repair", folder, "-o", output), status("verify", output)) == (1, 1, 0)
    for source in (folder, output):
        found = [(m.time, m.channel.topic, m.data) for m in Reader(source, strict=False).messages()]
        assert len(found) == len(set(found))
    assert expected in (None, len(found))


@pytest.mark.parametrize("copies", [0, 2], ids=["cut out", "repeated"])
@pytest.mark.parametrize(("block", "size"), [("hyperframe", 6), ("sub-frame", 2)])
def test_any_block_that_is_cut_out_or_repeated_is_noticed(segments, block, size, copies):
    for path in (segments[0], segments[-1]):
        content, found = path.read_bytes(), places(path, block)
        for begin, end in (found[0], found[len(found) // 2], found[-1]):
            path.write_bytes(content[:begin] + content[begin:end] * copies + content[end:])
            check_noticed_and_repaired(path.parent, expected=72 if copies else 72 - size)
        path.write_bytes(content)


@pytest.mark.parametrize("number", [0, 1, -1])
@pytest.mark.parametrize("fault", ["missing", "renumbered", "copied", "swapped", "foreign"])
def test_any_segment_that_is_missing_or_misplaced_is_noticed(segments, tmp_path, fault, number):
    path, other = segments[number], segments[2]
    if fault in ("missing", "renumbered"):
        path.unlink()
        for sequence, rest in enumerate(list_segments(path.parent) if fault == "renumbered" else ()):
            rest.rename(rest.with_name(f"{sequence:08d}{rest.name[8:]}"))
        if (fault, number) == ("renumbered", 0):
            assert "first segment" in Reader(path.parent).damage[0]
    elif fault == "copied":
        shutil.copy(path, path.with_name(f"00000004{path.name[8:]}"))
    elif fault == "swapped":
        contents = path.read_bytes(), other.read_bytes()
        other.write_bytes(contents[0])
        path.write_bytes(contents[1])
    else:
        shutil.copy(write_archive(tmp_path / "other", start=100)[number], path)
    check_noticed_and_repaired(path.parent, expected=54 if fault in ("missing", "renumbered") else 72)


@pytest.mark.parametrize("number", [0, 1, -1])
def test_reading_a_span_notices_a_missing_segment(segments, number):
    span = samples.at(1), samples.at(20)
    assert open_source(segments[0].parent, span).damage == []
    segments[number].unlink()
    assert "missing" in open_source(segments[0].parent, span).damage[0]


def test_a_segment_that_a_file_manager_copied_is_noticed(segments):
    shutil.copy(segments[1], segments[1].with_name(f"{segments[1].stem} (1).hyf"))
    check_noticed_and_repaired(segments[1].parent, expected=72)


def test_repair_exits_0_if_only_an_index_was_damaged(segments, tmp_path):
    segments[1].write_bytes(segments[1].read_bytes().replace(b"FPYH", b"....", 1))
    assert status("repair", segments[1].parent, "-o", tmp_path / "new") == 0
    assert len(list(Reader(tmp_path / "new").messages())) == 72


@pytest.fixture
def spool(tmp_path):
    bench = Bench(tmp_path, "spool: {segment_size: 8kB, codec: none}")
    bench.advance(8, restore=False)
    assert bench.session.close(10)
    assert (len(bench.output.segments()) > 3, Reader(bench.output.spool).damage) == (True, [])
    return bench.output.spool


def test_a_pruned_spool_is_whole_but_one_with_a_gap_is_not(spool):
    list_segments(spool)[0].unlink()
    assert status("verify", spool) == 0
    list_segments(spool)[1].unlink()
    check_noticed_and_repaired(spool)


@pytest.mark.parametrize("number", [0, 1])
def test_a_hyperframe_cut_from_an_unclosed_segment_is_noticed(spool, number):
    first, *later = list_segments(spool)
    for path in later:
        path.unlink()
    content, found = first.read_bytes(), places(first, "hyperframe")
    first.write_bytes(content[: found[-1][1]])
    assert status("verify", spool) == 0
    first.write_bytes(content[: found[number][0]] + content[found[number][1] : found[-1][1]])
    assert (status("verify", spool), status("verify", first)) == (1, 1)


def test_a_spool_with_drops_and_a_restart_is_whole(tmp_path):
    bench = Bench(tmp_path, "spool: {segment_size: 8kB}")
    bench.advance(1, restore=False)
    packer = bench.session.packer
    bench.settle = lambda: None
    packer._charge(10**12)  # as when the disk stalls
    bench.advance(2, restore=False)
    packer._charge(-(10**12))
    bench.advance(1, restore=False)
    assert bench.session.close(10)
    bench.start_recorder("second")
    bench.advance(1, restore=False)
    assert bench.session.close(10)
    reader = Reader(bench.output.spool)
    assert len(list(reader.messages("/small"))) < 40
    assert reader.damage == []


def test_a_stored_spool_is_whole():
    assert Reader(ROOT / "test/restorer/golden/0.1.0_power_cut/spool").damage == []


@pytest.mark.parametrize("fault", ["replaced by a later file", "overwritten", "counts fewer", "topics miscounted"])
def test_a_bag_must_hold_what_its_metadata_says(tmp_path, fault):
    fill(BagWriter(tmp_path, "bag", max_time=4 * SECOND), [], counting())
    metadata = tmp_path / "metadata.yaml"
    assert Reader(tmp_path).damage == []
    if fault == "replaced by a later file":
        (tmp_path / "bag_0.mcap").rename(tmp_path / "bag_3.mcap")
    elif fault == "overwritten":
        shutil.copy(tmp_path / "bag_0.mcap", tmp_path / "bag_1.mcap")
    elif fault == "counts fewer":
        metadata.write_text(metadata.read_text().replace("message_count: 72", "message_count: 70"))
    else:
        metadata.write_text(metadata.read_text().replace("name: /a", "name: /d"))
    assert status("verify", tmp_path) == 1


@pytest.mark.parametrize("fault", ["clip count", r"clips/.*/metadata", "clip.json", "continuous/metadata", "events"])
def test_a_run_must_have_its_files_and_counts(tmp_path, fault):
    bench = Bench(tmp_path)
    bench.advance(2)
    bench.event(1, 1)
    bench.advance(2)
    (clip,) = bench.stop()
    (folder,) = independent.runs(bench.root)
    assert status("verify", folder) == 0
    if fault == "clip count":
        manifest = independent.clip_json(clip)
        manifest["topics"]["/large"]["kept"] += 1
        (clip / "clip.json").write_text(json.dumps(manifest))
        assert status("verify", clip) == 1
    else:
        next(path for path in folder.rglob("*") if re.search(fault, str(path.relative_to(folder)))).unlink()
    assert status("verify", folder) == 1


@pytest.mark.parametrize("content", ["", "{\n"], ids=["emptied", "damaged"])
def test_a_run_must_list_the_events_of_its_clips(tmp_path, content):
    bench = Bench(tmp_path)
    bench.event(0, 1)
    bench.advance(2)
    bench.stop()
    (folder,) = independent.runs(bench.root)
    (folder / "events.jsonl").write_text(content)
    assert status("verify", folder) == 1


def test_a_spool_without_its_last_segment_is_noticed(spool):
    list_segments(spool)[-1].unlink()
    check_noticed_and_repaired(spool)
    list_segments(repaired := spool.with_name("repaired"))[0].unlink()
    assert status("verify", repaired) == 1


@pytest.mark.parametrize("keeps_small_topics", [True, False])
def test_a_run_must_have_its_continuous_bag_if_it_kept_one(tmp_path, keeps_small_topics):
    config = write_config(
        tmp_path, f"triggers: [{{type: hard_brake}}, {{type: small_topics, enabled: {keeps_small_topics}}}]"
    )
    folder = post_process(braking_drive(tmp_path / "drive"), config=config, layout="clips").output
    assert status("verify", folder) == 0
    shutil.rmtree(folder / "continuous", ignore_errors=True)
    assert status("verify", folder) == keeps_small_topics
