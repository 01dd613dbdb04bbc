"""What a message's source time and sequence number tell: that it came twice or late, or that others never came."""

import time
from collections.abc import Sequence

from smart_recorder.core.model import Message
from smart_recorder.core.units import SECOND

Taken = tuple[bytes, int, int, int]  # data, receive time, source time, and the publisher's sequence number or 0

_MEMORY = 5.0
_LONG_MEMORY = 2000  # messages; a latched one can be delivered again at any later time
_SAMPLE = 4096
_JITTER, _LONGEST_WAIT = SECOND // 10, 10 * SECOND


class Duplicates:
    """A message that two subscriptions match arrives twice. Equal payloads alone prove nothing."""

    def __init__(self) -> None:
        self._recent: set[int] = set()
        self._older: set[int] = set()
        self._turned = time.monotonic()

    def drop(self, taken: list[Taken], *, keep_long: bool) -> list[Taken]:
        now = time.monotonic()
        if now - self._turned > _MEMORY and (not keep_long or len(self._recent) > _LONG_MEMORY):
            self._recent, self._older, self._turned = set(), self._recent, now
        fresh = []
        for item in taken:
            data, _, source_time, sequence = item
            key = hash((source_time, sequence, len(data), data[:_SAMPLE]))
            if not source_time or (key not in self._recent and key not in self._older):
                self._recent.add(key)
                fresh.append(item)
        return fresh


class SequenceGaps:
    def __init__(self) -> None:
        self.missing = 0
        self.has_numbers = False
        self._last = 0

    def add(self, sequences: list[int]) -> None:
        if sequences and sequences[-1]:
            self.has_numbers = True
            self.missing += max(0, sequences[-1] - (self._last or sequences[0] - 1) - len(sequences))
            self._last = sequences[-1]

    def take_missing(self) -> int:
        missing, self.missing = self.missing, 0
        return missing

    def restart(self) -> None:
        self._last = 0


def waiting_times(messages: Sequence[Message]) -> list[int]:
    """How long each was held back, judged by the later ones of its topic that came with it.

    While DDS repairs a loss it holds back all that follows, often for seconds, and then hands it over at once.
    Only differences of one publisher's clock are used, so it need not agree with ours.
    """
    quickest: dict[str, int] = {}
    waits = []
    for channel, received, _, published, _ in reversed(messages):
        delay = received - published
        wait = delay - quickest.setdefault(channel.topic, delay)
        if wait < 0:
            quickest[channel.topic] = delay
        waits.append(min(wait, _LONGEST_WAIT) if wait > _JITTER and published and len(channel.qos) == 1 else 0)
    return waits[::-1]
