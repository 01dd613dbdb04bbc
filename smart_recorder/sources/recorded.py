"""What a recording says of itself: its events, its static info, and what the recorder saw."""

import contextlib
import logging
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

import yaml

from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.clips.events import distinct_events, events_in, read_events
from smart_recorder.clips.manifest import Manifest, read_manifest
from smart_recorder.config.apollo.triggers import for_apollo
from smart_recorder.config.default_topics import recorded_types, with_found_topics
from smart_recorder.config.names import resolve_names, resolve_pattern
from smart_recorder.config.schema import Config
from smart_recorder.core import files
from smart_recorder.core.errors import DamageError, InputError
from smart_recorder.core.model import Event
from smart_recorder.core.topics import EVENT_TOPICS, STATIC_INFO_TOPIC, absolute_topic, recorded_namespaces
from smart_recorder.core.units import FOREVER
from smart_recorder.messages.definitions import MessageType
from smart_recorder.runs.layout import EVENTS_FILE, RECEIPT_FILE
from smart_recorder.sources.run_folder import RunFolder

log = logging.getLogger(__name__)


def decoded(source: Storage, topic: str, start: int = -FOREVER, end: int = FOREVER) -> Iterator[tuple[int, Any]]:
    """The time and content of each message that can be decoded."""
    channels = [channel for channel in source.counts if absolute_topic(channel.topic) == absolute_topic(topic)]
    for message in source.messages(selecting(channels, start, end)) if channels else ():
        with contextlib.suppress(InputError, ValueError):
            yield message.time, MessageType(message.channel).decode(message.data)


def own_namespace(source: Storage) -> str:
    """Returns the namespace of the robot that recorded it. It is empty if it had none, or if that cannot be told."""
    found = recorded_namespaces({channel.topic for channel in source.counts})
    return found[0] if len(found) == 1 else ""


def config_for(source: Storage, config: Config, namespace: str | None = None) -> Config:
    """With its names in the given namespace, or else in the config's, or else in the recording's own."""
    if namespace is None and not config.namespace:
        found = recorded_namespaces({channel.topic for channel in source.counts})
        if len(found) > 1:
            raise InputError(f"{source.path} holds the robots {', '.join(found)}; choose one with --namespace")
        namespace = own_namespace(source)
    config = for_apollo(resolve_names(config, namespace), source.counts)
    return with_found_topics(config, recorded_types(source.counts))


def side_file(source: Storage, name: str) -> dict[str, Any]:
    return files.read_object(source.path / name)


def recorded_triggers(source: Storage, info: Any) -> Any:
    """As plain values: loading a recording's config would import whatever trigger classes it names."""
    entries = side_file(source, RECEIPT_FILE).get("triggers")
    with contextlib.suppress(yaml.YAMLError, KeyError, TypeError):
        entries = entries or (info and yaml.safe_load(info.software.recorder_config)["triggers"])
    return entries


def recorded_position_topic(source: Storage) -> str | None:
    """The `topics.position` of the config that it was recorded with."""
    for _, info in decoded(source, own_namespace(source) + STATIC_INFO_TOPIC):
        with contextlib.suppress(yaml.YAMLError, AttributeError, KeyError, TypeError):
            name = yaml.safe_load(info.software.recorder_config)["topics"]["position"]
            return resolve_pattern(name, own_namespace(source), {}) if name else None
    return None


def clip_manifests(source: Storage) -> list[Manifest]:
    """That of a clip, or those of a run's clips. One that cannot be read is added to the source's damage."""
    if isinstance(source, RunFolder):
        return list(source.manifests.values())
    try:
        return [manifest] if (manifest := read_manifest(source.path)) else []
    except DamageError as error:
        if str(error) not in source.damage:
            source.damage.append(str(error))
        return []


def recorded_events(source: Storage, namespace: str | None = None) -> list[Event]:
    """Those of a run or a clip, or else the recorded intervals."""
    if (path := source.path / EVENTS_FILE).exists():
        events = list(read_events(path, source.damage.append))
    elif manifests := clip_manifests(source):
        events = [event for manifest in manifests for event in manifest.events]
    else:
        topics = [(own_namespace(source) if namespace is None else namespace) + name for name in EVENT_TOPICS]
        messages = source.messages(selecting(c for c in source.counts if c.topic in topics))
        events = distinct_events(events_in(messages, log.warning))
    return sorted(events, key=attrgetter("time"))
