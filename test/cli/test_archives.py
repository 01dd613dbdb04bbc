import json

import numpy as np
import pytest
from mcap.reader import make_reader

import smart_recorder
from smart_recorder.convert.packing import pack, unpack
from smart_recorder.core.model import Message
from smart_recorder.hyperframe.scanner import Scanner
from smart_recorder.hyperframe.segment.reader import SegmentReader

from support import SECOND, independent, run, samples, segments, sensors
from support.bags import IMAGE, ODOM, braking_drive, write_bag
from support.bench import Bench, span, write_config


def described(bag):
    """All that the mcap library says of a bag's channels and messages."""
    (path,) = bag.glob("*.mcap")
    with path.open("rb") as file:
        reader = make_reader(file)
        summary = reader.get_summary()
        channels = {
            c.topic: (summary.schemas[c.schema_id].name, summary.schemas[c.schema_id].data)
            for c in summary.channels.values()
        }
        return channels, [
            (c.topic, m.log_time, m.publish_time, m.data) for _, c, m in reader.iter_messages(log_time_order=False)
        ]


@pytest.mark.parametrize("name", ["v8_mcap_service_events", "v7_mcap_iron"])
def test_pack_and_unpack_keep_everything(data, tmp_path, name):
    bag = data / "bags" / name
    pack(bag, tmp_path / "packed", "best")
    unpack(tmp_path / "packed", tmp_path / "back")
    assert described(tmp_path / "back") == described(bag)
    assert set(smart_recorder.Reader(tmp_path / "back").channels) == set(smart_recorder.Reader(bag).channels)


def test_equal_times_keep_their_order(tmp_path):
    messages = [Message((ODOM, IMAGE)[n % 3 == 0], samples.at(n // 7), bytes([n]), 0) for n in range(50)]
    pack(write_bag(tmp_path / "bag", messages), tmp_path / "packed", "fast")
    unpack(tmp_path / "packed", tmp_path / "back")
    assert [data for *_, data in described(tmp_path / "back")[1]] == [message.data for message in messages]


@pytest.fixture
def packed(tmp_path):
    pack(braking_drive(tmp_path / "bag"), tmp_path / "packed", "best")
    return tmp_path / "packed"


@pytest.mark.parametrize("times", [("10", "12.5"), ("1700000010", "1700000012500000000")])
def test_unpack_takes_a_span_and_topics(packed, tmp_path, times):
    result = run("unpack", packed, "-o", tmp_path / "part", "--start", times[0], "--end", times[1], "--topics", "odom")
    assert result.returncode == 0
    assert [(topic, time) for topic, time, _ in independent.read_bag(tmp_path / "part")] == [
        ("/odom", samples.at(n / 10)) for n in span(10, 12.5)
    ]


def test_a_span_is_found_by_the_index(packed, tmp_path, monkeypatch):
    frames, parse = [], Scanner._frame
    monkeypatch.setattr(Scanner, "_frame", lambda *arguments: frames.append(1) or parse(*arguments))
    assert unpack(packed, tmp_path / "part", (samples.at(30), samples.at(30.5)))[0] == 12
    assert len(frames) == 1


def test_info_gives_counts_rates_and_ratios(packed):
    facts = json.loads(run("info", packed, "--json").stdout)
    odometry = facts["topics"]["/odom"]
    assert (facts["count"], facts["duration"], odometry["count"], odometry["rate"]) == (1200, 59.9, 600, 10)
    assert odometry["ratio"] == odometry["bytes"] / odometry["stored_bytes"] > 10
    assert ["/odom", "nav_msgs/msg/Odometry", "600", "10.00"] in [
        line.split()[:4] for line in run("info", packed).stdout.splitlines()
    ]


def test_verify_finds_damage_and_repair_gives_an_archive_that_verifies(packed, tmp_path):
    assert run("verify", packed, tmp_path / "bag").stdout == "1200 messages are the same\n"
    (segment,) = packed.glob("*.hyf")
    content = bytearray(segment.read_bytes())
    victim = SegmentReader(segment).scan().frames[3]
    content[victim.entries[0].position + 80] ^= 1
    lost = [entry.messages for entry in victim.entries if entry.position == victim.entries[0].position]
    assert 0 < sum(lost) <= 1200 / 8
    segment.write_bytes(content)
    check, comparison, repair = (
        run("verify", packed),
        run("verify", packed, tmp_path / "bag"),
        run("repair", packed, "-o", tmp_path / "new"),
    )
    assert (check.returncode, comparison.returncode, repair.returncode) == (1, 1, 1)
    assert f"Damaged: {segment}: byte " in check.stdout
    assert "only B has this message" in comparison.stdout
    assert f"{1200 - sum(lost)} messages recovered, {sum(lost)} known to be lost" in repair.stdout
    assert run("verify", tmp_path / "new").returncode == 0
    with pytest.raises(smart_recorder.DamageError, match=f"{lost[0]} messages of /"):
        list(smart_recorder.Reader(packed).messages())
    assert len(list(smart_recorder.Reader(packed, strict=False).messages())) == 1200 - sum(lost)


@pytest.mark.parametrize("gone", [0, 1, -1])
def test_a_missing_segment_of_an_archive_is_damage(tmp_path, gone):
    config = write_config(tmp_path, "output: {format: hyperframe, segment_size: 8kB}")
    output = smart_recorder.post_process(braking_drive(tmp_path / "bag"), config=config).output
    assert len(list(smart_recorder.Reader(output).messages())) == 951
    sorted(output.glob("*.hyf"))[gone].unlink()
    assert "missing" in smart_recorder.Reader(output).damage[0]


def test_live_clips_can_be_hyperframes(tmp_path):
    bench = Bench(tmp_path, "output: {format: hyperframe}")
    cloud = sensors.spinning()
    bench.advance(2)
    bench.publish(segments.CLOUD, cloud)
    bench.event(1, 1)
    bench.advance(2)
    (clip,) = bench.stop()
    reader = smart_recorder.Reader(clip)
    assert [int(message.data) for message in reader.messages("/small")] == span(1.1, 3.1)
    assert [message.data for message in reader.messages("/points")] == [cloud]
    assert sum(path.stat().st_size for path in clip.glob("*.hyf")) < len(cloud) / 8
    assert len(list(smart_recorder.Reader(clip.parents[1]).messages("/small"))) == 40


def test_the_reader_seeks_by_time(packed):
    reader = smart_recorder.Reader(packed)
    found = list(reader.messages(["/odom"], start=reader.start + 40 * SECOND - 1, end=reader.start + 40 * SECOND))
    assert [smart_recorder.decode(message).twist.twist.linear.x for message in found] == [0]
    with pytest.raises(smart_recorder.InputError, match="no topic /odum; it has /image, /odom"):
        next(reader.messages("/odum"))


@pytest.mark.parametrize("order", "<>")
def test_clouds_come_as_arrays_without_their_row_padding(order):
    points = samples.wavy_points(12)
    stored = points.astype(points.dtype.newbyteorder(order))
    padded = np.hstack((stored.view(np.uint8).reshape(3, -1), np.ones((3, 5), np.uint8)))
    data = samples.cloud(stored, 3, data=padded.ravel(), row_step=padded.shape[1], is_bigendian=order == ">")
    assert smart_recorder.points(Message(segments.CLOUD, 0, data, 0)).tolist() == points.tolist()
