"""Cyber records. They are made here with protobuf alone, and our output is read by the cyber_record package."""

import bz2
import json
import math
import os
import random
import struct
import subprocess
import sys
from pathlib import Path

import lz4.block
import lz4.frame
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from mcap.reader import make_reader

from smart_recorder import InputError, post_process
from smart_recorder.bags.cyber import chunks as cyber_chunks
from smart_recorder.config.schema import Topics
from smart_recorder.sources import open_source

from support import SECOND, run

START = 1_700_000_000 * SECOND
CHASSIS, EVENT, PLANNING = "/apollo/canbus/chassis", "/apollo/drive_event", "/apollo/planning"
RADAR = "/apollo/sensor/radar/front"
TYPES = {CHASSIS: "Chassis", EVENT: "DriveEvent", PLANNING: "Blob", RADAR: "Blob"}
BUMPERS = """field {name: "front_bumper_event" number: 5 type: TYPE_INT32}
             field {name: "back_bumper_event" number: 6 type: TYPE_INT32}"""
HEADER_PROTO = """name: "header.proto" package: "apollo"
  message_type {name: "Header" field {name: "timestamp_sec" number: 1 type: TYPE_DOUBLE}}"""
CAR_PROTO = """name: "car.proto" package: "apollo" dependency: "header.proto"
  enum_type {name: "Mode" value {name: "COMPLETE_AUTO_DRIVE" number: 1} value {name: "EMERGENCY_MODE" number: 4}}
  message_type {name: "Blob" field {name: "data" number: 1 type: TYPE_BYTES}}
  message_type {name: "DriveEvent" field {name: "event" number: 2 type: TYPE_STRING}
    field {name: "header" number: 1 type: TYPE_MESSAGE type_name: ".apollo.Header"}}
  message_type {name: "Chassis" field {name: "speed_mps" number: 1 type: TYPE_FLOAT default_value: "nan"}
    field {name: "steering_percentage" number: 2 type: TYPE_FLOAT default_value: "nan"}
    field {name: "driving_mode" number: 3 type: TYPE_ENUM type_name: ".apollo.Mode"} %s}"""
CONFIG = """segment_setting {size_segment: 1024 time_segment: 10}
triggers {trigger_name: "DriveEventTrigger" enabled: true backward_time: 1 forward_time: 1}
triggers {trigger_name: "EmergencyModeTrigger" enabled: true backward_time: 1 forward_time: 1}
triggers {trigger_name: "HardBrakeTrigger" enabled: true backward_time: 1 forward_time: 1}
triggers {trigger_name: "SwerveTrigger" enabled: true backward_time: 1 forward_time: 1}
triggers {trigger_name: "BumperCrashTrigger" enabled: true backward_time: 1 forward_time: 1}
"""
READ_ELSEWHERE = """
import json, sys
from cyber_record.record import Record
files = []
for path in sys.argv[1:]:
    with Record(path) as record:
        messages = [(topic, time, content.SerializeToString().hex()) for topic, content, time in record.read_messages()]
        channels = {c.name: (c.message_number, c.proto_desc.hex()) for c in record.get_channel_cache()}
        assert record.get_message_count() == len(messages) == sum(count for count, _ in channels.values())
        assert not messages or (record.get_start_time(), record.get_end_time()) == (messages[0][1], messages[-1][1])
        files.append((messages, channels))
print(json.dumps(files))
"""


def proto_file(text):
    text = text.replace("field {", "field {label: LABEL_OPTIONAL ")
    return text_format.Parse(text, descriptor_pb2.FileDescriptorProto())


def encode(name, **values):
    return CLASSES[name](**values).SerializeToString()


def classes():
    pool = descriptor_pool.DescriptorPool()
    pool.Add(proto_file(HEADER_PROTO)), pool.Add(proto_file(CAR_PROTO % BUMPERS))
    class_of = getattr(message_factory, "GetMessageClass", None) or message_factory.MessageFactory(pool).GetPrototype
    return {name: class_of(pool.FindMessageTypeByName(f"apollo.{name}")) for name in TYPES.values()}


