"""Where the vehicle was at an event, live and offline, and which topics tell that."""

import contextlib
import logging
import math
import posixpath
import re
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import combinations
from typing import Any

from smart_recorder.clips.plan import SteadyEvent
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel, Message, Position
from smart_recorder.core.topics import absolute_topic
from smart_recorder.core.units import SECOND
from smart_recorder.messages.definitions import MessageType

log = logging.getLogger(__name__)

TF_TYPE = "tf2_msgs/msg/TFMessage"
TF_TYPES = TF_TYPE, "tf/msg/tfMessage"  # ROS 1 had the second, with the same fields

_BEFORE, _AFTER = 5 * SECOND, SECOND
_NO_FIX = -1
# Poses of where the vehicle should be, or of something else.
_NOT_THE_VEHICLE = re.compile(
    r"goal|target|initial|setpoint|waypoint|desired|reference|origin|command|cmd|dock|marker|object|detect", re.I
)
_NOT_THE_VEHICLES_FIX = re.compile(
    r"station|(?<![a-z])(?<!moving_)(?<!mobile_)(base(?!_link)|home|datum)(?![a-z])", re.I
)
_STILL, _MOVED, _APART = 0.5, 3.0, 50.0  # in metres
_METRES_PER_DEGREE = 111_200
_SAMPLES = 16  # of each topic, to see how it moves


def _fix(content: Any) -> dict[str, Any]:
    latitude, longitude = float(content.latitude), float(content.longitude)
    height = getattr(content, "altitude", None)  # JSON may leave it out
    altitude = math.nan if height is None else float(height)
    has_fix = not hasattr(content, "status") or content.status.status != _NO_FIX
    # Receivers without a fix also report 0, 0.
    if not (has_fix and abs(latitude) <= 90 and abs(longitude) <= 360 and (latitude or longitude)):
        return {}
    return {"latitude": latitude, "longitude": longitude, "altitude": altitude if math.isfinite(altitude) else None}


def _pose(content: Any) -> dict[str, Any]:
    point = getattr(content.pose, "pose", content.pose).position
    values = {axis: float(getattr(point, axis)) for axis in "xyz"}
    frame = str(getattr(getattr(content, "header", content), "frame_id", None) or "")[:200]
    return {"frame": frame, **values} if all(map(math.isfinite, values.values())) else {}


# The best source comes first.
_READERS: dict[str, Callable[[Any], dict[str, Any]]] = {
    "sensor_msgs/msg/NavSatFix": _fix,
    "gps_msgs/msg/GPSFix": _fix,
    "foxglove.LocationFix": _fix,
    "foxglove_msgs/msg/LocationFix": _fix,
    "apollo.localization.LocalizationEstimate": _pose,
    "geometry_msgs/msg/PoseWithCovarianceStamped": _pose,
    "nav_msgs/msg/Odometry": _pose,
    "geometry_msgs/msg/PoseStamped": _pose,
}
_RANKS = {name: rank for rank, name in enumerate(_READERS)}


def gives_position(channel: Channel, namespace: str, named: str | None = None) -> bool:
    """If a topic is `named`, only that one does. In a namespace, a topic in any other may be another robot's."""
    if channel.canonical_type not in _READERS:
        return False
    topic = absolute_topic(channel.topic)
    if named:
        return topic == absolute_topic(named)
    if _READERS[channel.canonical_type] is _fix and _NOT_THE_VEHICLES_FIX.search(topic.removeprefix(namespace)):
        return False
    is_own = topic.startswith(f"{namespace}/") or topic.count("/") == 1
    return is_own and not _NOT_THE_VEHICLE.search(topic.removeprefix(namespace))


def folder_of(topic: str) -> str:
    """Its namespace with a slash at the end, which is a prefix of only the topics under it."""
    return posixpath.dirname(absolute_topic(topic)).rstrip("/") + "/"


def other_robots(channels: Iterable[Channel], own_folder: str) -> tuple[str, ...]:
    """The folders that have TF topics of their own, as Nav2 gives each robot, and that do not hold `own_folder`."""
    folders = {folder_of(channel.topic) for channel in channels if channel.canonical_type in TF_TYPES}
    is_one_robot = len(folders) == 1 and own_folder == "/"
    return () if is_one_robot else tuple(folder for folder in folders if not own_folder.startswith(folder))


def position_channels(channels: Collection[Channel], namespace: str, named: str | None) -> set[Channel]:
    """Those that may give the position of the robot in this namespace."""
    others = () if named else other_robots(channels, f"{namespace}/")
    own = (channel for channel in channels if not absolute_topic(channel.topic).startswith(others))
    return {channel for channel in own if gives_position(channel, namespace, named)}


