"""Decides what goes into a clip. Live clips, offline cuts, `backtest`, `unpack` and `play` all ask here."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Protocol

from smart_recorder.bags.storage import Storage
from smart_recorder.clips.latched import LatchedStore, is_carried
from smart_recorder.clips.plan import ClipPlan, SteadyEvent
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.spans import Spans
from smart_recorder.core.topics import matches
from smart_recorder.core.units import FOREVER


class Clip(Protocol):
    """What receives the messages of one span."""

    def start(self, lead_in: Sequence[Message]) -> None:
        """The lead-in is what the span needs from before its start. Its messages have their original times."""

    def resume(self, lead_in: Sequence[Message], time: int, offset: int) -> None:
        """Likewise for the topics that are kept only from this later steady time on."""

    def write(self, message: Message) -> None: ...

    def finish(self) -> None: ...


def needs_lead_in(channel: Channel) -> bool:
    """Whether a cut of this channel depends on messages from before its start."""
    return is_carried(channel)


def asked_spans(events: Iterable[SteadyEvent], topic: str) -> Spans:
    """When these events keep a large topic."""
    asking = (steady for steady in events if steady.event.keep is None or matches(topic, steady.event.keep))
    return Spans((steady.begin, steady.end) for steady in asking)


class Selection:
    """A clip holds the small topics throughout, and each large one in the spans of the events that ask for it.

    Each span includes its ends, and comes after the latched state at its start. Times are steady times.
    """

    def __init__(self, plans: Iterable[ClipPlan], is_large: Callable[[Channel], bool] = attrgetter("large")) -> None:
        self.plans = sorted(plans, key=attrgetter("begin"))
        self._is_large = is_large
        self._kept: dict[Channel, tuple[Spans, int]] = {}

    def limits(self, plan: ClipPlan, channel: Channel) -> Spans | None:
        """The parts of a clip that hold this channel. None if all of it does."""
        if not self._is_large(channel) or channel.is_static_tf:  # without that, no other topic can be placed
            return None
        return self.limits_of_large(plan, channel.topic)

    @staticmethod
    def limits_of_large(plan: ClipPlan, topic: str) -> Spans | None:
        if plan.keeps_all:
            return None
        spans = asked_spans(plan.steady_events, topic)
        return None if spans.covers(plan.begin, plan.end) else spans

    def spans(self, channel: Channel) -> Spans:
        """When any clip holds this channel."""
        return self._of(channel)[0]

    def keeps(self, channel: Channel, start: int, end: int) -> bool:
        """Whether a message of this channel between these times can lie inside a clip."""
        return self._of(channel)[0].touches(start, end)

    def leads_in(self, channel: Channel, start: int, end: int) -> bool:
        """Whether such a message can be part of a lead-in."""
        return start < self._of(channel)[1] and needs_lead_in(channel)

    def reads(self, channel: Channel, start: int, end: int) -> bool:
        """Whether a Cutter has to see such a message."""
        return self.keeps(channel, start, end) or self.leads_in(channel, start, end)

    def _of(self, channel: Channel) -> tuple[Spans, int]:
        """Its spans, and the time of its last lead-in."""
        if (known := self._kept.get(channel)) is None:
            spans: list[tuple[int, int]] = []
            for plan in self.plans:
                limits = self.limits(plan, channel)
                spans += [(plan.begin, plan.end)] if limits is None else limits
            known = self._kept[channel] = Spans(spans), max((begin for begin, _ in spans), default=-FOREVER)
        return known


class _OpenClip:
    def __init__(self, selection: Selection, plan: ClipPlan, clip: Clip) -> None:
        self.plan, self.clip, self._selection = plan, clip, selection
        self._limits: dict[Channel, Spans | None] = {}
        self._keeps_all = plan.keeps_all
        begins = () if plan.keeps_all else {steady.begin for steady in plan.steady_events} - {plan.begin}
        self.later_begins = deque(sorted(begins))

    def lead_in(self, state: Iterable[Message], time: int) -> list[Message]:
        """The part of the latched state whose topics are kept from this time on."""

        def begins(limits: Spans | None) -> bool:
            return time == self.plan.begin if limits is None else any(begin == time for begin, _ in limits)

        return [message for message in state if begins(self._limits_of(message.channel))]

    def write(self, message: Message, time: int) -> None:
        limits = None if self._keeps_all else self._limits_of(message.channel)
        if limits is None or limits.touches(time, time):
            self.clip.write(message)

    def _limits_of(self, channel: Channel) -> Spans | None:
        if channel not in self._limits:
            self._limits[channel] = self._selection.limits(self.plan, channel)
        return self._limits[channel]


class Cutter:
    """Takes a recording's messages in order, and hands each clip what the selection gives it."""

    def __init__(self, selection: Selection, open_clip: Callable[[ClipPlan], Clip]) -> None:
        self._selection, self._open_clip = selection, open_clip
        self._waiting = deque(selection.plans)
        self._open: list[_OpenClip] = []
        self._latched = LatchedStore()
        self._next_begin = self._next_change = -FOREVER
        self._offset = 0

    def add(self, message: Message, offset: int = 0) -> None:
        """Steady time is the message's time plus `offset`."""
        self._offset = offset
        if (time := message.time + offset) >= self._next_change:
            self._advance(time)
        for opened in self._open:
            opened.write(message, time)
        if self._next_begin <= FOREVER and is_carried(message.channel):
            self._latched.add(message)

    def finish(self) -> None:
        self._advance(FOREVER + 1)

    def _advance(self, time: int) -> None:
        self._advance_open(time)
        while self._waiting and self._waiting[0].begin <= time:
            plan = self._waiting.popleft()
            opened = _OpenClip(self._selection, plan, self._open_clip(plan))
            opened.clip.start(opened.lead_in(self._latched.state(), plan.begin))
            self._open.append(opened)
            self._advance_open(time)
        begins = [opened.later_begins[0] for opened in self._open if opened.later_begins]
        self._next_begin = min([*begins, self._waiting[0].begin if self._waiting else FOREVER + 1])
        self._next_change = min([self._next_begin, *(opened.plan.end + 1 for opened in self._open)])

    def _advance_open(self, time: int) -> None:
        for opened in self._open:
            while opened.later_begins and opened.later_begins[0] <= time:
                begin = opened.later_begins.popleft()
                opened.clip.resume(opened.lead_in(self._latched.state(), begin), begin, self._offset)
        ended = [opened for opened in self._open if opened.plan.end < time]
        self._open = [opened for opened in self._open if opened.plan.end >= time]
        for opened in ended:
            opened.clip.finish()


