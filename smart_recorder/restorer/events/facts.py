"""Finds in the spool what no message of an event says: the vehicle's name, and where it was."""

import platform
from collections.abc import Iterator, Sequence

from smart_recorder.clips.plan import SteadyEvent
from smart_recorder.clips.positions import PositionSearch, position_channels, search_span
from smart_recorder.clips.vehicle import computer_name, vehicle_name
from smart_recorder.config.schema import Config
from smart_recorder.core.model import Message, Position
from smart_recorder.core.topics import STATIC_INFO_TOPIC
from smart_recorder.restorer.journal import EventLocated, Journal
from smart_recorder.spool.index import Segment


def recorded_vehicle(history: Sequence[Segment], config: Config) -> str:
    """A run may be finished on another machine, or with another config."""
    return vehicle_name(config, _static_info(history, config), platform.node())


def recorded_computer(history: Sequence[Segment], config: Config) -> str:
    """Like the vehicle's name, it is the one that the run was recorded with."""
    return computer_name(_static_info(history, config), config.computer_name)


def _static_info(history: Sequence[Segment], config: Config) -> Iterator[Message]:
    topic = config.namespace + STATIC_INFO_TOPIC
    return (
        message
        for segment in history
        if any(channel.topic == topic for channel in segment.channels.values())
        for frame in segment.frames
        for message in segment.read(frame, lambda channel: channel.topic == topic)
    )


def locate_events(
    journal: Journal, segments: Sequence[Segment], reached: int, namespace: str, named: str | None
) -> None:
    """Journals the position of each event that the spool has passed. It has `reached` that steady time."""
    due = [steady for steady in journal.unlocated.values() if steady.event.time + steady.offset < reached]
    journal.add(*(EventLocated(*found) for found in find_positions(due, segments, namespace, named).items()))
    for steady in due:
        if search_span(steady)[1] < reached:
            journal.unlocated.pop(steady.event.id, None)


def find_positions(
    events: Sequence[SteadyEvent], segments: Sequence[Segment], namespace: str, named: str | None
) -> dict[str, Position]:
    search = PositionSearch(events)

    def messages() -> Iterator[tuple[int, Message]]:
        for segment in segments:
            channels = position_channels(segment.channels.values(), namespace, named)
            for frame in segment.frames if channels else ():
                if search.needs(frame.start + frame.offset, frame.end + frame.offset):
                    yield from ((m.time + frame.offset, m) for m in segment.read(frame, channels.__contains__))

    return search.find(messages())
