import dataclasses
import itertools
import json
import struct

import numpy as np
import pytest
from google.protobuf import descriptor_pb2
from mcap.reader import make_reader

import smart_recorder
from smart_recorder.bags.writer import BagWriter
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.type_names import canonical_type
from smart_recorder.hyperframe.cdr import Kind, kind_of
from smart_recorder.messages.definitions import MessageType

from support import encodings, run, samples
from support.encodings import RULE, json_channel, protobuf_channel

CDR = b"\0\1\0\0"


def ros2(text, name="demo/msg/A", encoding="ros2msg"):
    return Channel("/a", name, text, encoding)


def filled(field, source):
    kind, detail = field
    if kind.name == "NAME":
        return samples.STORE.types[detail](*(filled(inner, source) for _, inner in samples.STORE.fielddefs[detail][1]))
    if kind.name == "BASE":
        number = int(source.integers(100))
        return "é" * (number % 4) if detail[0] == "string" else number % 2 == 0 if detail[0] == "bool" else number
    item, length = detail
    items = [
        filled(item, source) for _ in range(length if kind.name == "ARRAY" else source.integers(2 if length else 3))
    ]
    if item[0].name == "NAME" or item[1][0] == "string":
        return items
    return np.array(items, {"byte": "u1", "char": "u1"}.get(item[1][0], item[1][0]))


def plain(value):
    if dataclasses.is_dataclass(value):
        names = (field.name for field in dataclasses.fields(value) if field.name[0].islower())
        return value.__msgtype__, {name: plain(getattr(value, name)) for name in names}
    if isinstance(value, np.ndarray):
        return value.dtype, value.tolist()
    return list(map(plain, value)) if isinstance(value, list) else value


def test_standard_types_read_as_rosbags_wrote_them():
    source = np.random.default_rng(0)
    kind = type(samples.STORE.fielddefs["std_msgs/msg/Header"][1][0][1][0])
    for name in (
        name for name in samples.STORE.fielddefs if name.startswith(("sensor", "visual", "diag", "std", "rcl"))
    ):
        message_type, message = MessageType(Channel("/a", name)), filled((kind.NAME, name), source)
        for little_endian in (True, False):
            data = bytes(samples.STORE.serialize_cdr(message, name, little_endian=little_endian))
            assert plain(message_type.decode(data)) == plain(message)
            assert message_type.fits(data)
            assert not message_type.fits(data[:-1])
            assert not message_type.fits(data + bytes(64))


def test_the_spare_bytes_of_fast_dds_fit():
    serialize = pytest.importorskip("rclpy.serialization").serialize_message
    joint_state = pytest.importorskip("sensor_msgs.msg").JointState
    message_type = MessageType(Channel("/a", "sensor_msgs/JointState"))
    for name, *arrays in itertools.product([[], ["a"], ["abcde"]], *[[[], [1.5]]] * 3):
        data = serialize(joint_state(name=name, position=arrays[0], velocity=arrays[1], effort=arrays[2]))
        found = message_type.decode(data)
        assert [found.name, *map(list, (found.position, found.velocity, found.effort))] == [name, *arrays]
        assert message_type.fits(data)
        assert not message_type.fits(data + bytes(4))


def test_another_version_of_a_type_does_not_fit():
    older, newer = MessageType(ros2("uint8 a\nfloat32 b")), MessageType(ros2("uint8 a\nfloat32 b\nuint8 c"))
    data = CDR + struct.pack("<B3xf", 2, 1)
    assert [older.fits(data + bytes(extra)) for extra in (0, 1, 4)] == [True, False, False]
    assert [newer.fits(data + bytes(extra)) for extra in (0, 1, 4)] == [False, True, True]
    assert not MessageType(ros2("bool a\nfloat32 b")).fits(data)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("text", ["", "é", "ab", "a😀"])
@pytest.mark.parametrize(("code", "length_of_unit"), [("I", 1), ("H", 2), ("H", 1)])
def test_wide_strings(text, order, code, length_of_unit):
    units = np.frombuffer(text.encode("utf-16-le"), "<u2").tolist()
    body = struct.pack(f"{order}I{len(units)}{code}", len(units) * length_of_unit, *units)
    data = bytes([0, order == "<", 0, 0]) + body + bytes(-len(body) % 4) + struct.pack(f"{order}i", 77)
    found = MessageType(ros2("wstring text\nint32 after")).decode(data)
    assert (found.text, found.after) == (text, 77)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_idl_as_rosbag2_writes_it(line_end):
    channel = dataclasses.replace(encodings.IDL_CHANNEL, definition=encodings.IDL.replace("\n", line_end))
    found = MessageType(channel).decode(encodings.IDL_DATA)
    assert (found.header.frame_id, list(found.gains), list(found.counts), found.label) == ("map", [1, 2], [7], "hi")
    assert (found.parts[1].level, found.parts[1].on, found.FAULT, found.NAME) == (-3, True, -3, "a;b")
    assert channel.stamped
    assert not dataclasses.replace(channel, type="demo/msg/Part").stamped


def test_ros1():
    message_type = MessageType(encodings.ROS1_CHANNEL)
    found = message_type.decode(encodings.ROS1_DATA)
    assert (found.header.seq, found.header.stamp.sec, found.header.frame_id) == (9, 2**31, "map")
    assert (found.mode, list(found.from_), len(found.nothings), found.age.sec) == (found.STOP, [0.5], 2, -1)
    assert found.NOTE == "a # b"
    with pytest.raises(ValueError, match="1 bytes are left over"):
        message_type.decode(encodings.ROS1_DATA + b"\0")


