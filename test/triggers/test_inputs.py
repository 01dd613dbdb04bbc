"""Conditions, and users' own triggers, on several topics."""

from functools import cache

import pytest

from smart_recorder import InputError, load_config
from smart_recorder.config.loader import config_values, dump_config
from smart_recorder.config.names import resolve_names

from support import samples
from support.bench import write_config
from support.triggers import engine, events_of, fire, seconds

CMD = samples.channel("/cmd_vel", "geometry_msgs/Twist")
ODOM = samples.channel("/odom", "nav_msgs/Odometry")
STUCK = """{type: condition, inputs: {cmd: /cmd_vel, odom: odom}, hold: 3, value: cmd.linear.x, %s
           when: "cmd.linear.x > 0.5 and odom.twist.twist.linear.x < 0.05"}"""


@cache
def odometry(time, speed):
    return samples.message(ODOM, time, twist__twist__linear__x=speed)


def drive(commanded, speed=lambda _: 0.0):
    """Commands at the given tenths of a second, and odometry for 20 s."""
    messages = [samples.message(CMD, n / 10, linear__x=1 + n / 100) for n in commanded]
    messages += [odometry(n / 10, speed(n / 10)) for n in range(200)]
    return sorted(messages, key=lambda message: message.time)


def test_a_stuck_robot_fires_once_with_the_value_of_that_moment():
    (event,) = events_of(STUCK % "max_age: 1,", drive(range(200), lambda time: float(time < 5)))
    assert (seconds(event), event.value) == (8, 1.8)


@pytest.mark.parametrize(
    ("max_age", "commanded", "expected"),
    [
        ("", range(10), [3]),
        ("max_age: 1,", range(10), []),
        ("max_age: 1,", range(21), [3]),
        ("max_age: 1,", [*range(10), *range(25, 200)], [5.5]),
        ("max_age: 1,", [*range(40), *range(60, 200)], [3, 9]),
        ("", [], []),
    ],
)
def test_an_old_input_makes_the_condition_false(max_age, commanded, expected):
    assert fire(STUCK % max_age, drive(commanded)) == expected


def test_inputs_grow_old_though_no_message_comes():
    triggers = engine(STUCK % "max_age: 1,")
    for message in drive(range(10))[:20]:
        triggers.feed(message)
    assert triggers.advance(samples.at(60)) == []


def test_a_stamped_twist_fits_the_same_expression():
    stamped = samples.channel("/cmd_vel", "geometry_msgs/TwistStamped")
    assert fire(STUCK % "", [samples.message(stamped, 0, twist__linear__x=1), *drive([])]) == [3]


def test_each_input_has_its_previous_message_and_msg_may_stand_beside_them():
    entry = "{type: condition, topic: /cmd_vel, inputs: {odom: /odom}, when: '%s'}"
    when = "msg.linear.x > prev.linear.x and odom.twist.twist.linear.x < prev.odom.twist.twist.linear.x"
    assert fire(entry % when, drive(range(200), lambda time: float(time < 5))) == [5]