def varint(value):
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + varint(value // 128)


def wire(*fields):
    return b"".join(
        varint(n * 8) + varint(v) if isinstance(v, int) else varint(n * 8 + 2) + varint(len(v)) + v for n, v in fields
    )


def tree(bumpers=BUMPERS):
    header, car = (proto_file(text).SerializeToString() for text in (HEADER_PROTO, CAR_PROTO % bumpers))
    return wire((1, car), (2, wire((1, header))))


CLASSES, TREE = classes(), tree()


def section(kind, content):
    return struct.pack("<i4sq", kind, b"junk", len(content)) + content


def record(messages, *, chunk=20, compress=bytes, flag=0, descriptor=TREE, info=()):
    body, index = b"", b""
    for topic, name in TYPES.items():
        texts = topic.encode(), f"apollo.{name}".encode(), descriptor
        index += wire((1, wire((1, 4), (2, 2064 + len(body)), (101, wire(*enumerate(texts, 2))))))
        body += section(4, wire(*enumerate(texts, 1)))
    for part in (messages[n : n + chunk] for n in range(0, len(messages), chunk)):
        times = [time for _, time, _ in part]
        body += section(1, wire((1, min(times)), (2, max(times)), (3, len(part))))
        body += section(2, compress(wire(*((1, wire((1, c.encode()), (2, t), (3, d))) for c, t, d in part))))
    header = wire((1, 1), (2, 0), (3, flag), (6, 2064 + len(body)), (11, len(messages)), (13, 1), *info)
    return section(0, header).ljust(2064, b"\0") + body + section(3, index)


def drive():
    """A drive event stamped at 4 s, an emergency at 10 s, a hard brake at 16 s, a swerve at 22 s, a bump at 28 s."""
    messages = []
    for tenth in range(320):
        time = START + tenth * SECOND // 10
        chassis = encode(
            "Chassis",
            speed_mps=20 if tenth < 160 else 0,
            steering_percentage=math.nan if tenth < 100 else 0 if tenth < 220 else 60,
            driving_mode=1 if tenth < 100 else 4,
            back_bumper_event=2 if tenth >= 280 else 1,
        )
        messages += [(CHASSIS, time, chassis), (RADAR, time + 1, encode("Blob", data=b"radar %d" % tenth))]
        if tenth % 80 == 0:
            messages.append((PLANNING, time + 2, encode("Blob", data=bytes(20_000))))
        if tenth == 60:
            stamp = {"timestamp_sec": START / SECOND + 4}
            messages.append((EVENT, time + 3, encode("DriveEvent", header=stamp, event="cut in")))
    return messages


DRIVE = drive()
FEW = [message for message in DRIVE if message[0] != PLANNING][:100]


def held(path):
    source = open_source(path)
    messages = [(message.channel.topic, message.time, message.data) for message in source.messages()]
    assert source.counts.total() == len(messages)
    return messages, source.damage


def read_elsewhere(folder):
    """Each file's messages and channels. The package needs a protobuf of its own."""
    if not (package := Path(sys.prefix, "cyber_record")).is_dir():
        pytest.skip("`make setup` installs cyber_record beside the tests")
    command = [sys.executable, "-c", READ_ELSEWHERE, *sorted(folder.glob("*.record.*"))]
    files = json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(package)}))
    return [([(c, time, bytes.fromhex(data)) for c, time, data in messages], listed) for messages, listed in files]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "a.record.00000"


@pytest.fixture
def records(tmp_path):
    (folder := tmp_path / "records").mkdir()
    for number in range(3):
        (folder / f"a.record.{number + 7:05}").write_bytes(record(DRIVE[250 * number : 250 * (number + 1)]))
    (tmp_path / "apollo.pb.txt").write_text(CONFIG)
    return folder


def test_apollos_command_line_gives_records_that_cyber_record_reads(records, tmp_path):
    flags = f"--source_records_dir={records}/", f"--smart_recorder_config_filename={tmp_path}/apollo.pb.txt"
    done = run("post_process", "--real_time_trigger=false", *flags)
    assert done.returncode == 0 and "warning" not in done.stderr
    output = tmp_path / "records_restored"
    events = list(map(json.loads, (output / "events.jsonl").read_text().splitlines()))
    assert [(event["trigger"], round((event["time"] - START) / SECOND, 1)) for event in events] == [
        ("drive_event", 4),
        ("emergency_mode", 10),
        ("hard_brake", 16.5),
        ("swerve", 22.1),
        ("bumper_crash", 28),
    ]
    assert events[0]["description"] == "cut in"
    files = read_elsewhere(output)
    kept = [m for m in DRIVE if m[0] != RADAR or any(abs(m[1] - event["time"]) <= SECOND for event in events)]
    assert [message for messages, _ in files for message in messages] == kept
    assert [messages[0][1] - START for messages, _ in files] == [second * SECOND for second in (0, 10, 20, 30)]
    assert all({c: desc for c, (_, desc) in listed.items()} == dict.fromkeys(TYPES, TREE.hex()) for _, listed in files)


