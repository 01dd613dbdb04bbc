import json
import math

import pytest

from smart_recorder.core.model import Message

from support import encodings, samples
from support.encodings import SCHEMA, car, json_channel, protobuf_channel
from support.triggers import engine, fire


def messages(channel, payloads):
    return [Message(channel, samples.at(second), data, 0) for second, data in enumerate(payloads)]


def condition(when):
    return f"{{type: condition, topic: /a, when: {json.dumps(when)}}}"


@pytest.mark.parametrize(
    ("when", "false", "true"),
    [
        ("msg.mode == EMERGENCY", "mode: AUTO", "mode: EMERGENCY"),
        ("msg.mode in (Mode.AUTO, Car.EMERGENCY, msg.AUTO)", "", "mode: AUTO"),
        ("msg.gear == OFF and OFF == msg.mode", "", "gear: OFF"),
        ("msg.speed == 0.1", "", "speed: 0.1"),
        ("any(msg.ranges < 1)", "ranges: 2", "ranges: 2 ranges: 0.5"),
        ("msg.counts['a'] < 3", 'counts {key: "b" value: 1}', 'counts {key: "a" value: 1}'),
        ("'a' in msg.counts", "", 'counts {key: "a" value: 1}'),
        ("msg.volts < 3", 'error: "x"', "volts: 0"),
        ("msg.volts < 3 or msg.error == 'x'", "volts: 4", 'error: "x"'),
        ("any(t.volts > 1 for t in msg.trailers)", "trailers {}", "trailers {} trailers {volts: 2}"),
        ("msg.raw[0] & 1", 'raw: "b"', 'raw: "a"'),
    ],
)
def test_protobuf_conditions(when, false, true):
    assert fire(condition(when), messages(protobuf_channel(), [car(false), car(true)])) == [1]


@pytest.mark.parametrize("schema", [SCHEMA, None])
@pytest.mark.parametrize(
    ("when", "false", "true"),
    [
        ("msg.speed < 3", {"speed": None}, {"speed": 2}),
        ("msg.speed > 3 or msg.mode == 'STOP'", {"speed": 1}, {"mode": "STOP"}),
        ("msg.mode in ('STOP', 'OFF')", {"mode": "AUTO"}, {"mode": "STOP"}),
        ("msg.mode != prev.mode", {"mode": "AUTO"}, {"mode": "STOP"}),
        ("any(msg.values < 1)", {"values": []}, {"values": [3, None, 0]}),
        ("max(abs(msg.values)) > 2 and len(msg.values) == 2", {"values": [1, 2]}, {"values": [1, -3]}),
        ("3 in msg.values and msg['values'][-1] == 3", {"values": [1]}, {"values": [1, 3]}),
        ("any(p.inner.level > 1 for p in msg.parts)", {"parts": [{}]}, {"parts": [3, {"inner": {"level": 10**30}}]}),
    ],
)
def test_json_conditions(schema, when, false, true):
    payloads = [json.dumps(content).encode() for content in (false, true)]
    assert fire(condition(when), messages(json_channel(schema), payloads)) == [1]


def test_field_paths():
    mode = "{type: emergency_mode, topic: /a, field: %s, from: %s, to: %s}"
    cars = messages(protobuf_channel(), [car(""), car('gear: OFF counts {key: "a" value: 2}')])
    assert fire(mode % ("gear", "PARK", "'OFF'"), cars) == [1]
    assert fire("{type: bumper_crash, topic: /a, field: 'counts[].value'}", cars) == [1]
    for before, after in (("AUTO", "STOP"), (1, 4)):
        payloads = [json.dumps({"parts": [{"mode": value}]}).encode() for value in (before, after)]
        assert fire(mode % ("'parts[0].mode'", before, after), messages(json_channel(), payloads)) == [1]


def test_ros1_and_idl_conditions():
    old = messages(encodings.ROS1_CHANNEL, [encodings.ROS1_DATA])
    assert fire(condition("msg.mode == STOP and msg.from_[0] > 0"), old) == [0]
    assert fire(condition("msg.parts[1].level == FAULT"), messages(encodings.IDL_CHANNEL, [encodings.IDL_DATA])) == [0]


@pytest.mark.parametrize(
    ("channel", "when", "complaint"),
    [
        (protobuf_channel(), "msg.sped > 1", "nearest: 'speed'"),
        (protobuf_channel(), "msg.error > 1", "where text is needed"),
        (json_channel(SCHEMA), "msg.sped > 1", "nearest: 'speed'"),
        (json_channel(), "msg.sped > 1", "has had the field 'sped'"),
        (json_channel(), "msg.mode > 1", "has the value 'AUTO', where number is needed"),
        (json_channel(), "msg.values > 1", "wrap it in any"),
    ],
)
def test_a_trigger_that_cannot_work_says_so(channel, when, complaint):
    triggers = engine(condition(when))
    triggers.feed(*messages(channel, [b'{"speed": 2, "mode": "AUTO", "values": [2]}']))
    (name,) = triggers.broken()
    assert complaint in triggers.faults[name]


@pytest.mark.parametrize(
    ("channel", "payloads"),
    [(protobuf_channel(), [car("volts: 2"), car("")]), (json_channel(), [b'{"volts": 2}', b"{}"])],
)
def test_signals(channel, payloads):
    for entry in (condition("msg.volts < 3"), "{type: emergency_mode, topic: /a, field: volts}"):
        message_type, (trigger,) = engine(entry).bind(channel)
        contents = [message_type.decode(data) for data in payloads]
        if trigger.name == "condition":
            (signal,), contents = trigger.input_signals(""), [("msg", content) for content in contents]
        else:
            (signal,) = trigger.watched_signals(message_type)
        present, absent = (signal.measure(0, content) for content in contents)
        assert present == 2
        assert math.isnan(absent)
