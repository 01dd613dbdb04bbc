"""Joins the events that a source holds with those that the triggers find in it, so that each is there once."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.clips.events import distinct_events, events_in, read_events
from smart_recorder.config.schema import Config
from smart_recorder.core.model import Event
from smart_recorder.core.topics import EVENT_TOPICS
from smart_recorder.core.units import SECOND, nanoseconds
from smart_recorder.offline.feeding import Fired
from smart_recorder.offline.privacy import SourcePrivacy
from smart_recorder.runs.layout import EVENTS_FILE
from smart_recorder.sources.recorded import clip_manifests
from smart_recorder.triggers.exposure import WITHHELD
from smart_recorder.triggers.ids import scoped, unscoped_id
from smart_recorder.triggers.regular_interval import RegularInterval

_SAME_MOMENT = SECOND  # the recorder and a live trigger each time a message for themselves


def with_recorded_events(
    fired: Fired, source: Storage, config: Config, privacy: SourcePrivacy, warn: Callable[[str], None]
) -> list[Event]:
    recorded = list(_recorded_events(source, config, fired.origin, warn))
    events = list(fired.events)
    twins = _twins(recorded, events, config)
    names = {spec.settings.name for spec in config.triggers}
    for number, event in enumerate(recorded):
        if number in twins:
            twin = replace(events[twins[number]], id=event.id)
            if config.has_default_triggers:  # nobody has asked for less than the robot kept
                twin = replace(twin, begin=min(twin.begin, event.begin), end=max(twin.end, event.end))
            events[twins[number]] = twin
        elif event.trigger in names and any(pause.begin <= event.time <= pause.end for pause in privacy.pauses):
            events.append(replace(event, description=WITHHELD, value=None))
        else:
            events.append(event)
    return events


def _recorded_events(source: Storage, config: Config, origin: str, warn: Callable[[str], None]) -> Iterator[Event]:
    """Gives all but those of the triggers that the config turns off."""
    recorded = list(read_events(source.path / EVENTS_FILE, source.damage.append))
    recorded += [event for manifest in clip_manifests(source) for event in manifest.events]
    event_topics = {config.namespace + name for name in EVENT_TOPICS}
    messages = source.messages(selecting(channel for channel in source.counts if channel.topic in event_topics))
    recorded += distinct_events(events_in(messages, warn))
    triggers = [spec.settings for spec in config.triggers]
    disabled = {t.name for t in triggers if not t.enabled} - {t.name for t in triggers if t.enabled}
    for event in {unscoped_id(e.id): e for e in reversed(recorded) if e.trigger not in disabled}.values():
        if event.begin <= event.end and event.begin <= source.end and source.start <= event.end:
            yield replace(scoped(event, origin), time=min(max(event.time, event.begin), event.end), clip=None)
        else:
            warn(f"ignored the interval from {event.trigger!r}: it is reversed, or outside the recording")


def _twins(recorded: Sequence[Event], fired: Sequence[Event], config: Config) -> dict[int, int]:
    """Pairs recorded events with those that fired again, by their places in the lists. The nearest go first."""
    periodic = (spec.settings for spec in config.triggers if isinstance(spec.settings, RegularInterval))
    reaches = {trigger.name: nanoseconds(trigger.period / 2) for trigger in periodic}  # they count from their start
    order = sorted(range(len(fired)), key=lambda n: (fired[n].trigger, fired[n].time))
    keys = [(fired[n].trigger, fired[n].time) for n in order]
    pairs = []
    for number, event in enumerate(recorded):
        reach = reaches.get(event.trigger, _SAME_MOMENT)
        first = bisect_left(keys, (event.trigger, event.time - reach))
        last = bisect_right(keys, (event.trigger, event.time + reach))
        for n in order[first:last]:
            pairs.append((abs(fired[n].time - event.time), fired[n].description != event.description, number, n))
    twins: dict[int, int] = {}
    taken = set()
    for *_, number, n in sorted(pairs):
        if number not in twins and n not in taken:
            twins[number] = n
            taken.add(n)
    return twins