def test_records_are_split_by_size(records, tmp_path):
    (tmp_path / "a.yaml").write_text("output: {segment_size: 25kB}\ntopics: {small: ['*']}")
    files = read_elsewhere(post_process(records, config=tmp_path / "a.yaml").output)
    assert len(files) > 3 and all(sum(len(data) for *_, data in messages) <= 25_000 for messages, _ in files)
    assert [message for messages, _ in files for message in messages] == DRIVE


def test_the_clips_layout_gives_records_that_every_verb_reads(records, tmp_path):
    result = post_process(records, config=tmp_path / "apollo.pb.txt", layout="clips")
    assert len(list(result.output.glob("clips/*/*.record.00000"))) == 5
    assert held(result.output / "continuous") == ([message for message in DRIVE if message[0] != RADAR], [])
    for words in (["info"], ["verify"], ["verify", "--payloads", records], ["report", "-o", tmp_path / "a.html"]):
        assert run(*words, result.output).returncode == 0, words
    assert "speed_mps" in (tmp_path / "a.html").read_text()


def test_mcap_is_given_on_request_and_stays_mcap(records, tmp_path):
    assert run("post_process", records, "--format", "mcap", "-o", tmp_path / "out").returncode == 0
    with (tmp_path / "out/out_0.mcap").open("rb") as stream:
        rows = list(make_reader(stream).iter_messages())
    assert [(channel.topic, message.log_time, message.data) for _, channel, message in rows] == DRIVE
    schema, channel, _ = rows[0]
    assert (schema.name, schema.encoding, channel.message_encoding) == ("apollo.Chassis", "protobuf", "protobuf")
    names = [entry.name for entry in descriptor_pb2.FileDescriptorSet.FromString(schema.data).file]
    assert names == ["header.proto", "car.proto"]
    assert run("verify", records, tmp_path / "out", "--payloads").returncode == 0
    assert list(post_process(tmp_path / "out").output.glob("*.mcap"))


def test_packed_records_unpack_as_records_with_their_vehicle(file, tmp_path):
    vehicle = wire((17, wire((1, b"mkz"))))
    file.write_bytes(record(FEW, info=[(17, wire((1, b"mkz")))]))
    assert run("pack", file, "-o", tmp_path / "packed").returncode == 0
    assert run("unpack", tmp_path / "packed", "-o", tmp_path / "bag", "--format", "mcap").returncode == 0
    assert held(tmp_path / "bag/bag_0.mcap") == (FEW, [])
    assert run("unpack", tmp_path / "packed", "-o", tmp_path / "out").returncode == 0
    assert vehicle in (tmp_path / "out/out.record.00000").read_bytes()[:2064]
    assert read_elsewhere(tmp_path / "out")[0][0] == FEW


def test_a_chassis_without_bumpers_stops_nothing(file, tmp_path):
    file.write_bytes(record(DRIVE, descriptor=tree(bumpers="")))
    (tmp_path / "a.pb.txt").write_text(CONFIG)
    result = post_process(file, config=tmp_path / "a.pb.txt")
    assert len(result.events) == 4 and ["no bumper fields" in warning for warning in result.warnings] == [True]


def test_the_real_record_comes_back_whole_and_fires_nothing(data, tmp_path):
    expected = post_process(data / "apollo", tmp_path / "out", dry_run=True).size
    result = post_process(data / "apollo", tmp_path / "out")
    assert (result.events, result.warnings, result.damage) == ([], [], [])
    assert expected == pytest.approx(result.size, rel=0.02)
    ((original, channels),), ((copy, copied_channels),) = map(read_elsewhere, (data / "apollo", result.output))
    assert len(copy) == 34 and (sorted(copy), copied_channels) == (sorted(original), channels)


def test_apollos_lists_decide_what_is_large():
    assert not Topics().is_large(PLANNING, "apollo.planning.ADCTrajectory", 10**6)
    assert Topics().is_large(RADAR, "apollo.drivers.ContiRadar", 1)
    assert Topics(large=(PLANNING,)).is_large(PLANNING, "apollo.planning.ADCTrajectory", 1)
    assert Topics().is_large("/tf", "tf2_msgs/msg/TFMessage", 10**6)


COMPRESSIONS = {
    "none": (bytes, 0),
    "bz2": (bz2.compress, 1),
    "lz4 frame": (lz4.frame.compress, 2),
    "lz4 block": (lambda data: lz4.block.compress(data, store_size=False), 2),
    "lz4 block with its size": (lz4.block.compress, 2),
    "bz2 named but not applied": (bytes, 1),
    "lz4 named but not applied": (bytes, 2),
}


