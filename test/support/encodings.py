"""Channels and messages in each encoding, written by the protobuf library, by rosbags or by hand."""

import json
import struct

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from smart_recorder.core.model import Channel

RULE = "=" * 80
IDL = f"""{RULE}
IDL: demo/msg/State
// generated from rosidl_adapter/resource/msg.idl.em
#include "demo/msg/Part.idl"
#include "std_msgs/msg/Header.idl"

module demo {{
  module msg {{
    typedef double double__2[2];
    typedef demo::msg::Part demo__msg__Part;
    typedef demo__msg__Part demo__msg__Part__2[2];
    module State_Constants {{
      @verbatim (language="comment", text="a ) and a \\" // here" "\\n" "struct State {{")
      const int8 FAULT = -3;
      const string NAME = "a;b";
    }};
    struct State {{
      std_msgs::msg::Header header;
      @default (value=-1.5e-3)
      double__2 gains;
      demo__msg__Part__2 parts;
      sequence<unsigned long long, 3> counts;
      string<8> label;
    }};
  }};
}};
{RULE}
IDL: demo/msg/Part
module demo {{ module msg {{ struct Part {{ int8 level; boolean on; }}; }}; }};
{RULE}
IDL: std_msgs/msg/Header
#include "builtin_interfaces/msg/Time.idl"
module std_msgs {{ module msg {{ struct Header {{ builtin_interfaces::msg::Time stamp; string frame_id; }}; }}; }};
{RULE}
IDL: builtin_interfaces/msg/Time
module builtin_interfaces {{ module msg {{ struct Time {{ int32 sec; uint32 nanosec; }}; }}; }};
"""
IDL_CHANNEL = Channel("/a", "demo/msg/State", IDL, "ros2idl")
IDL_DATA = b"\0\1\0\0" + struct.pack("<iII4s2db?b?IQI3s", 5, 6, 4, b"map", 1, 2, 1, 0, -3, 1, 1, 7, 3, b"hi")

ROS1 = f"""byte STOP=-2 # why
string NOTE=a # b
Header header
byte mode
float64[] from
Nothing[] nothings
duration age
{RULE}
MSG: std_msgs/Header
uint32 seq
time stamp
string frame_id
{RULE}
MSG: demo/Nothing
"""
ROS1_CHANNEL = Channel("/a", "demo/Old", ROS1, "ros1msg", serialization="ros1")
ROS1_DATA = struct.pack("<4I3sbIdIii", 9, 2**31, 2, 3, b"map", -2, 1, 0.5, 2, -1, 5)

_PROTO = """name: "car.proto" package: "demo" syntax: "proto2"
enum_type {name: "Gear" value {name: "PARK" number: 0} value {name: "OFF" number: 200}}
message_type {
  name: "Car"
  enum_type {name: "Mode"
    value {name: "OFF" number: 0} value {name: "AUTO" number: 1} value {name: "EMERGENCY" number: 4}}
  nested_type {
    name: "CountsEntry" options {map_entry: true}
    field {name: "key" number: 1 label: LABEL_OPTIONAL type: TYPE_STRING}
    field {name: "value" number: 2 label: LABEL_OPTIONAL type: TYPE_INT32}
  }
  oneof_decl {name: "reading"}
  field {name: "mode" number: 1 label: LABEL_OPTIONAL type: TYPE_ENUM type_name: ".demo.Car.Mode"}
  field {name: "gear" number: 2 label: LABEL_OPTIONAL type: TYPE_ENUM type_name: ".demo.Gear"}
  field {name: "speed" number: 3 label: LABEL_OPTIONAL type: TYPE_FLOAT}
  field {name: "ranges" number: 4 label: LABEL_REPEATED type: TYPE_DOUBLE}
  field {name: "counts" number: 5 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: ".demo.Car.CountsEntry"}
  field {name: "volts" number: 6 label: LABEL_OPTIONAL type: TYPE_DOUBLE oneof_index: 0}
  field {name: "error" number: 7 label: LABEL_OPTIONAL type: TYPE_STRING oneof_index: 0}
  field {name: "trailers" number: 8 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: ".demo.Car"}
  field {name: "raw" number: 9 label: LABEL_OPTIONAL type: TYPE_BYTES}
}"""


def car_file():
    return text_format.Parse(_PROTO, descriptor_pb2.FileDescriptorProto())


def protobuf_channel(*files, name="demo.Car"):
    data = descriptor_pb2.FileDescriptorSet(file=files or [car_file()]).SerializeToString()
    return Channel("/a", name, data.decode(errors="surrogateescape"), "protobuf", serialization="protobuf")


def car(text):
    pool = descriptor_pool.DescriptorPool()
    pool.Add(car_file())
    class_of = getattr(message_factory, "GetMessageClass", None) or message_factory.MessageFactory(pool).GetPrototype
    return text_format.Parse(text, class_of(pool.FindMessageTypeByName("demo.Car"))()).SerializeToString()


SCHEMA = {
    "type": "object",
    "properties": {
        "mode": {"type": "string", "enum": ["AUTO", "STOP"]},
        "speed": {"type": ["number", "null"]},
        "values": {"type": "array", "items": {"type": "number"}},
        "parts": {"type": "array", "items": {"$ref": "#/$defs/part"}},
    },
    "$defs": {"part": {"properties": {"level": {"type": "integer"}, "inner": {"$ref": "#/$defs/part"}}}},
}


def json_channel(schema=None):
    text = schema if isinstance(schema, str) else json.dumps(schema) if schema else ""
    return Channel("/a", "text" if text else "", text, "jsonschema" if text else "", serialization="json")


def examples():
    """One channel of each kind, with a message."""
    wide = Channel("/a", "demo/Wide", "wstring<=9[] names\nbool[2] flags\nfloat64[] more", "ros2msg")
    return [
        (wide, b"\0\1\0\0" + struct.pack("<3I2?2xI", 1, 1, 0xE9, 1, 0, 0)),
        (IDL_CHANNEL, IDL_DATA),
        (Channel("/a", "demo/srv/Ask_Event", "SRV: demo/srv/Ask\nint8 a\n---\n", "ros2msg"), b"\0\1" + bytes(50)),
        (ROS1_CHANNEL, ROS1_DATA),
        (protobuf_channel(), car('ranges: 1 counts {key: "a" value: 1} volts: 2 trailers {raw: "x"}')),
        (json_channel(SCHEMA), b'{"mode": "AUTO", "values": [1, 2.5], "parts": [{"level": 1}]}'),
    ]
