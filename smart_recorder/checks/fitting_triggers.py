"""Chooses the triggers that fit a surveyed robot. Most are entries of the presets, pointed at the robot's topics."""

import contextlib
import statistics
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from smart_recorder.checks.survey import Survey, TopicSurvey
from smart_recorder.config.default_topics import ODOMETRY_TYPE, WATCHED_TYPES, topics_of_robot
from smart_recorder.core import files, options
from smart_recorder.core.errors import InputError
from smart_recorder.core.topics import ABSOLUTE_NAME
from smart_recorder.messages.definitions import MessageType
from smart_recorder.triggers.engine import TriggerEngine
from smart_recorder.triggers.hard_brake import HardBrake
from smart_recorder.triggers.spec import TriggerSpec

Entry = dict[str, Any]

_IMU_TYPE = "sensor_msgs/msg/Imu"
# For the topics of the presets that a robot may have under another name: how their types end.
_TYPES = {
    "odom": ODOMETRY_TYPE,
    "/diagnostics": "diagnostic_msgs/msg/DiagnosticArray",
    "collision_monitor_state": "nav2_msgs/msg/CollisionMonitorState",
    "vehicle/status/velocity_status": "vehicle_msgs/msg/VelocityReport",
    "vehicle/status/steering_status": "vehicle_msgs/msg/SteeringReport",
    "vehicle/status/control_mode": "vehicle_msgs/msg/ControlModeReport",
    "api/fail_safe/mrm_state": "msgs/msg/MrmState",
    "fmu/out/vehicle_status": "px4_msgs/msg/VehicleStatus",
    "fmu/out/battery_status": "px4_msgs/msg/BatteryStatus",
}
_FUSED = "filtered", "kinematic_state"  # in the names that robot_localization and Autoware give their best estimate
_CRAWL = 0.1  # m/s; a robot that was never faster stood still, which tells nothing of its speed
_JOLT = 12  # m/s², more than tyres can give
_MOST_OF_GRAVITY = 7  # m/s²


class Proposal(NamedTuple):
    """`entry` is an item of a config's `triggers`, and `remarks` are the comments that go above it."""

    entry: Entry
    remarks: list[str]


def fitting_triggers(survey: Survey, namespace: str) -> tuple[list[Proposal], list[str]]:
    """Also gives a warning for each trigger that has its topic, but cannot read it."""
    robot = _Robot(survey, namespace)
    chosen: dict[str, Proposal] = {}
    warnings = []
    for remark, template in robot.templates():
        name = name_of(template)
        if name in chosen or not (proposal := robot.pointed_at_topics(template, remark)):
            continue
        if fault := robot.why_unfit(proposal.entry):
            warnings.append(f"the trigger {name} is left out: {fault}")
        else:
            chosen[name] = proposal
    return list(chosen.values()), warnings


