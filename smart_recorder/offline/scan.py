"""The first pass: what a source holds, and what happened in it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from operator import attrgetter

from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.clips.events import distinct_events, events_in, read_events
from smart_recorder.config.schema import Config
from smart_recorder.core.model import Event
from smart_recorder.core.topics import EVENT_TOPICS
from smart_recorder.core.units import FOREVER
from smart_recorder.offline.feeding import run_triggers
from smart_recorder.offline.privacy import SourcePrivacy
from smart_recorder.runs.layout import EVENTS_FILE
from smart_recorder.sources.coverage import held_spans
from smart_recorder.sources.run_folder import RunFolder
from smart_recorder.triggers.budget import apply_budgets
from smart_recorder.triggers.ids import scoped, unscoped_id


@dataclass
class TopicSummary:
    """Sizes are of the serialized messages, before compression."""

    large: bool = False
    messages: int = 0
    bytes: int = 0
    kept_messages: int = 0
    kept_bytes: int = 0


@dataclass
class Scan:
    topics: dict[str, TopicSummary]
    events: list[Event]
    warnings: list[str]


def scan(source: Storage, config: Config, privacy: SourcePrivacy, progress: Callable[[int], None]) -> Scan:
    """`progress` is given the time reached."""
    topics = _count_topics(source, config)
    held = held_spans(source, (name for name, topic in topics.items() if topic.large))
    fired = run_triggers(source, config, held, privacy, progress)
    warnings = list(config.warnings)
    events = [*fired.events, *_recorded_events(source, config, fired.origin, warnings.append)]
    if blind := ", ".join(fired.undecodable):
        warnings.append(f"no topic is cut, since events on {blind} cannot be seen (see --config)")
        topics = {name: replace(summary, large=False) for name, summary in topics.items()}
    return Scan(topics, apply_budgets(events, config.triggers), list(dict.fromkeys([*fired.warnings, *warnings])))


def _recorded_events(source: Storage, config: Config, origin: str, warn: Callable[[str], None]) -> Iterator[Event]:
    """Those of triggers that the config does not have, such as marks."""
    is_run = isinstance(source, RunFolder)
    recorded = list(read_events(source.path / EVENTS_FILE, source.damage.append)) if is_run else []
    event_topics = {config.namespace + name for name in EVENT_TOPICS}
    messages = source.messages(selecting(channel for channel in source.counts if channel.topic in event_topics))
    recorded += distinct_events(events_in(messages, warn))
    configured = {spec.settings.name for spec in config.triggers}
    for event in {
        unscoped_id(event.id): event for event in reversed(recorded) if event.trigger not in configured
    }.values():
        if event.begin <= event.end and event.begin <= source.end and source.start <= event.end:
            yield replace(scoped(event, origin), time=min(max(event.time, event.begin), event.end))
        else:
            warn(f"ignored the interval from {event.trigger!r}: it is reversed, or outside the recording")


def _count_topics(source: Storage, config: Config) -> dict[str, TopicSummary]:
    topics = {channel.topic: TopicSummary() for channel in sorted(source.counts, key=attrgetter("topic"))}
    firsts = {channel.topic: (FOREVER, 0, channel.type) for channel in source.counts}
    for channel, time, size in source.sizes(exact=False):
        summary = topics[channel.topic]
        summary.messages += 1
        summary.bytes += size
        if time < firsts[channel.topic][0]:
            firsts[channel.topic] = time, size, channel.type
    for topic, (_, size, type_name) in firsts.items():
        topics[topic].large = config.topics.is_large(topic, type_name, size)
    return topics
