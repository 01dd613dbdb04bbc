"""One judge says what a recording lacks, and every cut and copy passes that on."""

import json
import random
import shutil

import pytest
from mcap.writer import Writer

from smart_recorder import Event, Finding, Reader, findings, post_process
from smart_recorder.checks.payloads import compare_payloads
from smart_recorder.sources import open_source

from support import SECOND, independent, run, samples
from support.bags import IMAGE, ODOM, write_bag
from support.bench import TICK, Bench, write_config

TEXT = samples.channel("/text")
CAMERA = samples.channel("/camera", "sensor_msgs/CompressedImage")
BRAKE = "triggers: [{type: hard_brake, backward_time: 3, forward_time: 2}]"


def drive(folder, times, channel=IMAGE):
    """20 s with a hard brake at 12.1 s, and another topic that speaks at these times."""
    odometry = [samples.message(ODOM, n / 10, twist__twist__linear__x=20.0 * (n < 120)) for n in range(200)]
    others = [samples.message(channel, time) for time in times]
    return write_bag(folder / "bag", sorted(odometry + others, key=lambda message: message.time))


def at_10_hz(keeps=lambda _: True):
    return [n / 10 for n in range(200) if keeps(n / 10)]


def cut(source, output, layout="clips", config=BRAKE):
    return post_process(source, output, config=write_config(output.parent, config), layout=layout).output


def lacks(path):
    return {(finding.kind, finding.topic) for finding in findings(path) if finding.kind != "stamps"}


@pytest.mark.parametrize(
    "times",
    [
        at_10_hz(lambda time: time < 3),
        at_10_hz(lambda time: not 8 < time < 11),
        at_10_hz(lambda time: not 11 < time < 12),
        at_10_hz(lambda time: time < 13),
        at_10_hz(lambda time: time > 11),
        [n / 200 for n in range(800, 4000) if not 2200 < n < 2280],
        sorted(random.Random(1).sample(at_10_hz(), 68)),
    ],
    ids=[
        "dead before",
        "at the start",
        "in the middle",
        "at the end",
        "starts late",
        "a fast sensor",
        "a third is left",
    ],
)
def test_a_hole_is_a_finding_wherever_it_lies(tmp_path, times):
    bag = drive(tmp_path, times)
    (clip,) = independent.clips(cut(bag, tmp_path / "run"))
    facts = independent.clip_json(clip)
    assert not facts["complete"]
    assert {(finding["kind"], finding["topic"]) for finding in facts["findings"]} == {("gap", "/image")}
    assert lacks(bag) == lacks(clip) == {("gap", "/image")}


@pytest.mark.parametrize(
    ("channel", "times"),
    [
        (TEXT, [random.Random(n).uniform(0, 20) for n in range(60)]),
        (TEXT, [burst + n / 50 for burst in (1, 7, 9, 16) for n in range(20)]),
        (IMAGE, [0.3, 1.1, 1.5, 4.2, 4.9, 7.7, 8.05, 9.9, 15.2, 15.9]),
        (IMAGE, [max(time, 11.0) if 10 < time < 11 else time for time in at_10_hz()]),
        (samples.channel("/cmd_vel", "geometry_msgs/Twist"), at_10_hz(lambda time: time < 11)),
        (samples.channel("/rosout"), at_10_hz(lambda time: time < 11)),
    ],
    ids=["at random", "in bursts", "snapshots", "only late", "commands", "a log"],
)
def test_a_topic_that_speaks_now_and_then_raises_no_alarm(tmp_path, channel, times):
    bag = drive(tmp_path, times, channel)
    assert lacks(bag) == lacks(cut(bag, tmp_path / "run")) == set()


@pytest.mark.parametrize("layout", ["clips", "merged"])
def test_the_time_between_clips_is_no_gap_even_in_a_copy(tmp_path, layout):
    config = "triggers: [{type: regular_interval, period: 7, backward_time: 1, forward_time: 1}]"
    output = cut(drive(tmp_path, at_10_hz()), tmp_path / "cut", layout, config)
    assert run("pack", output, "-o", tmp_path / "packed", "--codec", "fast").returncode == 0
    assert lacks(output) == lacks(tmp_path / "packed") == set()


def test_a_dead_camera_is_named_in_every_cut_and_copy(tmp_path):
    bag = drive(tmp_path, at_10_hz(lambda time: time < 3))
    (clip,) = independent.clips(cut(bag, tmp_path / "run"))
    run("pack", clip, "-o", tmp_path / "packed", "--codec", "fast")
    run("repair", tmp_path / "packed", "-o", tmp_path / "repaired")
    run("unpack", tmp_path / "repaired", "-o", tmp_path / "unpacked")
    run("unpack", bag, "-o", tmp_path / "span", "--start", "10", "--end", "12")
    (again,) = independent.clips(cut(tmp_path / "unpacked", tmp_path / "again"))
    copies = [tmp_path / "unpacked", tmp_path / "span", again, cut(bag, tmp_path / "merged", "merged")]
    assert all(("gap", "/image") in lacks(copy) for copy in [*copies, *clip.glob("*.mcap")])


