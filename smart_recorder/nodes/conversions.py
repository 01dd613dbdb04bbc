"""Between our plain values and ROS messages."""

from typing import Any

from builtin_interfaces.msg import Time
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Header

from smart_recorder import msg
from smart_recorder.core.model import Event
from smart_recorder.core.units import SECOND
from smart_recorder.triggers.budget import Budget


def latched(depth: int = 1) -> QoSProfile:
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def stamp(time: int) -> Time:
    return Time(sec=time // SECOND, nanosec=time % SECOND)


def header(time: int, frame: str = "") -> Header:
    return Header(stamp=stamp(time), frame_id=frame)


def interval(event: Event) -> Any:
    return msg.Interval(
        id=event.id,
        trigger=event.trigger,
        description=event.description,
        time=stamp(event.time),
        begin=stamp(event.begin),
        end=stamp(event.end),
        priority=event.priority,
    )


def event_details(event: Event, budget: Budget) -> Any:
    return msg.EventDetails(
        interval=interval(event),
        has_value=event.value is not None,
        value=event.value or 0.0,
        has_keep=event.keep is not None,
        keep=list(event.keep or ()),
        max_per_day=-1 if budget.max_per_day is None else budget.max_per_day,
        probability=float(budget.probability),
    )


def static_info(facts: dict[str, dict[str, Any]], time: int) -> Any:
    message = msg.StaticInfo(header=header(time))
    for section, values in facts.items():
        for key, value in values.items():
            content = [msg.ConfigFile(**file) for file in value] if key == "config_files" else value
            setattr(getattr(message, section), key, content)
    return message
