"""What one take from the subscriptions gives, and what its source times tell."""

from collections.abc import Sequence
from typing import NamedTuple

from smart_recorder.core.model import Message
from smart_recorder.core.units import SECOND

_JITTER, _LONGEST_WAIT = SECOND // 10, 10 * SECOND


class Shortfall(NamedTuple):
    """A number of a topic's messages, and the wall times between which they were sent and should have arrived."""

    topic: str
    messages: int
    begin: int
    end: int


class Intake(NamedTuple):
    """The messages that were `held_back` have come now, but late, as after DDS has repaired a loss."""

    messages: Sequence[Message] = ()
    lost: Sequence[Shortfall] = ()
    held_back: Sequence[Shortfall] = ()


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