def test_a_repair_to_one_file_says_what_was_lost(tmp_path):
    run("pack", drive(tmp_path, at_10_hz()), "-o", tmp_path / "packed", "--codec", "fast")
    (segment,) = (tmp_path / "packed").glob("*.hyf")
    segment.write_bytes(segment.read_bytes()[: segment.stat().st_size * 3 // 4])
    assert run("repair", segment, "-o", tmp_path / "one.hyf").returncode == 1
    assert any("the source was repaired" in finding.text for finding in findings(tmp_path / "one.hyf"))


def test_a_large_first_message_does_not_excuse_a_topic_that_a_run_lacks(tmp_path):
    state = [samples.message(TEXT, n / 10, data="x" * (1 if n else 2_000_000)) for n in range(200)]
    odometry = [samples.message(ODOM, n / 10, twist__twist__linear__x=n) for n in range(200)]
    bag = write_bag(tmp_path / "bag", sorted(state + odometry, key=lambda message: message.time))
    folder = cut(bag, tmp_path / "run", "clips", "topics: {exclude: [/text]}")
    assert not compare_payloads(open_source(folder), open_source(bag)).is_same


def test_verify_info_and_the_report_agree_on_a_removed_clip(tmp_path):
    folder = cut(drive(tmp_path, at_10_hz()), tmp_path / "run")
    shutil.rmtree(independent.clips(folder)[0])
    (finding,) = json.loads(run("info", folder, "--json").stdout)["findings"]
    run("report", folder, "-o", tmp_path / "report.html")
    assert (finding["kind"], run("verify", folder).returncode) == ("missing", 1)
    assert "has no clip of" in (tmp_path / "report.html").read_text()


def test_a_clip_from_before_there_were_findings_gets_them_from_its_notes(tmp_path):
    (clip,) = independent.clips(cut(drive(tmp_path, at_10_hz()), tmp_path / "run", config="{}"))
    facts = independent.clip_json(clip)
    del facts["findings"]
    (clip / "clip.json").write_text(json.dumps(facts))
    assert lacks(clip) == {("short", None)}


def test_verify_claims_no_crc_that_the_file_lacks(tmp_path):
    with (tmp_path / "bare.mcap").open("wb") as file:
        writer = Writer(file, enable_crcs=False)
        writer.start("ros2")
        writer.add_message(writer.register_channel("/text", "json", 0), 1, b"{}", 1)
        writer.finish()
    assert "CRC" not in run("verify", tmp_path / "bare.mcap").stdout
    assert "no CRC fails" in run("verify", cut(drive(tmp_path, []), tmp_path / "run")).stdout


def test_a_live_clip_names_a_camera_that_died_before_the_spools_start(tmp_path):
    bench = Bench(tmp_path, "max_backward_time: 2\ntriggers: []\nspool: {segment_time: 2}")
    for _ in range(30):
        bench.publish(CAMERA, b"frame")
        bench.advance(0.1, restore=False)
    bench.advance(25)
    bench.start_restorer()
    assert not any(m.channel == CAMERA for m in Reader(bench.root / "spool", strict=False).messages())
    bench.event(1, 0)
    bench.advance(1)
    (clip,) = bench.stop()
    assert lacks(clip) == {("gap", "/camera")}


def test_a_span_that_was_shortened_is_a_finding(tmp_path):
    bench = Bench(tmp_path, "max_backward_time: 1\nmax_clip_time: 2\ntriggers: []")
    bench.advance(2)
    bench.event(1, 60)
    bench.advance(3)
    (clip,) = bench.stop()
    assert independent.clip_json(clip)["notes"] == ["the span ends 59.000 s earlier than 'test' asked"]


def test_a_mark_that_was_limited_before_it_was_sent_is_a_finding(tmp_path):
    bench = Bench(tmp_path)
    bench.advance(2)
    now = bench.now + TICK
    asked = Event("mine", "test", "", now, now - 500 * SECOND, now)
    bench.restorer.note_mark(asked, asked)
    bench.event(1, 0, id="mine")
    bench.advance(1)
    (clip,) = bench.stop()
    assert independent.clip_json(clip)["notes"] == ["the span begins 499.000 s later than 'test' asked"]


def test_a_pause_between_clips_is_called_a_pause_and_no_gap(tmp_path):
    pauses = samples.channel("/smart_recorder/pauses", "diagnostic_msgs/DiagnosticStatus")
    value = samples.new("diagnostic_msgs/KeyValue", key="request", value="paused /im* on request")
    messages = [samples.message(pauses, n, values=[value] if 5 <= n < 10 else []) for n in range(20)]
    messages += [samples.message(IMAGE, time) for time in at_10_hz(lambda time: not 4.5 < time < 9.5)]
    assert lacks(write_bag(tmp_path / "bag", sorted(messages, key=lambda m: m.time))) == {("paused", None)}


def test_a_loss_between_clips_is_found_in_the_recorders_counters(tmp_path):
    stats = samples.channel("/smart_recorder/recorder_stats", "smart_recorder/RecorderStats")
    counts = [samples.new("smart_recorder/TopicStats", topic="/text", lost=3 if n > 6 else 0) for n in range(20)]
    bag = write_bag(tmp_path / "bag", [samples.message(stats, n, topics=[topic]) for n, topic in enumerate(counts)])
    assert findings(bag) == [
        Finding("lost", "/text lacks messages: 3 lost on the way", "/text", samples.at(6), samples.at(7))
    ]


def test_a_run_is_not_damaged_while_it_is_recorded(tmp_path):
    bench = Bench(tmp_path)
    bench.advance(8)
    bench.event(1, 30)
    bench.advance(4)
    (folder,) = bench.root.glob("2*")
    with bench.output.lock("restorer"):
        result = run("verify", "--strict", folder)
        assert lacks(folder) == set()
    assert "still being recorded" in result.stdout
    assert ("damaged", None) in lacks(folder)
    bench.stop()
