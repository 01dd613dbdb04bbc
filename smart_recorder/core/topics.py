"""Our own topics, and how topic names are resolved and matched.

The constants are the names with no namespace. A robot's namespace, "" or a name such as "/robot1", goes before them.
"""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase

from smart_recorder.core.errors import InputError

NAMESPACE = "/smart_recorder"
INTERVALS_TOPIC = f"{NAMESPACE}/intervals"
EVENT_DETAILS_TOPIC = f"{NAMESPACE}/event_details"
STATUS_TOPIC = f"{NAMESPACE}/status"
STATS_TOPIC = f"{NAMESPACE}/recorder_stats"
PAUSES_TOPIC = f"{NAMESPACE}/pauses"
PAUSE_RULES_TOPIC = f"{NAMESPACE}/pause_rules"
TRIGGER_STATUS_TOPIC = f"{NAMESPACE}/trigger_status"
COMPUTERS_TOPIC = f"{NAMESPACE}/computers"
CLIPS_TOPIC = f"{NAMESPACE}/clips"
STATIC_INFO_TOPIC = f"{NAMESPACE}/static_info"
CHASSIS_TOPIC = f"{NAMESPACE}/chassis"
DRIVE_EVENT_TOPIC = f"{NAMESPACE}/drive_event"
HYPERFRAMES_TOPIC = f"{NAMESPACE}/hyperframes"
LINK_STATUS_TOPIC = f"{NAMESPACE}/link_status"
MARK_SERVICE = f"{NAMESPACE}/mark"
MARK_AT_SERVICE = f"{NAMESPACE}/mark_at"
PAUSE_SERVICE, RESUME_SERVICE = f"{NAMESPACE}/pause", f"{NAMESPACE}/resume"
RELOAD_SERVICE = f"{NAMESPACE}/reload"  # each node has its own under this name
CLOCK_TOPIC = "/clock"  # one for all robots
DIAGNOSTICS_TOPIC = "/diagnostics"  # likewise
VIDEO_SUFFIX = "/h264"  # after a camera's topic, for the video that we make of it
PACKETS_TYPE = "smart_recorder/msg/Packets"
HYPERFRAME_TYPE = "smart_recorder/msg/Hyperframe"

EVENT_TOPICS = EVENT_DETAILS_TOPIC, INTERVALS_TOPIC
ESSENTIAL_TOPICS = *EVENT_TOPICS, STATIC_INFO_TOPIC, STATS_TOPIC, PAUSES_TOPIC  # always recorded, under these names
_REPORT_TOPICS = STATS_TOPIC, PAUSES_TOPIC, STATUS_TOPIC, TRIGGER_STATUS_TOPIC
HEARTBEAT_TOPICS = *_REPORT_TOPICS, DIAGNOSTICS_TOPIC  # ours speak once a second
ABSOLUTE_NAME = re.compile(r"(/[A-Za-z_]\w*)+", re.ASCII)
_MAX_NAMESPACE = 180  # ROS limits a whole name to 247 characters


class RelativeName(str):
    """A name that follows the robot's namespace. Until one is applied, it reads as it does with none: "/odom"."""

    __slots__ = ()


def absolute_topic(name: str) -> str:
    return name if name.startswith("/") else f"/{name}"


def robot_namespace(text: str) -> str:
    """From the namespace of the robot, or that of our nodes on it, as a user types it."""
    name = absolute_topic(text.strip()).removesuffix("/")
    if name and not ABSOLUTE_NAME.fullmatch(name):
        raise InputError(
            f"the namespace is {text!r}, but must be a name such as /robot1, of letters, digits and underscores, "
            "in which no part starts with a digit"
        )
    if len(name) > _MAX_NAMESPACE:
        raise InputError(f"the namespace has {len(name)} characters, but may have at most {_MAX_NAMESPACE}")
    return name.removesuffix(NAMESPACE)


def is_own(topic: str, *names: str) -> bool:
    """Whether the topic is one of these of ours, in any robot's namespace."""
    return topic.endswith(names)


def recorded_namespaces(
    topics: Collection[str], names: tuple[str, ...] = (STATIC_INFO_TOPIC, INTERVALS_TOPIC)
) -> list[str]:
    """Names the robots whose recording this may be, by the first of our `names` that it holds.

    A recorder in a namespace takes no other robot's static info, but one with no namespace does.
    """
    for name in names:
        if found := sorted({topic.removesuffix(name) for topic in topics if is_own(topic, name)}):
            return [""] if "" in found else found
    return []


def is_own_logger(name: str) -> bool:
    """Whether a name on /rosout is that of one of our nodes, such as robot1.smart_recorder.trigger."""
    return name.split(".")[-2:-1] == [NAMESPACE[1:]]


def is_glob(name: str) -> bool:
    return any(sign in name for sign in "*?[")


def matches(topic: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(absolute_topic(topic), p if p.startswith("*") else absolute_topic(p)) for p in patterns)


def covers(topic: str, patterns: tuple[str, ...]) -> bool:
    """Whether the patterns match the topic, or the camera of which it is the video."""
    return matches(topic, patterns) or (
        topic.endswith(VIDEO_SUFFIX) and matches(topic.removesuffix(VIDEO_SUFFIX), patterns)
    )


def is_replayed(topic: str, patterns: tuple[str, ...] | None) -> bool:
    """Our own control topics would mislead a running recorder, so `play` and the link take them only by name."""
    control = *EVENT_TOPICS, *_REPORT_TOPICS, CLIPS_TOPIC, LINK_STATUS_TOPIC, PAUSE_RULES_TOPIC, COMPUTERS_TOPIC
    if is_own(topic, *control) or topic == "/parameter_events":
        return topic in map(absolute_topic, patterns or ())
    return patterns is None or matches(topic, patterns)
