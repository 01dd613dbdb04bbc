"""Runs the recipes of the docs, and the nav2 preset, over bags."""

import math
from dataclasses import replace

import numpy as np
import pytest
import yaml
from rosbags.typesys import get_types_from_msg

from smart_recorder import load_config, post_process
from smart_recorder.config.names import resolve_names
from smart_recorder.triggers.base import inputs_of

from support import samples
from support.bags import ODOM, write_bag
from support.bench import write_config
from support.docs import code_blocks
from support.triggers import seconds

RECIPES = {yaml.safe_load(text)["triggers"][0]["name"]: text for text in code_blocks("docs/guides/triggers.md", "yaml")}
MONITOR_STATE = "nav2_msgs/msg/CollisionMonitorState"
samples.STORE.register(get_types_from_msg("uint8 STOP=1\nuint8 action_type\nstring polygon_name", MONITOR_STATE))


def series(topic, type_name, values, **options):
    """`values` has each message's fields by its time."""
    channel = samples.channel(topic, type_name, **options)
    return [samples.message(channel, time, **fields) for time, fields in values.items()]


def driving(speed):
    return [samples.message(ODOM, n / 2, twist__twist__linear__x=speed(n / 2)) for n in range(41)]


def stuck(command_type="Twist", field="linear__x"):
    """It stands from 4 s on, and again from 14 s on, when the commands have ended."""
    commands = series("/cmd_vel", f"geometry_msgs/{command_type}", {n / 2: {field: 0.25} for n in range(26)})
    return commands + driving(lambda time: 0.25 * (time < 4 or 10 < time < 14))


def goals(action, lists):
    values = {time: {"status_list": samples.goal_statuses(*states)} for time, states in lists.items()}
    return series(f"/{action}/_action/status", "action_msgs/GoalStatusArray", values, qos=(samples.LATCHED,))


def faults():
    def report(name, level):
        return {"status": [samples.new("diagnostic_msgs/DiagnosticStatus", name=name, level=level)]}

    values = {n: report("Lidar front", 2 * (n >= 3)) for n in range(9)} | {n + 0.5: report("fan", 3) for n in range(9)}
    return series("/diagnostics", "diagnostic_msgs/DiagnosticArray", values)


def log(*lines):
    return series("/rosout", "rcl_interfaces/Log", dict(enumerate(lines)))


def near_miss():
    ranges = {1: [0, 2], 2: [0.3, 2], 6: [0.3, 2]}
    scans = {time: {"range_min": 0.1, "ranges": np.array(row, "f4")} for time, row in ranges.items()}
    return series("/scan", "sensor_msgs/LaserScan", scans) + driving(lambda time: float(time < 1.5 or time > 4) / 1.5)


def fixes():
    values = {n: {"latitude": 47.375, "longitude": 8.5455 + n / 1000} for n in range(10)}
    return series("/fix", "sensor_msgs/NavSatFix", values | {n: {"status__status": -1} for n in (0, 1, 2)})


def cameras():
    ends = {"left": 9, "right": 4}.items()
    return [
        m for n, end in ends for m in series(f"/cam/{n}/camera_info", "std_msgs/String", {t: {} for t in range(end)})
    ]


SCENES = {
    "stuck": (stuck, [7]),
    "near_miss": (near_miss, [6]),
    "docking_failed": (lambda: goals("dock", {0: [6], 5: [6, 2], 6: [6, 6], 7: [6, 6, 2], 8: [6, 6, 4]}), [6]),
    "sensor_fault": (faults, [5]),
    "logged_error": (lambda: log({"level": 30, "msg": "timeout"}, {"level": 40, "msg": "it timed out"}), [1]),
    "left_the_yard": (fixes, [7]),
    "camera_lost": (cameras, [5]),
}


def events_in(folder, messages, config):
    bag = write_bag(folder / "bag", sorted(messages, key=lambda message: message.time))
    return post_process(bag, config=config, dry_run=True).events


@pytest.mark.parametrize("name", RECIPES)
def test_each_recipe_fires_where_it_should(name, tmp_path):
    scene, expected = SCENES[name]
    assert list(map(seconds, events_in(tmp_path, scene(), write_config(tmp_path, RECIPES[name])))) == expected


@pytest.mark.parametrize("distro", ["humble", "jazzy"])
def test_the_nav2_preset(distro, tmp_path):
    def pose(x, yaw):
        turn = {"pose__pose__orientation__z": math.sin(yaw / 2), "pose__pose__orientation__w": math.cos(yaw / 2)}
        return {"pose__pose__position__x": x, **turn}

    poses = [pose(0, 3), pose(0.3, -3), pose(2.3, -3), pose(2.5, -3), pose(2.5, -1)]
    messages = series("/amcl_pose", "geometry_msgs/PoseWithCovarianceStamped", dict(enumerate(poses))) + faults()
    # An old failure, then a goal that is replaced, and then the failure of the goal that replaced it.
    lists = {0: [6], 5: [6, 2], 6: [6, 2, 2], 7: [6, 6, 2], 8: [6, 6, 6], 9: [6, 6, 6, 2], 10: [6, 6, 6, 4]}
    messages += goals("navigate_to_pose", lists) + goals("navigate_through_poses", {11: [2], 12: [6]})
    function = "printAction" if distro == "humble" else "notifyActionState"
    messages += log(
        *({"function": function, "msg": f"Robot to {what}"} for what in ("slowdown", "stop due to A polygon"))
    )
    if distro == "humble":
        messages += stuck()
    else:
        messages += stuck("TwistStamped", "twist__linear__x")
        messages += series("/collision_monitor_state", MONITOR_STATE, {0: {"action_type": 2}, 1: {"action_type": 1}})
    assert [(event.trigger, seconds(event), event.value) for event in events_in(tmp_path, messages, "nav2")] == [
        ("collision_stop_logged" if distro == "humble" else "collision_stop", 1, 1),
        ("localisation_jump", 2, pytest.approx(2)),
        ("fault", 2.5, 3),
        ("localisation_jump", 4, 0),
        ("fault", 5, 2),
        ("stuck", 7, 0.25),
        ("goal_aborted", 8, 6),
        ("route_aborted", 12, 6),
    ]


def test_offline_a_topic_that_was_held_back_is_not_silent(tmp_path):
    """The bag has no publish times, so only the stamps can tell, and `silence` does not usually read them."""
    messages = []
    for topic in ("/cam/held/camera_info", "/cam/lost/camera_info"):
        channel = replace(ODOM, topic=topic)
        for sent in range(10):
            message = samples.message(channel, sent, header__stamp=samples.stamp(samples.at(sent)))
            if "held" in topic or not 3 <= sent <= 6:
                messages.append(message._replace(time=samples.at(6.5)) if 3 <= sent <= 6 else message)
    events = events_in(tmp_path, messages, write_config(tmp_path, RECIPES["camera_lost"]))
    assert [(seconds(event), event.description) for event in events] == [
        (4, "no message on /cam/lost/camera_info for 2 s")
    ]


def test_the_nav2_preset_follows_the_namespace_except_on_shared_topics():
    triggers = resolve_names(load_config("nav2"), "/r1").triggers
    topics = {topic for spec in triggers for topic in inputs_of(spec.settings).values()}
    assert {topic for topic in topics if not topic.startswith("/r1/")} == {"/rosout", "/diagnostics"}
