"""The words that every layer shares. Times are integer nanoseconds."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, NamedTuple

SECOND = 10**9
FOREVER = 2**63 - 1
LONGEST_SILENCE = 3600 * SECOND  # in a recording, a longer one is a step of the clock

NAMESPACE = "/smart_recorder"
INTERVALS_TOPIC = f"{NAMESPACE}/intervals"
STATUS_TOPIC = f"{NAMESPACE}/status"
STATS_TOPIC = f"{NAMESPACE}/recorder_stats"
TRIGGER_STATUS_TOPIC = f"{NAMESPACE}/trigger_status"
CLIPS_TOPIC = f"{NAMESPACE}/clips"
STATIC_INFO_TOPIC = f"{NAMESPACE}/static_info"
CHASSIS_TOPIC = f"{NAMESPACE}/chassis"
DRIVE_EVENT_TOPIC = f"{NAMESPACE}/drive_event"
HYPERFRAMES_TOPIC = f"{NAMESPACE}/hyperframes"
LINK_STATUS_TOPIC = f"{NAMESPACE}/link_status"
MARK_SERVICE = f"{NAMESPACE}/mark"
PACKETS_TYPE = "smart_recorder/msg/Packets"

# The values of rmw's enums.
KEEP_LAST = 1
RELIABLE, BEST_EFFORT = 1, 2
TRANSIENT_LOCAL, VOLATILE = 1, 2
AUTOMATIC = 1

PRIORITY_UNCLEAN_SHUTDOWN = 50
PRIORITY_CRITICAL = 100


class Error(Exception):
    """The root of every error that smart_recorder raises. Its text is one line that names the cause."""


class InputError(Error):
    """A config, path or argument that cannot be used."""


class DamageError(Error):
    """Stored data that cannot be read in full."""


def nanoseconds(seconds: float) -> int:
    return round(seconds * SECOND)


def stamp_time(stamp: Any) -> int:
    """Of a builtin_interfaces/Time, as rclpy or rosbags gives it."""
    return int(stamp.sec * SECOND + stamp.nanosec)


def absolute_topic(name: str) -> str:
    return name if name.startswith("/") else f"/{name}"


def matches(topic: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(absolute_topic(topic), p if p.startswith("*") else absolute_topic(p)) for p in patterns)


def is_replayed(topic: str, patterns: tuple[str, ...] | None) -> bool:
    """Our own control topics would mislead a running recorder, so `play` and the link take them only by name."""
    control = INTERVALS_TOPIC, STATUS_TOPIC, CLIPS_TOPIC, STATS_TOPIC, TRIGGER_STATUS_TOPIC, LINK_STATUS_TOPIC
    if topic in (*control, "/parameter_events"):
        return topic in map(absolute_topic, patterns or ())
    return patterns is None or matches(topic, patterns)


class Qos(NamedTuple):
    """What one publisher offers."""

    history: int = KEEP_LAST
    depth: int = 10
    reliability: int = RELIABLE
    durability: int = VOLATILE
    deadline: int = FOREVER
    lifespan: int = FOREVER
    liveliness: int = AUTOMATIC
    lease_duration: int = FOREVER
    avoid_ros_namespace_conventions: bool = False


@dataclass(frozen=True)
class Channel:
    """A topic, with all that is needed to decode and replay it."""

    topic: str
    type: str
    definition: str = ""
    definition_encoding: str = ""
    type_hash: str = ""
    qos: tuple[Qos, ...] = ()
    serialization: str = "cdr"
    large: bool = False

    def __hash__(self) -> int:
        return hash(self.topic)  # taken once a message, so it must be cheap

    @cached_property
    def latched_publishers(self) -> int:
        return sum(offer.durability == TRANSIENT_LOCAL for offer in self.qos)

    @property
    def is_static_tf(self) -> bool:
        return self.topic.endswith("/tf_static")

    @cached_property
    def stamped(self) -> bool:
        """Whether messages start with the sensor's own time."""
        if self.serialization != "cdr":
            return False
        for line in self.definition.splitlines():
            text = line.partition("#")[0].strip()
            if text.startswith("=="):
                break
            if text and "=" not in text:
                kind, _, name = text.replace("/msg/", "/").partition(" ")
                return kind in ("Header", "std_msgs/Header") or (
                    kind in ("time", "builtin_interfaces/Time") and name.strip() == "stamp"
                )
        return False


class Message(NamedTuple):
    """Serialized bytes and when the host received them. `order` rises through a recording."""

    channel: Channel
    time: int
    data: bytes
    publish_time: int
    order: int = 0


@dataclass(frozen=True)
class Event:
    """A reason to keep every topic from `begin` to `end`, ends included."""

    id: str
    trigger: str
    description: str
    time: int
    begin: int
    end: int
    priority: int = 0
