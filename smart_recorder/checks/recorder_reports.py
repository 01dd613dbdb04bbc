"""What the recorder said of itself once a second. Outside clips, that is the only word of losses and pauses."""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any

from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.clips.losses import TopicLoss, counted_finding
from smart_recorder.clips.pauses import Pause, pauses_in
from smart_recorder.core.computers import token_in
from smart_recorder.core.errors import InputError
from smart_recorder.core.findings import Finding
from smart_recorder.core.model import Message
from smart_recorder.core.spans import Spans
from smart_recorder.core.topics import PAUSES_TOPIC, STATS_TOPIC
from smart_recorder.core.units import SECOND
from smart_recorder.messages.definitions import MessageType
from smart_recorder.sources.recorded import own_namespace

_REPORT_PERIOD = 6 * SECOND // 5  # with room for a late one
_MALFORMED = InputError, ValueError, AttributeError, TypeError


def _reports(source: Storage, name: str) -> list[list[Message]]:
    """Gives those of each recorder apart, since a bag may join the parts of several computers."""
    topic = own_namespace(source) + name
    channels = [channel for channel in source.counts if channel.topic == topic]
    reports: dict[str, list[Message]] = {}
    for message in source.messages(selecting(channels)) if channels else ():
        reports.setdefault(token_in(message.data), []).append(message)
    return list(reports.values())


def _decode(message: Message) -> Any:
    return MessageType(message.channel).decode(message.data)


def reported_pauses(source: Storage) -> list[Pause]:
    """Their ends are known only to the second, and are rounded outwards."""
    pauses = []
    reports = itertools.chain.from_iterable(_reports(source, PAUSES_TOPIC))
    for _, group in itertools.groupby(reports, lambda message: message.data):
        alike = list(group)
        span = alike[0].time - _REPORT_PERIOD, alike[-1].time + _REPORT_PERIOD
        with contextlib.suppress(*_MALFORMED):
            for entry in _decode(alike[0]).values:
                patterns = re.findall(r"(?<!\S)[/*][^\s,]*", entry.value)
                pauses.append(Pause(*span, tuple(patterns) or ("*",), entry.key))
    return pauses_in(map(Pause.as_loss, pauses), *source.span)


def counted_losses(source: Storage, expected: Callable[[str], Spans]) -> list[Finding]:
    """Finds where a topic's counters rose while its messages were to be kept."""
    rises: dict[str, list[tuple[int, int, TopicLoss]]] = {}
    with contextlib.suppress(*_MALFORMED):
        for topic, begin, end, loss in itertools.chain.from_iterable(map(_rises, _reports(source, STATS_TOPIC))):
            if expected(topic).covers(begin, end):
                rises.setdefault(topic, []).append((begin, end, loss))
    return [counted_finding(topic, found) for topic, found in sorted(rises.items())]


def _rises(reports: list[Message]) -> Iterator[tuple[str, int, int, TopicLoss]]:
    """The counters never fall within a session, so halving finds each rise without decoding every report."""
    if len(reports) < 2:
        return
    first, last = _decode(reports[0]), _decode(reports[-1])
    is_same_session = first.session == last.session
    before = {t.topic: (t.dropped, t.lost) for t in first.topics if is_same_session and (t.dropped or t.lost)}
    after = {t.topic: (t.dropped, t.lost) for t in last.topics if t.dropped or t.lost}
    if is_same_session and before == after:
        return
    if len(reports) > 2:
        middle = len(reports) // 2
        yield from _rises(reports[: middle + 1])
        yield from _rises(reports[middle:])
        return
    for topic, (dropped, lost) in after.items():
        old_dropped, old_lost = before.get(topic, (0, 0))
        if dropped > old_dropped or lost > old_lost:
            yield topic, reports[0].time, reports[1].time, TopicLoss(dropped - old_dropped, lost - old_lost)
