"""Our own topics, and how topic names are matched."""

from fnmatch import fnmatchcase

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
