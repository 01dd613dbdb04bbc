"""The clouds and images of Apollo and Foxglove, in protobuf and JSON."""

import base64
import io
import json

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from mcap.writer import Writer
from PIL import Image

import smart_recorder

from support import run, samples, sensors

Field = descriptor_pb2.FieldDescriptorProto
TIME, PICTURE = samples.at(0.5), sensors.colours()
APOLLO_HEAD, FOXGLOVE_HEAD = "frame_id:string measurement_time:double", "frame_id:string timestamp:Time"
RAW = "width:uint32 height:uint32 step:uint32 encoding:string data:bytes"
LAYOUTS = {
    "apollo.drivers": {
        "PointXYZIT": "x:float y:float z:float intensity:uint32 timestamp:uint64",
        "PointCloud": f"{APOLLO_HEAD} point:PointXYZIT*",
        "Image": f"{APOLLO_HEAD} {RAW}",
        "CompressedImage": f"{APOLLO_HEAD} format:string data:bytes",
    },
    "foxglove": {
        "Time": "seconds:int32 nanos:int32",
        "Vector": "x:double y:double z:double w:double",
        "Pose": "position:Vector orientation:Vector",
        "Element": "name:string offset:uint32 type:uint32",
        "PointCloud": f"{FOXGLOVE_HEAD} pose:Pose point_stride:uint32 fields:Element* data:bytes",
        "RawImage": f"{FOXGLOVE_HEAD} {RAW}",
        "CompressedImage": f"{FOXGLOVE_HEAD} format:string data:bytes",
    },
}


def protobuf(type_name, values):
    """The schema and the message."""
    package = type_name.rpartition(".")[0]
    file = descriptor_pb2.FileDescriptorProto(name="all.proto", package=package)
    for name, fields in LAYOUTS[package].items():
        message = file.message_type.add(name=name)
        for number, (key, kind) in enumerate((field.split(":") for field in fields.split()), 1):
            field = message.field.add(name=key, number=number, label=3 if "*" in kind else 1)
            if kind.islower():
                field.type = Field.Type.Value(f"TYPE_{kind.upper()}")
            else:
                field.type, field.type_name = Field.TYPE_MESSAGE, f".{package}.{kind.rstrip('*')}"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    make = getattr(message_factory, "GetMessageClass", None) or message_factory.MessageFactory(pool).GetPrototype
    content = json_format.ParseDict(values, make(pool.FindMessageTypeByName(type_name))())
    return descriptor_pb2.FileDescriptorSet(file=[file]).SerializeToString(), content.SerializeToString()


def write(path, encoding, topics):
    with path.open("wb") as file:
        writer = Writer(file)
        writer.start()
        for topic, (name, values) in topics.items():
            is_json = encoding == "json"
            schema, data = (b'{"type": "object"}', json.dumps(values).encode()) if is_json else protobuf(name, values)
            schema_id = writer.register_schema(name, "jsonschema" if is_json else encoding, schema)
            writer.add_message(writer.register_channel(topic, encoding, schema_id), TIME + 1000, data, TIME)
        writer.finish()
    event = {"id": "a", "trigger": "bump", "description": "", "time": TIME, "begin": TIME, "end": TIME}
    (path.parent / "events.jsonl").write_text(json.dumps(event) + "\n")
    return path.parent


def text(data):
    return base64.b64encode(data).decode()


def sensors_of(package, encoding):
    """Each cloud has a point at (1, 2, 3) in its frame, with an intensity of 200."""
    Image.fromarray(PICTURE).save(file := io.BytesIO(), "PNG")
    raw = {"width": 64, "height": 48, "step": 192, "encoding": "rgb8", "data": text(PICTURE.tobytes())}
    if package == "foxglove":
        seconds, nanos = ("sec", "nsec") if encoding == "json" else ("seconds", "nanos")
        head, image = {"timestamp": {seconds: TIME // 10**9, nanos: TIME % 10**9}}, "RawImage"
        cloud = {
            "pose": {"position": {"z": 3}, "orientation": {"z": 1}},
            "point_stride": 13,
            "fields": [
                {"name": n, "offset": 4 * k, "type": 7 if k < 3 else 1} for k, n in enumerate([*"xyz", "intensity"])
            ],
            "data": text(np.array([-1, -2, 0], "<f4").tobytes() + bytes([200])),
        }
    else:
        head, image = {"measurement_time": TIME / 1e9}, "Image"
        cloud = {"point": [{"x": 1, "y": 2, "z": 3, "intensity": 200, "timestamp": 5}, {"x": "NaN"}]}
    return {
        "/lidar": (f"{package}.PointCloud", head | cloud),
        "/raw": (f"{package}.{image}", head | raw),
        "/small": (f"{package}.CompressedImage", head | {"format": "png", "data": text(file.getvalue())}),
        "/bare": (f"{package}.{image}", {}),
    }


@pytest.mark.parametrize(
    ("package", "encoding"), [("apollo.drivers", "protobuf"), ("foxglove", "protobuf"), ("foxglove", "json")]
)
def test_they_are_shown_as_ros_messages_are(tmp_path, package, encoding):
    (tmp_path / "in").mkdir()
    source = write(tmp_path / "in/all.mcap", encoding, sensors_of(package, encoding))
    assert smart_recorder.points(next(smart_recorder.Reader(source).messages("/lidar")))["intensity"][0] == 200
    (frame,) = smart_recorder.frames(source)
    assert (frame.time, frame.points[["x", "y", "z", "intensity"]].tolist()) == (TIME, [(1, 2, 3, 200)])
    assert run("frames", source, "-o", tmp_path / "out").returncode == 0
    assert [(np.asarray(Image.open(path)) == PICTURE).all() for path in (tmp_path / "out").glob("*.png")] == [True] * 2
    assert run("report", source, "-o", tmp_path / "page.html").returncode == 0
    page = (tmp_path / "page.html").read_text()
    assert (page.count("<img"), "/bare cannot be shown" in page) == (2, True)


def test_json_that_is_not_what_its_type_says_is_named(tmp_path):
    (tmp_path / "in").mkdir()
    topics = sensors_of("foxglove", "json") | {
        "/wrong": ("foxglove.RawImage", {"width": "wide", "data": 7}),
        "/radar": ("foxglove.PointCloud", {"fields": 3}),
        "/video": ("foxglove.CompressedVideo", {}),
        "/tf": ("tf2_msgs/msg/TFMessage", {}),
    }
    source = write(tmp_path / "in/all.mcap", "json", topics)
    for verb in ("frames", "report"):
        result = run(verb, source, "-o", tmp_path / verb)
        assert result.returncode == 0
        assert all(topic in result.stderr for topic in ("/wrong", "/radar", "/video"))


def test_play_names_what_it_cannot_publish(tmp_path):
    source = write(tmp_path / "all.mcap", "protobuf", sensors_of("apollo.drivers", "protobuf"))
    result = run("play", source)
    assert (result.returncode, result.stderr.count("is left out: it is serialized as protobuf")) == (2, 4)
