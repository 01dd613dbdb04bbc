"""The first pass: what a source holds, and what happened in it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from operator import attrgetter

import numpy as np

from smart_recorder.bags.storage import Storage
from smart_recorder.clips.gaps import Timeline
from smart_recorder.config.schema import Config
from smart_recorder.core.batch import Batch
from smart_recorder.core.model import Event
from smart_recorder.core.typical_size import TypicalSize
from smart_recorder.core.units import FOREVER
from smart_recorder.offline.feeding import run_triggers
from smart_recorder.offline.privacy import SourcePrivacy
from smart_recorder.offline.recorded_events import with_recorded_events
from smart_recorder.sources.coverage import held_spans
from smart_recorder.triggers.budget import apply_budgets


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
    timeline: Timeline = field(default_factory=Timeline)


def scan(source: Storage, config: Config, privacy: SourcePrivacy, progress: Callable[[int], None]) -> Scan:
    """`progress` is given the time reached."""
    timeline = Timeline()
    topics = _count_topics(source, config, timeline)
    held = held_spans(source, (name for name, topic in topics.items() if topic.large))
    fired = run_triggers(source, config, held, privacy, progress)
    warnings = list(config.warnings)
    events = with_recorded_events(fired, source, config, privacy, warnings.append)
    if blind := ", ".join(fired.undecodable):
        warnings.append(f"no topic is cut, since events on {blind} cannot be seen (see --config)")
        topics = {name: replace(summary, large=False) for name, summary in topics.items()}
    return Scan(
        topics, apply_budgets(events, config.triggers), list(dict.fromkeys([*fired.warnings, *warnings])), timeline
    )


def _count_topics(source: Storage, config: Config, timeline: Timeline) -> dict[str, TopicSummary]:
    topics = {channel.topic: TopicSummary() for channel in sorted(source.counts, key=attrgetter("topic"))}
    firsts = {channel.topic: (FOREVER, 0, channel.type) for channel in source.counts}
    for batch in map(Batch.in_time_order, source.index(exact=False)):
        timeline.add_batch(batch)
        first_rows = batch.rows[np.unique(batch.rows["channel"], return_index=True)[1]][["time", "size"]].tolist()
        for (channel, count, size), (time, first_size) in zip(batch.totals(), first_rows, strict=True):
            topics[channel.topic].messages += count
            topics[channel.topic].bytes += size
            if time < firsts[channel.topic][0]:
                firsts[channel.topic] = time, first_size, channel.type
    for topic, (_, size, type_name) in firsts.items():
        summary = topics[topic]
        typical = TypicalSize(size, summary.bytes - size, max(0, summary.messages - 1))
        summary.large = config.topics.is_large(topic, type_name, typical.value)
    return topics