def vehicle_topics(messages: Iterable[Message]) -> set[str]:
    """Those of the messages' topics that can be the vehicle's, to judge by how their positions move.

    A fix is not, if it stands still while another source moves, or if it is far from another fix that remains.
    """
    by_topic: dict[str, list[Message]] = defaultdict(list)
    for message in messages:
        by_topic[message.channel.topic].append(message)
    if len(by_topic) == 1 or not any(_READERS[first.channel.canonical_type] is _fix for first, *_ in by_topic.values()):
        return set(by_topic)
    tracks = {
        topic: list(filter(None, map(_read, [*found[: -1 : len(found) // _SAMPLES + 1], found[-1]])))
        for topic, found in by_topic.items()
    }
    fixes = {topic: track for topic, track in tracks.items() if track and track[0].latitude is not None}
    left_behind = {topic for topic, track in fixes.items() if _is_left_behind(track, tracks.values())}
    moving = [track for track in fixes.values() if _reach(track) > _MOVED]
    for topic, track in fixes.items():  # a fix that is seldom sent shows no motion of its own
        if _reach(track) < _STILL and any(_are_apart(track, other) for other in moving):
            left_behind.add(topic)
    rivals = [track for topic, track in fixes.items() if topic not in left_behind]
    if not any(_are_apart(*pair) for pair in combinations(rivals, 2)):
        return by_topic.keys() - left_behind
    # Fixes that move are those of several vehicles, whose poses cannot be told apart either.
    return set() if moving else by_topic.keys() - fixes.keys()


def _is_left_behind(track: Sequence[Position], others: Iterable[Sequence[Position]]) -> bool:
    meanwhile = ([place for place in other if track[0].time <= place.time <= track[-1].time] for other in others)
    return _reach(track) < _STILL and any(_reach(other) > _MOVED for other in meanwhile)


def _are_apart(first: Sequence[Position], second: Sequence[Position]) -> bool:
    return all(_distance(one, other) > _APART for one in first for other in second)


def _reach(track: Sequence[Position]) -> float:
    return max((_distance(track[0], place) for place in track), default=0)


def _distance(one: Position, other: Position) -> float:
    """Over the ground, in metres."""
    if one.latitude is None or other.latitude is None:
        return math.hypot((one.x or 0) - (other.x or 0), (one.y or 0) - (other.y or 0))
    east = math.remainder((one.longitude or 0) - (other.longitude or 0), 360) * math.cos(math.radians(one.latitude))
    return math.hypot(east, one.latitude - other.latitude) * _METRES_PER_DEGREE


def _read(message: Message) -> Position | None:
    channel = message.channel
    with contextlib.suppress(InputError, ValueError, TypeError, AttributeError):  # then the next best counts
        if values := _READERS[channel.canonical_type](MessageType(channel).decode(message.data)):
            return Position(channel.topic, message.time, **values)
    return None


def search_span(steady: SteadyEvent) -> tuple[int, int]:
    """In steady time. It ends within the event's span, so that no clip has to wait for it."""
    time = steady.event.time + steady.offset
    return time - _BEFORE, max(time, min(time + _AFTER, steady.end))


class PositionSearch:
    def __init__(self, events: Iterable[SteadyEvent]) -> None:
        self._events = sorted(events, key=search_span)
        self._begins = [search_span(steady)[0] for steady in self._events]

    def needs(self, start: int, end: int) -> bool:
        """Whether a message between these steady times may matter."""
        number = bisect_left(self._begins, start - _BEFORE - _AFTER)
        return number < len(self._begins) and self._begins[number] <= end

    def find(self, messages: Iterable[tuple[int, Message]]) -> dict[str, Position]:
        """By the id of the event. Takes the messages of channels that give a position, in order of steady time."""
        found: dict[str, Position] = {}
        stream = iter(messages)
        recent: deque[tuple[int, Message]] = deque()
        for steady in self._events:
            begin, end = search_span(steady)
            while recent and recent[0][0] < begin:
                recent.popleft()
            while (not recent or recent[-1][0] <= end) and (item := next(stream, None)):
                if item[0] >= begin:
                    recent.append(item)
            if position := self._best(steady.event.time + steady.offset, [item for item in recent if item[0] <= end]):
                found[steady.event.id] = position
        return found

    def _best(self, time: int, candidates: list[tuple[int, Message]]) -> Position | None:
        """The newest of the best source up to `time`, or else the first after it. So no later message changes it."""

        def preference(candidate: tuple[int, Message]) -> tuple[int, int, str, int]:
            at, message = candidate
            return max(0, at - time), _RANKS[message.channel.canonical_type], message.channel.topic, -at

        earlier = [message for at, message in candidates if at <= time]
        others = {m.channel.topic for m in earlier} - vehicle_topics(earlier)
        own = vehicle_topics(message for _, message in candidates)
        usable = [
            (at, m) for at, m in candidates if m.channel.topic not in others and (at <= time or m.channel.topic in own)
        ]
        usable.reverse()  # so that the last of several at one time comes first
        positions = (_read(message) for _, message in sorted(usable, key=preference))
        best = next(filter(None, positions), None)
        if others and (not best or best.latitude is None):
            lacked, topics = "GPS position" if best else "position", ", ".join(sorted(others))
            log.warning("an event has no %s, since %s may not be this robot's; set topics.position", lacked, topics)
        return best
