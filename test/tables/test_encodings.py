import json
import struct

import pytest
from google.protobuf import descriptor_pb2, struct_pb2

pytest.importorskip("pyarrow")

from smart_recorder.bags.batching import batched
from smart_recorder.bags.storage import Storage, everything
from smart_recorder.core.model import Channel, Message
from smart_recorder.tables.topic import TopicTable


class Given(Storage):
    def __init__(self, messages):
        self._messages = messages

    def batches(self, select=everything):
        return batched(self._messages)


def rows(channel, *payloads):
    """Without their times, and with what was reported."""
    source = Given([Message(channel, time, data, 0) for time, data in enumerate(payloads)])
    builder = TopicTable(source, [channel])
    table = builder.table(source.batches())
    table.validate(full=True)
    return table.select(table.column_names[2:]).to_pylist(), builder.problems()


def protobuf_channel(message):
    files = descriptor_pb2.FileDescriptorSet()
    message.DESCRIPTOR.file.CopyToProto(files.file.add())
    definition = files.SerializeToString().decode(errors="surrogateescape")
    return Channel("/t", message.DESCRIPTOR.full_name, definition, "protobuf", serialization="protobuf")


def test_ros1():
    channel = Channel(
        "/t", "p/T", "time at\nbyte b\nbyte[] raw\nfloat32[2] v\nstring s", "ros1msg", serialization="ros1"
    )
    data = struct.pack("<IIbI2s2fI1s", 3, 4, -1, 2, b"\xff\0", 0.5, 1.5, 1, b"a")
    expected = {"at.sec": 3, "at.nanosec": 4, "b": -1, "raw": b"\xff\0", "v": [0.5, 1.5], "s": "a"}
    assert rows(channel, data) == ([expected], [])


def test_protobuf_lists_and_bytes():
    message = descriptor_pb2.UninterpretedOption(string_value=b"\xff", positive_int_value=2**64 - 1)
    message.name.add(name_part="a", is_extension=True)
    (row,), problems = rows(protobuf_channel(message), message.SerializeToString(), b"\xff")
    assert row["name"] == [{"name_part": "a", "is_extension": True}]
    assert (row["string_value"], row["positive_int_value"], len(problems)) == (b"\xff", 2**64 - 1, 1)


def test_a_protobuf_type_that_contains_itself_ends_in_json():
    message = struct_pb2.Struct()
    message.update({"a": 1, "b": {"c": "x"}})
    (row,), _ = rows(protobuf_channel(message), message.SerializeToString())
    first, second = row["fields"]
    assert (first["key"], first["value"]["number_value"], first["value"]["string_value"]) == ("a", 1, None)
    assert json.loads(second["value"]["struct_value"]) == {"fields": [["c", {"string_value": "x"}]]}


def test_json_keeps_what_its_schema_lacks_and_reports_what_contradicts_it():
    schema = {"properties": {"@time": {"type": "integer"}, "p": {"properties": {"x": {"type": "number"}}}}}
    channel = Channel("/t", "T", json.dumps(schema), "jsonschema", serialization="json")
    texts = '{"@time": 1, "p": {"x": 2}}', '{"@time": 1.5}', '{"other": 1}', '{"p": {"x": "a"}}'
    found, (problem,) = rows(channel, *map(str.encode, texts))
    assert found == [{"@time@2": 1, "p.x": 2, "@json": texts[0]}, {"@time@2": None, "p.x": None, "@json": texts[2]}]
    assert "lacks 2 messages" in problem


def test_json_without_a_schema_has_the_columns_of_all_its_messages():
    texts = '{"p": {"x": 1}, "odd": 1}', '{"p": {"x": 0.5}, "items": [{"a": true}], "odd": "a"}', "[1]"
    channel = Channel("/t", "", serialization="json")
    assert rows(channel, *map(str.encode, texts[:2])) == (
        [
            {"p.x": 1, "odd": "1", "items": None, "@json": texts[0]},
            {"p.x": 0.5, "odd": '"a"', "items": [{"a": True}], "@json": texts[1]},
        ],
        [],
    )
    assert rows(channel, texts[2].encode()) == ([{"@json": "[1]"}], [])