def test_a_constant_belongs_to_the_type_that_it_is_compared_with():
    log = samples.channel("/log", "rcl_interfaces/Log")
    status = samples.channel("/status", "diagnostic_msgs/DiagnosticStatus")
    entry = "{type: condition, inputs: {a: /log, b: /status}, when: a.level == ERROR and b.level == ERROR}"
    assert fire(entry, [samples.message(log, 0, level=40), samples.message(status, 1, level=2)]) == [1]


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ("when: msg.data", "needs 'topic' or 'inputs'"),
        ("inputs: [/a, /b], when: a.data", "'inputs' must be a mapping"),
        ("inputs: {a: '/a b'}, when: a.data", "must be a topic name"),
        ("inputs: {my-a: /a}, when: a.data", "'my-a' is no name"),
        ("inputs: {prev: /a}, when: prev.data", "'prev' has a meaning already"),
        ("inputs: {a: /a}, when: msg.data", "written as a.NAME"),
        ("inputs: {a: /a}, when: a.data, value: msg.data", "the inputs are a"),
        ("topic: /a, when: msg.data, value: 'msg.data ='", "'value' is not an expression"),
        ("topic: /a, when: msg.data, key: item.name", "needs 'for_each'"),
        ("topic: /a, when: item.level", "written as msg.NAME"),
    ],
)
def test_a_mistake_in_the_keys_is_named(keys, complaint):
    with pytest.raises(InputError, match=complaint):
        engine(f"{{type: condition, {keys}}}")


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ("when: cmd.linear.x > odm.twist", "in 'when', 'odm' is unknown; the nearest is 'odom'"),
        ("when: cmd.linear.x, value: odom.child_frame_id", "in 'value', 'odom.child_frame_id' is text"),
        ("when: cmd.linear.x, value: odom.pose.covariance", "in 'value', 'odom.pose.covariance' is an array"),
    ],
)
def test_what_does_not_fit_the_types_breaks_the_trigger(keys, complaint):
    triggers = engine(f"{{type: condition, inputs: {{cmd: /cmd_vel, odom: /odom}}, {keys}}}")
    assert [event for message in drive(range(5)) for event in triggers.feed(message)] == []
    assert triggers.broken() == ["condition"]
    assert triggers.faults["condition"].startswith(complaint)


def test_each_absent_input_is_named():
    triggers = engine(STUCK % "", "{type: silence, topic: '/cam/*'}")
    assert [topic for _, topic in triggers.unseen({"/odom"})] == ["/cmd_vel", "/cam/*"]
    assert triggers.unseen({"/odom", "/cmd_vel", "/cam/left"}) == []


def test_inputs_and_globs_follow_the_namespace_and_remaps_and_survive_saving(tmp_path):
    globs = "{type: silence, topic: 'cam/*'}, {type: silence, topic: '*/scan'}"
    config = load_config(write_config(tmp_path, f"triggers: [{STUCK % ''}, {globs}]"))
    assert load_config(write_config(tmp_path, dump_config(config))) == config
    stuck, *silences = config_values(resolve_names(config, "/r1", {"/cmd_vel": "/safe"}))["triggers"]
    assert stuck["inputs"] == {"cmd": "/safe", "odom": "/r1/odom"}
    assert [entry["topic"] for entry in silences] == ["/r1/cam/*", "*/scan"]


def test_a_trigger_of_one_topic_may_have_its_own_key_called_inputs(tmp_path, monkeypatch):
    (tmp_path / "released.py").write_text("""
from dataclasses import dataclass
from smart_recorder import Firing, Trigger

@dataclass(kw_only=True)
class Own(Trigger):
    inputs: list[str]
    max_age: str = "old"

    def on_message(self, now, message):
        return Firing(f"{self.inputs} {self.max_age}")
""")
    monkeypatch.syspath_prepend(tmp_path)
    entry = "{type: 'released:Own', topic: /cmd_vel, inputs: [a, b]}"
    assert engine(entry).topics == {"/cmd_vel"}
    assert [event.description for event in events_of(entry, drive([0]))] == ["['a', 'b'] old"]


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("type: hard_brake", pytest.approx(4)),
        ("type: swerve, topic: /odom, field: twist.twist.linear.x, threshold: 6.5", pytest.approx(7)),
        ("type: emergency_mode, topic: /odom, field: twist.twist.linear.x, from: 10, to: 0", 0),
        ("type: bumper_crash, topic: /odom, field: twist.twist.linear.x, pressed: 0", 1),
        ("type: drive_event, topic: /cmd_vel, field: linear.x", 1),
        ("type: silence, topic: /cmd_vel, timeout: 2", 2),
        ("type: regular_interval, period: 15", 15),
        ("type: condition, topic: /odom, when: 5 < msg.twist.twist.linear.x", 10),
        ("type: condition, topic: /cmd_vel, when: msg.linear.x > 0, value: prev.linear.x", None),
    ],
)
def test_each_trigger_gives_what_it_measured(entry, expected):
    (event,) = events_of(f"{{{entry}}}", drive([0], lambda time: 10.0 * (time < 5)))
    assert event.value == expected
