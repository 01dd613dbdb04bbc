"""The first pass: what a source holds, and what happened in it."""

import heapq
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import attrgetter

from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.clips.events import Sent, distinct_events, events_in, read_events
from smart_recorder.clips.layout import EVENTS_FILE
from smart_recorder.config.schema import Config
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel, Event, Message
from smart_recorder.core.topics import EVENT_TOPICS, absolute_topic
from smart_recorder.core.units import FOREVER, nanoseconds
from smart_recorder.messages.definitions import why_undecodable
from smart_recorder.sources.coverage import held_spans
from smart_recorder.sources.identity import source_identity
from smart_recorder.sources.run_folder import RunFolder
from smart_recorder.triggers.budget import apply_budgets
from smart_recorder.triggers.engine import OFFLINE_PATIENCE, TriggerEngine
from smart_recorder.triggers.ids import scoped, unscoped_id
from smart_recorder.triggers.multi_topic import inputs_of
from smart_recorder.triggers.silence import Silence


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


def scan(source: Storage, config: Config, progress: Callable[[int], None]) -> Scan:
    """`progress` is given the time reached."""
    origin = source_identity(source)
    engine = TriggerEngine(
        config.triggers, max_backward_time=config.max_backward_time, origin=origin, patience=OFFLINE_PATIENCE
    )
    for channel in source.counts:
        engine.bind(channel)
    _refuse_broken(engine, config)
    event_topics = {config.namespace + name for name in EVENT_TOPICS}
    decoded = set(filter(engine.needs_content, engine.topics)) | event_topics
    undecoded = engine.topics - decoded
    timed = {c: array("q") for c in source.counts if absolute_topic(c.topic) in undecoded}
    topics = _count_topics(source, config, timed)
    held = held_spans(source, (name for name, topic in topics.items() if topic.large))
    # Outside those spans, a topic is not silent but discarded.
    engine.accepts = lambda t, time: t.needs_content or t.topic not in held or held[t.topic].touches(time, time)
    # Only the messages themselves can tell a silence from a time in which they were held back.
    decoded |= {absolute_topic(channel.topic) for channel, times in timed.items() if _has_silence(engine, times)}
    timed = {channel: times for channel, times in timed.items() if absolute_topic(channel.topic) not in decoded}

    wanted = {channel: absolute_topic(channel.topic) in decoded for channel in source.counts}
    streams = [source.messages(lambda channel, *_: wanted[channel]), *map(_arrivals, timed, timed.values())]
    events: list[Event] = []
    sent: list[Sent] = []
    warnings = list(config.warnings)
    recorded = (
        list(read_events(source.path / EVENTS_FILE, source.damage.append)) if isinstance(source, RunFolder) else []
    )
    if source.start <= source.end:
        engine.advance(source.start)
        for message in heapq.merge(*streams, key=attrgetter("time")):
            events += engine.feed(message)
            progress(message.time)
            if message.channel.topic in event_topics:
                sent += events_in([message], warnings.append)
        events += engine.advance(source.end) + engine.finish()
    _refuse_broken(engine, config)

    recorded += distinct_events(sent)
    configured = {spec.settings.name for spec in config.triggers}
    for event in {
        unscoped_id(event.id): event for event in reversed(recorded) if event.trigger not in configured
    }.values():
        if event.begin <= event.end and event.begin <= source.end and source.start <= event.end:
            events.append(replace(scoped(event, origin), time=min(max(event.time, event.begin), event.end)))
        else:
            warnings.append(f"ignored the interval from {event.trigger!r}: it is reversed, or outside the recording")
    warnings += [f"trigger {name}: {fault}" for name, fault in engine.faults.items()]
    if blind := _undecodable_topics(source, engine):
        warnings.append(f"no topic is cut, since events on {', '.join(blind)} cannot be seen (see --config)")
        topics = {name: replace(summary, large=False) for name, summary in topics.items()}
    present = {absolute_topic(topic) for topic, summary in topics.items() if summary.messages}
    if not config.has_default_triggers:
        warnings += [
            f"trigger {trigger.name} watches {topic}, which never appears in the source"
            for trigger, topic in engine.absent(present)
        ]
    return Scan(topics, apply_budgets(events, config.triggers), list(dict.fromkeys(warnings)))


def _refuse_broken(engine: TriggerEngine, config: Config) -> None:
    """Going on would throw away what such a trigger was meant to keep."""
    if (names := engine.broken()) and not config.has_default_triggers:
        raise InputError(f"trigger {names[0]}: {engine.faults[names[0]]}")


def _undecodable_topics(source: Storage, engine: TriggerEngine) -> list[str]:
    """Those that a trigger could never read. Unlike a topic of some other type, they may well hold an event."""
    broken = engine.broken()
    watched = {topic for trigger in engine.triggers if trigger.name in broken for topic in inputs_of(trigger).values()}
    channels = (c for c, count in source.counts.items() if count and absolute_topic(c.topic) in watched)
    firsts = (next(source.messages(selecting([channel])), None) for channel in channels)
    return sorted({first.channel.topic for first in firsts if first and why_undecodable(first.channel, first.data)})


def _count_topics(source: Storage, config: Config, timed: "dict[Channel, array[int]]") -> dict[str, TopicSummary]:
    """Also notes the times of the `timed` channels, whose triggers need no content."""
    topics = {channel.topic: TopicSummary() for channel in sorted(source.counts, key=attrgetter("topic"))}
    firsts = {channel.topic: (FOREVER, 0, channel.type) for channel in source.counts}
    for channel, time, size in source.sizes(exact=False):
        summary = topics[channel.topic]
        summary.messages += 1
        summary.bytes += size
        if time < firsts[channel.topic][0]:
            firsts[channel.topic] = time, size, channel.type
        if timed and channel in timed:
            timed[channel].append(time)
    for topic, (_, size, type_name) in firsts.items():
        topics[topic].large = config.topics.is_large(topic, type_name, size)
    return topics


def _has_silence(engine: TriggerEngine, times: "array[int]") -> bool:
    timeout = nanoseconds(min((t.timeout for t in engine.triggers if isinstance(t, Silence)), default=0))
    return any(later - earlier > timeout for earlier, later in pairwise(sorted(times)))


def _arrivals(channel: Channel, times: "array[int]") -> Iterator[Message]:
    return (Message(channel, time, b"", time) for time in sorted(times))