def retimed(lead_in: Iterable[Message], start: int) -> list[Message]:
    """A cut that begins at `start` holds its lead-in as copies at that time."""
    return [message._replace(time=start) for message in lead_in]


@dataclass
class _LeadInOnly:
    start: Callable[[Sequence[Message]], None] = field(repr=False)

    def resume(self, lead_in: Sequence[Message], time: int, offset: int) -> None:
        self.start(lead_in)

    def write(self, message: Message) -> None:
        pass

    def finish(self) -> None:
        pass


def visit_lead_ins(
    source: Storage, channels: Iterable[Channel], selection: Selection, visit: Callable[[Sequence[Message]], None]
) -> None:
    """Calls `visit` with each lead-in that the selection's clips would have, if there were only these channels."""
    wanted, cutter = set(channels), Cutter(selection, lambda _: _LeadInOnly(visit))
    if any(selection.leads_in(channel, -FOREVER, FOREVER) for channel in wanted):
        for message in source.messages(lambda c, start, end: c in wanted and selection.leads_in(c, start, end)):
            cutter.add(message)
    cutter.finish()


def lead_in_at(source: Storage, channels: Iterable[Channel], start: int) -> list[Message]:
    """What a cut of these channels begins with, if its span begins at `start`."""
    lead_in: list[Message] = []
    visit_lead_ins(source, channels, Selection([ClipPlan(start, start, [])]), lead_in.extend)
    return retimed(lead_in, start)
