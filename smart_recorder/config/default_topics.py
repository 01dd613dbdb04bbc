"""Finds the topics of the default triggers by their types, and says when no trigger has its topic.

`types` always gives the canonical type of each topic that is published or recorded, by its absolute name.
"""

from collections.abc import Mapping
from dataclasses import replace

from smart_recorder.config.schema import Config
from smart_recorder.core.model import Channel
from smart_recorder.core.options import Topic
from smart_recorder.core.topics import STATIC_INFO_TOPIC, absolute_topic, is_glob, is_own
from smart_recorder.triggers.base import Trigger, inputs_of
from smart_recorder.triggers.silence import glob_covers
from smart_recorder.triggers.spec import TriggerSpec

ODOMETRY_TYPE = "nav_msgs/msg/Odometry"
WATCHED_TYPES = {
    "drive_event": "smart_recorder/msg/DriveEvent",
    "emergency_mode": "smart_recorder/msg/Chassis",
    "hard_brake": ODOMETRY_TYPE,
    "swerve": "smart_recorder/msg/Chassis",
    "bumper_crash": "smart_recorder/msg/Chassis",
}


def recorded_types(counts: Mapping[Channel, int]) -> dict[str, str]:
    """Gives the `types` of a recording. A topic with no message counts as absent."""
    return {absolute_topic(channel.topic): channel.canonical_type for channel, count in counts.items() if count}


def topics_of_robot(types: Mapping[str, str], namespace: str) -> list[str]:
    """Lists the topics in the namespace, but for those of another robot, which has a recorder of its own."""
    robots = {topic.removesuffix(STATIC_INFO_TOPIC) for topic in types if is_own(topic, STATIC_INFO_TOPIC)}
    others = tuple(f"{robot}/" for robot in robots if robot.startswith(f"{namespace}/"))
    return sorted(topic for topic in types if topic.startswith(f"{namespace}/") and not topic.startswith(others))


def with_found_topic(spec: TriggerSpec, types: Mapping[str, str]) -> TriggerSpec:
    """If the trigger's default topic is absent, it gets the robot's only topic of that type."""
    found = _candidates(spec, types)
    return spec._replace(settings=replace(spec.settings, topic=Topic(found[0]))) if len(found) == 1 else spec


def with_found_topics(config: Config, types: Mapping[str, str]) -> Config:
    """Leaves alone the triggers that a user has listed. The config's names must have been resolved."""
    if not config.has_default_triggers:
        return config
    triggers = tuple(with_found_topic(spec, types) for spec in config.triggers)
    undecided = [
        f"{spec.settings.name} watches none of {', '.join(found)}, since it cannot choose"
        for spec in triggers
        if (found := _candidates(spec, types))
    ]
    return replace(
        config,
        triggers=triggers,
        stated_triggers=config.stated_triggers or config.triggers,
        warnings=(*config.warnings, *undecided),
    )


def able_to_fire(config: Config, types: Mapping[str, str]) -> list[Trigger]:
    """Lists the triggers that have all their topics."""
    present = [*types, *(entry.topic_name for entry in config.udp)]

    def is_present(wanted: str) -> bool:
        return any(glob_covers(wanted, topic) for topic in present) if is_glob(wanted) else wanted in present

    return [trigger for trigger in _event_triggers(config) if all(map(is_present, inputs_of(trigger).values()))]


def why_none_can_fire(config: Config, types: Mapping[str, str]) -> str:
    """It is empty if one can, or if the config asks for no trigger."""
    if able_to_fire(config, types) or not _event_triggers(config):
        return ""
    return "no trigger can fire, since none has its topic, so only a mark keeps large topics"


def _event_triggers(config: Config) -> list[Trigger]:
    return [settings for kind, settings in config.triggers if settings.enabled and kind != "small_topics"]


def _candidates(spec: TriggerSpec, types: Mapping[str, str]) -> list[str]:
    topic = spec.settings.topic or ""
    if spec.type not in WATCHED_TYPES or topic in types:
        return []
    default = str(TriggerSpec.default(spec.type).settings.topic)
    if not topic.endswith(default):  # it has been remapped
        return []
    own = topics_of_robot(types, topic.removesuffix(default))
    return [name for name in own if types[name] == WATCHED_TYPES[spec.type]]
