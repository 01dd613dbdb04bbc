"""The link's receiver: rebuilds windows from their parts, and says when to publish each message."""

import logging
from collections import deque

from smart_recorder.clips.latched import is_carried
from smart_recorder.core.errors import Error
from smart_recorder.core.model import Message
from smart_recorder.core.units import SECOND
from smart_recorder.hyperframe.layout import MAX_PAYLOAD
from smart_recorder.hyperframe.stream import StreamParser
from smart_recorder.link.erasure import Assembly
from smart_recorder.link.pace import Report
from smart_recorder.link.sender import Part

log = logging.getLogger(__name__)

_OPEN_WINDOWS = 4  # parts may arrive a little out of order
_REMEMBERED_DELAYS = 15
_MAX_JITTER = SECOND // 8
_MAX_WAIT = SECOND  # limits how long messages are held back after a backlog has cleared
_MAX_LATCHED = 10_000


class Receiver:
    """Receives the stream of one sender."""

    def __init__(self) -> None:
        self._counts = dict.fromkeys(("windows", "missed_windows", "parts", "expected_parts", "bytes"), 0)
        self._needs_latched = True
        self._open: dict[int, Assembly] = {}
        self._last: int | None = None
        self._newest: Part | None = None
        self._delays: deque[int] = deque(maxlen=_REMEMBERED_DELAYS)
        self._latched: dict[int, None] = {}

    def report(self, now: int) -> Report:
        return Report(now / SECOND, **self._counts, needs_latched=int(self._needs_latched))

    def add(self, part: Part, now: int) -> list[tuple[int, Message]]:
        """The messages of a window that this part completes, each with the time at which to publish it."""
        self._counts["parts"] += 1
        self._counts["bytes"] += len(part.data)
        self._count_expected(part)
        if (self._last is not None and part.sequence <= self._last) or not 0 < part.size <= MAX_PAYLOAD:
            return []
        if part.sequence not in self._open:
            self._open[part.sequence] = Assembly(part.size)
        data = self._open[part.sequence].add(part.part, part.data)
        if len(self._open) > _OPEN_WINDOWS:
            del self._open[min(self._open)]
        messages = None if data is None else _parse(data)
        if messages is None:
            return []
        missed = 0 if self._last is None else part.sequence - self._last - 1
        self._counts["windows"] += 1
        self._counts["missed_windows"] += missed
        self._needs_latched = (self._needs_latched or missed > 0) and not part.has_latched
        self._last = part.sequence
        self._open = {sequence: assembly for sequence, assembly in self._open.items() if sequence > part.sequence}
        messages = [message for message in messages if self._is_new(message)]
        delay = self._delay(now - messages[0].time) if messages else 0
        return [(message.time + delay, message) for message in messages]

    def _count_expected(self, part: Part) -> None:
        """Counts the parts that were sent up to this one. Later parts may still be on their way."""
        last = self._newest or part._replace(part=part.part - 1)
        if (part.sequence, part.part) > (last.sequence, last.part):
            self._counts["expected_parts"] += part.part - last.part + last.part_count * (part.sequence > last.sequence)
            self._newest = part

    def _is_new(self, message: Message) -> bool:
        """False for a latched message that the sender has repeated and that was already published."""
        if not is_carried(message.channel):
            return True
        is_new = self._latched.pop(message.order, True) is not None
        self._latched[message.order] = None
        if len(self._latched) > _MAX_LATCHED:
            del self._latched[next(iter(self._latched))]
        return is_new

    def _delay(self, age: int) -> int:
        """What to add to a message's time to get the time at which to publish it.

        It is long enough for recent windows to have arrived, so messages keep their spacing from one window to the
        next. It includes the offset between the two machines' clocks.
        """
        self._delays.append(age)
        usual = sorted(self._delays)[len(self._delays) // 2]
        return min(max(self._delays), min(usual, age + _MAX_WAIT) + _MAX_JITTER)


def _parse(data: bytes) -> list[Message] | None:
    parser = StreamParser()
    try:
        messages = parser.feed(data) + parser.finish()
    except Error as error:
        parser.damage.append(str(error))
    if parser.damage:
        log.warning("a window cannot be read: %s", parser.damage[0])
        return None
    return messages
