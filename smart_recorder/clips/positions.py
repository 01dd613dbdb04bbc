"""Where the vehicle was at an event, live and offline."""

import contextlib
import math
import re
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from smart_recorder.clips.plan import SteadyEvent
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel, Message, Position
from smart_recorder.core.topics import absolute_topic
from smart_recorder.core.units import SECOND
from smart_recorder.messages.definitions import MessageType

_BEFORE, _AFTER = 5 * SECOND, SECOND
_NO_FIX = -1
# Poses of where the vehicle should be, or of something else.
_NOT_THE_VEHICLE = re.compile(
    r"goal|target|initial|setpoint|waypoint|desired|reference|origin|command|cmd|dock|marker|object|detect", re.I
)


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


def gives_position(channel: Channel, namespace: str) -> bool:
    """In a namespace, a topic in any other may be another robot's."""
    if channel.canonical_type not in _READERS:
        return False
    topic = absolute_topic(channel.topic)
    is_own = topic.startswith(f"{namespace}/") or topic.count("/") == 1
    return is_own and not _NOT_THE_VEHICLE.search(topic.removeprefix(namespace))


def search_span(steady: SteadyEvent) -> tuple[int, int]:
    """In steady time. It ends within the event's span, so that no clip has to wait for it."""
    time = steady.event.time + steady.offset
    return time - _BEFORE, max(time, min(time + _AFTER, steady.end))


class PositionSearch:
    def __init__(self, events: Iterable[SteadyEvent]) -> None:
        self._events = sorted(events, key=search_span)
        self._begins = [search_span(steady)[0] for steady in self._events]
        self._types: dict[Channel, MessageType] = {}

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

        candidates.reverse()  # so that the last of several at one time comes first
        positions = (self._read(message) for _, message in sorted(candidates, key=preference))
        return next(filter(None, positions), None)

    def _read(self, message: Message) -> Position | None:
        channel = message.channel
        with contextlib.suppress(InputError, ValueError, TypeError, AttributeError):  # then the next best counts
            if channel not in self._types:
                self._types[channel] = MessageType(channel)
            if values := _READERS[channel.canonical_type](self._types[channel].decode(message.data)):
                return Position(channel.topic, message.time, **values)
        return None