class _Robot:
    def __init__(self, survey: Survey, namespace: str) -> None:
        self._topics, self._namespace = survey.topics, namespace
        types = {name: topic.channel.canonical_type for name, topic in survey.topics.items()}
        self._types = {name: types[name] for name in topics_of_robot(types, namespace) if ABSOLUTE_NAME.fullmatch(name)}

    def templates(self) -> Iterator[tuple[str, Entry]]:
        """Gives every trigger that may fit, with a remark. Of two with one name, the first that fits counts."""
        has_nav2 = any(map(self._find, ("navigate_to_pose/_action/status", "amcl_pose", "collision_monitor_state")))
        for entry in _preset("autoware"):
            if "topic" in entry:
                yield "From the preset autoware.", entry
        for entry in _preset("px4"):
            yield "From the preset px4.", entry
        yield from self._hard_brake(has_nav2)
        yield from self._jolt()
        for entry in _preset("nav2"):
            if entry.get("topic") == "/diagnostics":
                yield "A component reports an error for 2 s.", entry
            elif has_nav2 or entry.get("topic") != "/rosout":
                yield "From the preset nav2.", entry
        for entry in _preset("mobile_robot"):
            if entry["type"] == "bumper_crash":
                yield "A bumper is pressed.", entry
        for kind, type_name in WATCHED_TYPES.items():
            for topic in self._of_type(type_name)[:1]:
                yield "One of the default triggers.", {"type": kind, "topic": topic}

    def pointed_at_topics(self, template: Entry, remark: str) -> Proposal | None:
        """Gives None if the robot lacks one of the topics."""
        wanted = template.get("inputs") or {"": template["topic"]}
        found = {name: self._find(topic) for name, topic in wanted.items()}
        if not all(found.values()):
            return None
        remarks = [remark, *(f"It could also watch {', '.join(rest)}." for _, *rest in found.values() if rest)]
        best = {name: topics[0] for name, topics in found.items()}
        return Proposal(template | ({"inputs": best} if "inputs" in template else {"topic": best[""]}), remarks)

    def why_unfit(self, entry: Entry) -> str:
        engine = TriggerEngine([TriggerSpec.from_yaml(options.as_node(entry))], max_backward_time=0)
        for topic in engine.topics:
            engine.bind(self._topics[topic].channel)
        return "; ".join(engine.faults.values())

    def _hard_brake(self, has_nav2: bool) -> Iterator[tuple[str, Entry]]:
        for topic in self._find("odom")[:1]:
            speed, usual = self._topics[topic].top_speed, HardBrake.threshold
            if speed < usual and (speed > _CRAWL or has_nav2):
                slow = next(entry for entry in _preset("mobile_robot") if entry["type"] == "hard_brake")
                yield f"For a slow robot: it was seen at up to {speed:.1f} m/s. A car needs threshold: {usual}.", slow
            else:
                remark = "The speed falls by `threshold` m/s within `window` s. A slow robot needs 0.3 and 0.25."
                yield remark, {"type": "hard_brake", "topic": "odom", "threshold": usual, "window": HardBrake.window}

    def _jolt(self) -> Iterator[tuple[str, Entry]]:
        for topic in self._of_type(_IMU_TYPE)[:1]:
            up = _vertical_axis(self._topics[topic])
            squares = " + ".join(f"msg.linear_acceleration.{axis} ** 2" for axis in "xyz" if axis != up)
            when = f"sqrt({squares}) > {_JOLT}"
            remark = f"A knock from the front or the side, in m/s^2. The IMU's {up} is taken as vertical."
            yield remark, {"type": "condition", "name": "jolt", "topic": topic, "when": when, "cooldown": 10}

    def _find(self, wanted: str) -> list[str]:
        """Lists the topics that may be the one that a preset names, the likeliest first."""
        exact = wanted if wanted.startswith("/") else f"{self._namespace}/{wanted}"
        kind = _TYPES.get(wanted, "")
        if exact in self._topics and self._topics[exact].channel.canonical_type.endswith(kind):
            return [exact]
        if kind:
            return self._of_type(kind)
        return [topic for topic in self._types if topic.endswith(f"/{wanted}")]

    def _of_type(self, ending: str) -> list[str]:
        def doubt(topic: str) -> tuple[bool, bool, int]:
            seen = self._topics[topic]
            return not seen.count, not any(word in topic for word in _FUSED), -seen.count

        return sorted((topic for topic, kind in self._types.items() if kind.endswith(ending)), key=doubt)


def name_of(entry: Entry) -> str:
    return str(entry.get("name") or entry["type"])


def _preset(name: str) -> list[Entry]:
    return list(yaml.safe_load((files.shipped("config") / f"{name}.yaml").read_bytes())["triggers"])


def _vertical_axis(imu: TopicSurvey) -> str:
    """It is the axis that feels gravity, or z if none does."""
    with contextlib.suppress(InputError, ValueError, AttributeError):
        readings = [MessageType(sample.channel).decode(sample.data).linear_acceleration for sample in imu.samples]
        for axis in "xy":
            if abs(statistics.median(getattr(reading, axis) for reading in readings)) > _MOST_OF_GRAVITY:
                return axis
    return "z"
