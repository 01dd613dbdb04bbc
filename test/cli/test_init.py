import json
import os
import re

import pytest

from smart_recorder import load_config
from smart_recorder.core.model import Channel, Message

from support import run, samples
from support.bags import braking_drive, write_bag

FILTERED = samples.channel("/odometry/filtered", "nav_msgs/Odometry")
WHEELS = samples.channel("/base/wheels", "nav_msgs/Odometry")


def init(bag, *options):
    result = run("init", "--from", bag, "-o", bag.with_suffix(".yaml"), *options)
    assert result.returncode == 0, result.stderr
    return result, load_config(bag.with_suffix(".yaml"))


def topics_watched(config):
    return {trigger.name: trigger.topic for _, trigger in config.triggers}


def fired(bag):
    """The name and the second of each event that the config beside the bag gives."""
    output = bag.with_suffix(".out")
    result = run("post_process", bag, "--config", bag.with_suffix(".yaml"), "--layout", "clips", "-o", output)
    assert (result.returncode, "warning" in result.stderr) == (0, False), result.stderr
    events = [json.loads(line) for path in output.rglob("events.jsonl") for line in path.read_text().splitlines()]
    return [(event["trigger"], round((event["time"] - samples.at(0)) / 1e9)) for event in events]


def byte_messages(topic, type_name, field, values):
    """One a second, of a type that has this field of one byte, and then an empty text."""
    channel = Channel(topic, type_name, f"{field}\nstring text", "ros2msg")
    text = bytes([0, 0, 0, 1, 0, 0, 0, 0])
    return [
        Message(channel, samples.at(n), bytes([0, 1, 0, 0, value]) + text, samples.at(n))
        for n, value in enumerate(values)
    ]


def test_the_config_has_the_classes_and_fires_at_the_brake(tmp_path):
    result, config = init(bag := braking_drive(tmp_path / "bag", FILTERED))
    assert (config.topics.small, config.topics.large) == (("/odometry/filtered",), ("/image",))
    assert re.search(r"^/image .* 10\.0 Hz .* large$", result.stdout, re.MULTILINE)
    assert fired(bag) == [("hard_brake", 40)]


def test_it_never_overwrites_a_file(tmp_path):
    (path := tmp_path / "robot.yaml").write_text("mine")
    result = run("init", "--from", braking_drive(tmp_path / "bag"), "-o", path)
    assert (result.returncode, path.read_text()) == (2, "mine")


def test_a_slow_robot_gets_a_threshold_that_it_can_reach(tmp_path):
    messages = [samples.message(WHEELS, n / 20, twist__twist__linear__x=0.8 * (n < 100)) for n in range(200)]
    init(bag := write_bag(tmp_path / "bag", messages))
    assert fired(bag) == [("hard_brake", 5)]


def test_of_two_odometries_it_takes_the_fused_one_and_names_the_other(tmp_path):
    messages = [samples.message(channel, n) for n in range(3) for channel in (WHEELS, FILTERED)]
    _, config = init(write_bag(tmp_path / "bag", messages))
    assert topics_watched(config) == {"hard_brake": "/odometry/filtered"}
    assert "also watch /base/wheels" in (tmp_path / "bag.yaml").read_text()


def test_a_knock_fires_but_a_pothole_does_not_however_the_imu_is_mounted(tmp_path):
    imu = samples.channel("/imu/data", "sensor_msgs/Imu")
    messages = [
        samples.message(
            imu, n / 10, linear_acceleration__y=20.0 if n == 20 else 9.8, linear_acceleration__z=15.0 * (n == 50)
        )
        for n in range(80)
    ]
    init(bag := write_bag(tmp_path / "bag", messages))
    assert fired(bag) == [("jolt", 5)]


@pytest.mark.parametrize(
    ("topic", "type_name", "field", "values", "name"),
    [
        ("/px4_1/fmu/out/vehicle_status_v1", "px4_msgs/msg/VehicleStatus", "bool failsafe", [0, 0, 1], "failsafe"),
        ("/fmu/out/battery_status", "px4_msgs/msg/BatteryStatus", "uint8 warning", [7, 1, 2], "battery_critical"),
        ("/mode", "autoware_auto_vehicle_msgs/msg/ControlModeReport", "uint8 mode", [1, 1, 4], "disengagement"),
        ("/cm", "nav2_msgs/msg/CollisionMonitorState", "uint8 STOP=1\nuint8 action_type", [0, 0, 1], "collision_stop"),
    ],
)
def test_a_stack_gets_the_triggers_of_its_preset(tmp_path, topic, type_name, field, values, name):
    init(bag := write_bag(tmp_path / "bag", byte_messages(topic, type_name, field, values)))
    assert fired(bag) == [(name, 2)]


def test_a_trigger_that_cannot_read_its_topic_is_left_out_with_a_warning(tmp_path):
    messages = byte_messages("/fmu/out/vehicle_status", "px4_msgs/msg/VehicleStatus", "bool other", [0, 0])
    result, config = init(write_bag(tmp_path / "bag", messages))
    assert config.has_default_triggers
    assert "failsafe is left out" in result.stderr
    assert "no trigger can fire" in result.stderr


def test_in_a_namespace_it_watches_only_that_robot(tmp_path):
    channels = [samples.channel(f"/{robot}/wheels", "nav_msgs/Odometry") for robot in ("a", "b")]
    bag = write_bag(tmp_path / "bag", [samples.message(channel, 0) for channel in channels])
    _, config = init(bag, "--namespace", "b")
    assert (config.namespace, topics_watched(config)) == ("/b", {"hard_brake": "/b/wheels"})


def test_the_costs_are_those_of_the_bytes(tmp_path):
    """100 kB/s that do not compress are 8.64 GB a day, and 3.5 MB in 35 s."""
    channel = Channel("/camera", "other/msg/Image", "uint8[10000] data", "ros2msg")
    messages = [Message(channel, samples.at(n / 10), b"\0\1\0\0" + os.urandom(10_000), 0) for n in range(100)]
    result, _ = init(write_bag(tmp_path / "bag", messages))
    assert re.search(r"^Written +8\.[678] GB a day", result.stdout, re.MULTILINE)
    assert re.search(r"^A clip +3\.5 MB for the 35 s", result.stdout, re.MULTILINE)
