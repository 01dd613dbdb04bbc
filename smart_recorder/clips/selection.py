"""Decides what goes into a clip. Live clips, offline cuts, `unpack` and `play` all ask here."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from operator import attrgetter
from typing import Protocol

from smart_recorder.bags.storage import Storage
from smart_recorder.clips.latched import LatchedStore, is_carried
from smart_recorder.clips.plan import ClipPlan
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.units import FOREVER


class Clip(Protocol):
    """What receives the messages of one span."""

    def start(self, lead_in: Sequence[Message]) -> None:
        """The lead-in is what the span needs from before its start. Its messages have their original times."""

    def write(self, message: Message) -> None: ...

    def finish(self) -> None: ...


def needs_lead_in(channel: Channel) -> bool:
    """Whether a cut of this channel depends on messages from before its start."""
    return is_carried(channel)


class Selection:
    """A clip holds every topic inside its span, ends included, after the latched state at its start.

    Times are steady times.
    """

    def __init__(self, plans: Iterable[ClipPlan]) -> None:
        self.plans = sorted(plans, key=attrgetter("begin"))
        self._begins = [plan.begin for plan in self.plans]
        self._latest_ends = list(accumulate((plan.end for plan in self.plans), max))

    def keeps(self, channel: Channel, start: int, end: int) -> bool:
        """Whether a message of this channel between these times can lie inside a clip."""
        number = bisect_left(self._latest_ends, start)
        return number < len(self.plans) and self._begins[number] <= end

    def leads_in(self, channel: Channel, start: int, end: int) -> bool:
        """Whether such a message can be part of a clip's lead-in."""
        return bool(self.plans) and start < self._begins[-1] and needs_lead_in(channel)

    def reads(self, channel: Channel, start: int, end: int) -> bool:
        """Whether a Cutter has to see such a message."""
        return self.keeps(channel, start, end) or self.leads_in(channel, start, end)


class Cutter:
    """Takes a recording's messages in order, and hands each clip what the selection gives it."""

    def __init__(self, selection: Selection, open_clip: Callable[[ClipPlan], Clip]) -> None:
        self._open_clip = open_clip
        self._waiting = deque(selection.plans)
        self._open: list[tuple[ClipPlan, Clip]] = []
        self._latched = LatchedStore()
        self._next_change = -FOREVER

    def add(self, message: Message, offset: int = 0) -> None:
        """Steady time is the message's time plus `offset`."""
        if (time := message.time + offset) >= self._next_change:
            self._advance(time)
        for _, clip in self._open:
            clip.write(message)
        if self._waiting and is_carried(message.channel):
            self._latched.add(message)

    def finish(self) -> None:
        self._advance(FOREVER + 1)

    def _advance(self, time: int) -> None:
        self._finish_before(time)
        while self._waiting and self._waiting[0].begin <= time:
            plan = self._waiting.popleft()
            clip = self._open_clip(plan)
            clip.start(self._latched.state())
            self._open.append((plan, clip))
            self._finish_before(time)
        next_begin = self._waiting[0].begin if self._waiting else FOREVER
        self._next_change = min([next_begin, *(plan.end + 1 for plan, _ in self._open)])

    def _finish_before(self, time: int) -> None:
        ended = [clip for plan, clip in self._open if plan.end < time]
        self._open = [(plan, clip) for plan, clip in self._open if plan.end >= time]
        for clip in ended:
            clip.finish()


def retimed(lead_in: Iterable[Message], start: int) -> list[Message]:
    """A cut that begins at `start` holds its lead-in as copies at that time."""
    return [message._replace(time=start) for message in lead_in]


@dataclass
class _LeadInOnly:
    start: Callable[[Sequence[Message]], None] = field(repr=False)

    def write(self, message: Message) -> None:
        pass

    def finish(self) -> None:
        pass


def visit_lead_ins(
    source: Storage, channels: Iterable[Channel], starts: Iterable[int], visit: Callable[[Sequence[Message]], None]
) -> None:
    """Calls `visit` with the lead-in that a clip of these channels would have, for each of the starts."""
    selection, wanted = Selection(ClipPlan(start, start, []) for start in starts), set(channels)
    cutter = Cutter(selection, lambda _: _LeadInOnly(visit))
    if any(selection.leads_in(channel, -FOREVER, FOREVER) for channel in wanted):
        for message in source.messages(lambda c, start, end: c in wanted and selection.leads_in(c, start, end)):
            cutter.add(message)
    cutter.finish()


def lead_in_at(source: Storage, channels: Iterable[Channel], start: int) -> list[Message]:
    """What a cut of these channels begins with, if its span begins at `start`."""
    lead_in: list[Message] = []
    visit_lead_ins(source, channels, [start], lead_in.extend)
    return retimed(lead_in, start)
