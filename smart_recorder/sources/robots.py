"""Which topics belong to the robot that carries a sensor, in a recording that may hold several robots."""

import posixpath
from collections.abc import Iterable

from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.clips.positions import TF_TYPES, folder_of, gives_position, other_robots, vehicle_topics
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel
from smart_recorder.core.topics import absolute_topic
from smart_recorder.core.units import SECOND
from smart_recorder.messages.sensor_types import ros_type
from smart_recorder.sources.poses import ODOMETRY_TYPE
from smart_recorder.sources.recorded import own_namespace, recorded_position_topic

FIX_TYPE = "sensor_msgs/msg/NavSatFix"


class Robot:
    """The robot that carries the sensor on a topic."""

    def __init__(self, source: Storage, sensor: str) -> None:
        self._source, self._sensor = source, sensor
        self._channels = [channel for channel, count in source.counts.items() if count]
        self._others = other_robots(self._channels, folder_of(sensor))

    def has(self, topic: str) -> bool:
        return not absolute_topic(topic).startswith(self._others)

    def pose_channels(self, position: str | None) -> list[Channel]:
        """Its TF, of which the innermost namespace has the say, and its odometry."""
        transforms = [c for c in self._channels if ros_type(c) in TF_TYPES and self.has(c.topic)]
        names = {posixpath.basename(channel.topic) for channel in transforms}
        chosen = [
            c for name in names for c in self._nearest(c for c in transforms if posixpath.basename(c.topic) == name)
        ]
        odometry = [c for c in self._channels if ros_type(c) == ODOMETRY_TYPE]
        named = [c for c in odometry if absolute_topic(c.topic) == self._named(position)]
        return chosen + (named or self._nearest(filter(self._gives_position, odometry)))

    def fix_topic(self, position: str | None) -> str | None:
        """The topic of its GPS fixes, by the rule that gives events their position."""
        fixes = [channel for channel in self._channels if ros_type(channel) == FIX_TYPE]
        if position and not any(gives_position(channel, "", position) for channel in self._channels):
            raise InputError(f"{self._source.path} has no positions on {position}")
        if named := self._named(position):
            return named if any(absolute_topic(channel.topic) == named for channel in fixes) else None
        if not (fixes := self._nearest(filter(self._gives_position, fixes))):
            return None
        odometry = [channel for channel in self.pose_channels(None) if ros_type(channel) == ODOMETRY_TYPE]
        messages = self._source.messages(selecting([*fixes, *odometry]))
        own = vehicle_topics({(m.channel.topic, m.time // SECOND): m for m in messages}.values())
        return min((absolute_topic(channel.topic) for channel in fixes if channel.topic in own), default=None)

    def _named(self, position: str | None) -> str | None:
        if position:
            return absolute_topic(position)
        recorded = recorded_position_topic(self._source)
        return recorded if recorded and self.has(recorded) else None

    def _gives_position(self, channel: Channel) -> bool:
        namespace = own_namespace(self._source)
        namespace = namespace if self._sensor.startswith(f"{namespace}/") else ""
        return self.has(channel.topic) and gives_position(channel, namespace)

    def _nearest(self, channels: Iterable[Channel]) -> list[Channel]:
        """Those that share the most of their namespace with the sensor."""
        shared = {c: len(posixpath.commonpath([folder_of(c.topic), folder_of(self._sensor)])) for c in channels}
        return [channel for channel, length in shared.items() if length == max(shared.values())]
