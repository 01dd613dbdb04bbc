from types import SimpleNamespace as Struct

import pytest

from smart_recorder.core.model import Channel
from smart_recorder.messages.definitions import MessageType
from smart_recorder.messages.descriptions import definition_from

ROOT = "robot_msgs/msg/State"


def field(name, type_id, capacity=0, string_capacity=0, nested=""):
    kind = Struct(type_id=type_id, capacity=capacity, string_capacity=string_capacity, nested_type_name=nested)
    return Struct(name=name, type=kind)


def description(fields, nested=()):
    others = [Struct(type_name=name, fields=own) for name, own in nested]
    return Struct(type_description=Struct(type_name=ROOT, fields=fields), referenced_type_descriptions=others)


@pytest.mark.parametrize(
    ("described", "line"),
    [
        (field("a", 9), "uint64 a"),
        (field("a", 59, 9), "float64[9] a"),
        (field("a", 117, 3, 20), "string<=20[<=3] a"),
        (field("a", 162), "wstring[] a"),
        (field("a", 22, 0, 5), "wstring<=5 a"),
        (field("a", 145, nested="other/action/Go_Feedback"), "other/Go_Feedback[] a"),
    ],
)
def test_a_field_is_spelled_as_in_a_msg_file(described, line):
    text = definition_from(description([described], [("other/action/Go_Feedback", [field("done", 15)])]), [])
    assert text.splitlines()[0] == line
    assert ("MSG: other/Go_Feedback\nbool done\n" in text) == bool(described.type.nested_type_name)


def test_constants_come_from_an_idl_source():
    idl = """module robot_msgs { module msg {
      module State_Constants {
        const octet ERROR = 2;
        const unsigned long LIMIT = 70000;
        const double LOW = -0.5;
        const boolean ON = TRUE;
        const string NAME = "left arm";
      };
      struct State { octet level; };
    }; };"""
    text = definition_from(
        description([field("level", 16)]), [Struct(type_name=ROOT, encoding="idl", raw_file_contents=idl)]
    )
    constants = MessageType(Channel("/state", ROOT, text, "ros2msg")).constants()
    assert [constants[name] for name in ("ERROR", "LIMIT", "LOW", "ON", "NAME")] == [2, 70000, -0.5, True, "left arm"]


@pytest.mark.parametrize(
    ("described", "cause"),
    [(field("a", 12), "type 12"), (field("a", 200), "type 200"), (field("a", 1, nested="a/msg/B"), "lacks a/msg/B")],
)
def test_what_cannot_be_written_is_refused(described, cause):
    with pytest.raises(ValueError, match=cause):
        definition_from(description([described]), [])
