"""Tells the topics on which a robot takes orders, by the types and the names that are usual in ROS."""

import re

from smart_recorder.core.model import Channel

_TYPES = re.compile(
    r"geometry_msgs/msg/Twist|sensor_msgs/msg/Joy|(ackermann|trajectory|actuator)_msgs/.*"
    r"|.*/(\w*(Cmd|Command|Setpoint|Goal)s?(Stamped)?|Control|\w*Target|OverrideRCIn)"
)
_NAMES = re.compile(
    r"(^|[/_])(cmds?|commands?|commanded|setpoints?|goal|initialpose|teleop|joy|e_?stop|emergency_stop|engage|reference)"
    r"($|[/_\d])|/fmu/in/|/_action/|/clicked_point$",
    re.IGNORECASE,
)


def is_command(channel: Channel) -> bool:
    return bool(_TYPES.fullmatch(channel.canonical_type) or _NAMES.search(channel.topic))
