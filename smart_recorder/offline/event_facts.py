"""Adds to a source's events what no trigger says: the vehicle, the computer, the run and the position."""

from collections.abc import Sequence
from dataclasses import replace

from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.clips.layout import CLIP_FILE
from smart_recorder.clips.plan import SteadyEvent
from smart_recorder.clips.positions import PositionSearch, position_channels
from smart_recorder.clips.vehicle import computer_name, vehicle_name
from smart_recorder.config.schema import Config
from smart_recorder.core.model import Event
from smart_recorder.core.topics import STATIC_INFO_TOPIC
from smart_recorder.offline.privacy import SourcePrivacy
from smart_recorder.runs.layout import CLIPS, CONTINUOUS
from smart_recorder.sources.segments import Segments


def described(events: Sequence[Event], source: Storage, config: Config, privacy: SourcePrivacy) -> list[Event]:
    """An event that a run has listed keeps its facts, but not its clip."""
    if not events:
        return []
    static_info = [channel for channel in source.counts if channel.topic == config.namespace + STATIC_INFO_TOPIC]
    vehicle = vehicle_name(config, source.messages(selecting(static_info)))
    computer = computer_name(source.messages(selecting(static_info)), config.computer)
    run = _run_name(source)
    named = config.topics.position
    channels = {c for c in position_channels(source.counts, config.namespace, named) if config.topics.records(c.topic)}
    listed = {
        e.id: e.position
        for e in events
        if e.position
        and not config.privacy
        and config.topics.records(e.position.topic)
        and named in (None, e.position.topic)
    }
    search = PositionSearch(SteadyEvent(event) for event in events if channels and event.id not in listed)
    messages = source.messages(lambda channel, start, end: channel in channels and search.needs(start, end))
    positions = search.find((message.time, message) for message in privacy.public(messages))
    return [
        replace(
            event,
            vehicle=event.vehicle or vehicle,
            computer=event.computer or computer,
            run=event.run or _spooled_run(source, event.time) or run,
            clip=None,
            position=positions.get(event.id) or listed.get(event.id),
        )
        for event in events
    ]


def _spooled_run(source: Storage, time: int) -> str:
    """A spool may hold several runs."""
    readers = [reader for reader in source.readers if reader.frames] if isinstance(source, Segments) else []
    begun = (reader for reader in reversed(readers) if reader.frames[0].start <= time)
    return next(begun, readers[0]).run if readers else ""


def _run_name(source: Storage) -> str:
    """That of the source, or of the run that it is a part of."""
    path = source.path.resolve()
    path = path.parent if path.name == "metadata.yaml" else path
    if path.name == CONTINUOUS:
        return path.parent.name
    return path.parents[1].name if path.parent.name == CLIPS and (path / CLIP_FILE).exists() else path.name