def test_two_versions_of_one_proto_file():
    other = encodings.car_file()
    other.message_type[0].field[2].name = "velocity"
    first, second, data = (
        MessageType(protobuf_channel()),
        MessageType(protobuf_channel(other)),
        encodings.car("speed: 2"),
    )
    assert first.decode(data).speed == second.decode(data).velocity == 2
    assert first.fits(data)
    assert not first.fits(data + b"\x78\1")
    assert not first.fits(data[:-1])


def test_a_binary_definition_survives_pack_and_unpack(tmp_path):
    channel = protobuf_channel()
    original = channel.definition.encode(errors="surrogateescape")
    assert channel.definition != original.decode(errors="replace")
    (tmp_path / "in").mkdir()
    writer = BagWriter(tmp_path / "in", "in")
    writer.write(Message(channel, samples.START, encodings.car("speed: 2"), samples.START))
    writer.close()
    run("pack", tmp_path / "in", "-o", tmp_path / "packed")
    run("unpack", tmp_path / "packed", "-o", tmp_path / "out")
    with next((tmp_path / "out").glob("*.mcap")).open("rb") as file:
        ((schema, stored, _),) = make_reader(file).iter_messages()
    assert (schema.data, schema.encoding, stored.message_encoding) == (original, "protobuf", "protobuf")
    assert [smart_recorder.decode(m).speed for m in smart_recorder.Reader(tmp_path / "packed").messages()] == [2]


def test_json_has_attributes_and_keys():
    found = MessageType(json_channel()).decode(b'{"values": [{"a b": 1}], "x": {"y": 2}}')
    assert (found.values[0]["a b"], found.x.y, found["x"]) == (1, 2, {"y": 2})
    described = MessageType(json_channel(encodings.SCHEMA))
    assert [described.fits(text) for text in (b'{"speed": 1}', b'{"speed": "1"}', b"[" * 10**5)] == [True, False, False]


@pytest.mark.parametrize(
    "spelling", ["sensor_msgs/Imu", "/sensor_msgs/msg/Imu", "sensor_msgs::msg::Imu", "sensor_msgs::msg::dds_::Imu_"]
)
def test_spellings(spelling):
    defined = dataclasses.replace(samples.channel("/a", "sensor_msgs/Imu"), type=spelling)
    for channel in (defined, Channel("/a", spelling)):
        assert MessageType(channel).decode(samples.cdr("sensor_msgs/Imu", orientation__w=1)).orientation.w == 1
        assert (channel.type, kind_of(channel)) == (spelling, Kind.IMU)
    assert canonical_type("apollo.canbus.Chassis") == "apollo.canbus.Chassis"


def chain(length, names="a"):
    parts = ("".join(f"T{n + 1} {name}\n" for name in names) + f"{RULE}\nMSG: demo/T{n + 1}\n" for n in range(length))
    return ros2("".join(parts))


def proto_chain(length):
    file = descriptor_pb2.FileDescriptorProto(name="a.proto")
    for number in range(length):
        file.message_type.add(name=f"T{number}").field.add(
            name="a", number=1, label=1, type=11, type_name=f".T{number + 1}"
        )
    file.message_type.add(name=f"T{length}")
    return protobuf_channel(file, name="T0")


REFUSED = {
    "large": (lambda: ros2("#" * 2**23), "4194304 bytes"),
    "deep": (lambda: chain(1500), "64 levels"),
    "doubling": (lambda: chain(50, "ab"), "20000 fields"),
    "recursive": (lambda: ros2("A[] others"), "contains itself"),
    "incomplete": (lambda: ros2("B b"), "does not define demo/msg/B"),
    "modules": (lambda: ros2("module a {" * 10**4, encoding="ros2idl"), "64 levels"),
    "union": (lambda: ros2("union U {};", encoding="ros2idl"), "none of module"),
    "deep proto": (lambda: proto_chain(100), "64 levels"),
    "imports": (lambda: protobuf_channel({"name": "a", "dependency": ["a"]}), "contains itself"),
    "no import": (lambda: protobuf_channel({"name": "a", "dependency": ["b"]}), "lacks the imported file b"),
    "no type": (lambda: protobuf_channel(name="demo.Bus"), "does not define .*demo.Bus"),
    "reference": (lambda: json_channel({"$ref": "#"}), "reference to itself"),
    "deep schema": (lambda: json_channel('{"properties": {"a":' * 99 + "{}" + "}}" * 99), "64 levels"),
    "brackets": (lambda: json_channel("[" * 10**5), "64 levels"),
    "wide schema": (lambda: json_channel(json.dumps({"properties": dict.fromkeys(range(30000))})), "20000 fields"),
    "encoding": (lambda: Channel("/a", "A", "x", "flatbuffer", serialization="flatbuffer"), "only for cdr, ros1"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals(case):
    channel, complaint = REFUSED[case]
    with pytest.raises(InputError, match=f"^/a cannot be decoded: .*{complaint}.*$"):
        MessageType(channel())


def test_a_huge_count_takes_no_memory():
    for text in ("string[4000000000] a", "string[] a", "float64[] a"):
        with pytest.raises(ValueError, match="ends early"):
            MessageType(ros2(text)).decode(CDR + b"\xff" * 12)