@pytest.mark.parametrize(("compress", "flag"), COMPRESSIONS.values(), ids=COMPRESSIONS)
def test_each_compression_is_read_and_a_bad_chunk_costs_only_itself(file, compress, flag):
    unsorted = FEW[10:30] + FEW[:10] + FEW[30:]
    file.write_bytes(record(unsorted, compress=compress, flag=flag))
    assert held(file) == (FEW, [])
    calls = iter(range(5))
    file.write_bytes(record(FEW, compress=lambda d: b"BZh9 bad" if next(calls) == 2 else compress(d), flag=flag))
    messages, damage = held(file)
    assert messages == FEW[:40] + FEW[60:] and damage


@pytest.mark.parametrize("zeros", [0, 5000])
def test_a_cut_off_file_gives_its_whole_messages(file, zeros):
    whole = record(FEW)
    ends = [whole.index(wire((2, time), (3, data))) + len(wire((2, time), (3, data))) for _, time, data in FEW]
    for cut in [100, 2064, *range(ends[0] - 80, ends[-1] + 80, 37), len(whole) - 1]:
        file.write_bytes(whole[:cut] + bytes(zeros))
        messages, damage = held(file)
        count = sum(end <= cut for end in ends)
        assert damage and messages in (FEW[:count], FEW[: count - bool(zeros)]), cut


def test_damage_anywhere_costs_only_the_messages_near_it(file):
    whole, source = record(FEW), random.Random(1)
    first, last = whole.index(FEW[0][2]) - 90, whole.index(FEW[-1][2])
    for start in [0, 2064, *range(first, last, 41)]:
        file.write_bytes(whole[:start] + source.choice([bytes(90), source.randbytes(90)]) + whole[start + 90 :])
        messages, damage = held(file)
        assert damage and len(set(FEW) - set(messages)) <= 4, start
        assert len(set(messages) - set(FEW)) <= 1, start  # without checksums, a payload's end can go unnoticed


def test_a_missing_empty_or_misnamed_file_of_a_series_is_named(records):
    (records / "a.record.00008").rename(records / "a.record.00008.bak")
    (records / "a.record.00010").touch()
    messages, damage = held(records)
    assert messages == DRIVE[:250] + DRIVE[500:]
    assert [word in line for word, line in zip(("empty", "missing", "not read"), damage, strict=True)] == [True] * 3


def nested(depth):
    return wire((2, nested(depth - 1))) if depth else TREE


@pytest.mark.parametrize("descriptor", [lambda: nested(100), lambda: wire((2, b"")) * 50_000, lambda: bytes(2**24 + 1)])
def test_a_descriptor_past_a_limit_is_refused_and_the_messages_are_kept(file, descriptor):
    texts = (1, CHASSIS.encode()), (2, b"apollo.Chassis"), (3, descriptor())
    body = wire((1, wire((1, CHASSIS.encode()), (2, START), (3, b"x"))))
    file.write_bytes(record([])[:2064] + section(4, wire(*texts)) + section(2, body))
    messages, damage = held(file)
    assert messages == [(CHASSIS, START, b"x")] and "refused" in damage[-1] and "limit" in damage[-1]


@pytest.mark.parametrize("compress", [bz2.compress, lz4.frame.compress])
def test_a_chunk_expands_only_up_to_the_limit(file, monkeypatch, compress):
    large = [(RADAR, START, bytes(3 << 20))]
    file.write_bytes(record(large, compress=compress))
    assert held(file) == (large, [])
    monkeypatch.setattr(cyber_chunks, "MAX_EXPANDED", 2 << 20)
    assert "more than the limit" in held(file)[1][0]


@pytest.mark.parametrize(
    ("start", "kind"),
    [
        (b"\xd4\xc3\xb2\xa1\x02\x00", "pcap"),
        (b"\x1f\x8b\x08", "gzip"),
        (b"PK\x03\x04", "zip archive"),
        (b"a.txt".ljust(257, b"\0") + b"ustar", "tar"),
        (b"ULog\x01\x12\x35\x01", "ULog"),
        (b"# .PCD v0.7\n", "PCD"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (("a" + "é" * 600).encode(), "text"),
        (bytes(4000), "zeros"),
        (b"\x81\x02\x03", "unknown binary"),
    ],
)
def test_a_file_of_another_kind_is_named(tmp_path, start, kind):
    (tmp_path / "a.mcap").write_bytes(start)
    with pytest.raises(InputError, match=f"looks like .*{kind}"):
        open_source(tmp_path / "a.mcap")
