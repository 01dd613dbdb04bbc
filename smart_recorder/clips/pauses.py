"""The times in which topics were kept out of a recording on purpose. docs/spec/pauses.md explains the reasons."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from operator import attrgetter

from smart_recorder.clips.losses import Loss
from smart_recorder.core.topics import CLOCK_TOPIC, ESSENTIAL_TOPICS, absolute_topic, covers, is_own

REQUEST, CONDITION, UNHEARD, FAULT = "request", "condition", "unheard", "fault"
LATE, LATCHED, LINK = "late", "latched", "link"  # what a pause still keeps out once it is over

_CAUSES = {
    REQUEST: "on request",
    CONDITION: "by the privacy condition",
    UNHEARD: "until the privacy topic speaks",
    FAULT: "since it cannot be told whether privacy is needed",
    LATE: "for messages that were sent during a pause and came late",
    LATCHED: "until its next message, since the latched one may be from a pause",
    LINK: "since the link may carry paused topics",
}


@dataclass(frozen=True)
class Pause:
    """From `begin` to `end`, ends included. `topics` are patterns."""

    begin: int
    end: int
    topics: tuple[str, ...]
    reason: str

    def __str__(self) -> str:
        topics = "every topic" if "*" in self.topics else ", ".join(self.topics)
        return f"paused {topics} {_CAUSES.get(self.reason, self.reason)}"

    def applies_to(self, topic: str) -> bool:
        return is_pausable(topic) and covers(topic, self.topics)

    def as_loss(self) -> Loss:
        """Its note makes a clip incomplete."""
        return Loss(self.begin, self.end, notes=[str(self)], paused=self.topics, reason=self.reason)


def is_pausable(topic: str) -> bool:
    """A recording cannot do without its events and its time."""
    return absolute_topic(topic) != CLOCK_TOPIC and not is_own(topic, *ESSENTIAL_TOPICS)


def pauses_in(losses: Iterable[Loss], begin: int, end: int, offset: int = 0) -> list[Pause]:
    """Cut to the span and joined where they meet, with `offset` taken from their times."""
    pauses: list[Pause] = []
    newest: dict[tuple[tuple[str, ...], str], int] = {}
    for loss in sorted((loss for loss in losses if loss.paused and loss.touches(begin, end)), key=attrgetter("begin")):
        pause = Pause(max(loss.begin, begin) - offset, min(loss.end, end) - offset, loss.paused, loss.reason)
        number = newest.get((pause.topics, pause.reason))
        if number is not None and pause.begin <= pauses[number].end + 1:
            pauses[number] = replace(pauses[number], end=max(pause.end, pauses[number].end))
        else:
            newest[pause.topics, pause.reason] = len(pauses)
            pauses.append(pause)
    return pauses
