"""Accounts for every message: received = written + dropped + queued."""

import itertools
import threading
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace

from smart_recorder.clips.losses import Loss, TopicLoss
from smart_recorder.clips.pauses import Pause
from smart_recorder.core.batch import Batch
from smart_recorder.core.model import Message
from smart_recorder.hyperframe.records import Record, RecordType
from smart_recorder.hyperframe.subframe import SubFrame

_MAX_UNWRITTEN_SPANS = 100
_RECENT = 5.0


@dataclass
class TopicCounts:
    """With the field names of the TopicStats message."""

    topic: str
    type: str = ""
    large: bool = False
    received: int = 0
    written: int = 0
    dropped: int = 0
    queued: int = 0
    lost: int = 0
    received_bytes: int = 0
    written_bytes: int = 0


class Counters:
    """Shared by the recorder's threads. It also collects losses until they can be written to the spool."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._topics: dict[str, TopicCounts] = {}
        self._losses: list[Loss] = []
        self._pauses: list[Pause] = []
        self._missed_at: dict[tuple[str, str], float] = {}

    def received(self, messages: Iterable[Message]) -> None:
        with self._lock:
            for channel, count, size in Batch.of(messages).totals():
                counts = self._counts(channel.topic)
                counts.type, counts.large = channel.type, channel.large
                counts.received += count
                counts.received_bytes += size

    def written(self, subframes: Iterable[SubFrame]) -> None:
        with self._lock:
            for subframe in subframes:
                counts = self._counts(subframe.channel.topic)
                counts.written += subframe.header.messages
                counts.written_bytes += subframe.size

    def missed(self, topic: str, span: tuple[int, int] | None, *, dropped: int = 0, lost: int = 0) -> None:
        """`span` is in steady time; None if the messages never got a time."""
        with self._lock:
            counts = self._counts(topic)
            counts.dropped += dropped
            counts.lost += lost
            self._missed_at["dropping" if dropped else "losing", topic] = time.monotonic()
            if span is not None:
                entry = self._loss_in(span).topics.setdefault(topic, TopicLoss())
                entry.dropped += dropped
                entry.lost += lost

    def uncounted(self, span: tuple[int, int], note: str, topic: str = "") -> None:
        """Says that messages may be missing in this span of steady time, and why their number is not known."""
        with self._lock:
            if note not in (loss := self._loss_in(span)).notes:
                loss.notes.append(note)
                if topic:
                    loss.about[note] = [topic]

    def held_back(self, topic: str, span: tuple[int, int], count: int) -> None:
        """Says that messages which were sent in this span of steady time arrived only at its end."""
        with self._lock:
            held_back = self._loss_in(span).held_back
            held_back[topic] = held_back.get(topic, 0) + count

    def paused(self, pause: Pause) -> None:
        """In steady time. Paused messages are in no count."""
        with self._lock:
            for number, old in reversed(list(enumerate(self._pauses))):
                is_alike = (old.topics, old.reason) == (pause.topics, pause.reason)
                if is_alike and (old.begin <= pause.begin <= old.end + 1 or len(self._pauses) >= _MAX_UNWRITTEN_SPANS):
                    self._pauses[number] = replace(old, begin=min(old.begin, pause.begin), end=max(old.end, pause.end))
                    return
            self._pauses.append(pause)

    def take_losses(self) -> list[Record]:
        with self._lock:
            losses, self._losses, self._pauses = [*self._losses, *map(Pause.as_loss, self._pauses)], [], []
        return [Record(RecordType.LOSSES, asdict(loss)) for loss in losses]

    def recent_misses(self) -> list[str]:
        with self._lock:
            self._missed_at = {key: when for key, when in self._missed_at.items() if time.monotonic() - when < _RECENT}
            groups = itertools.groupby(sorted(self._missed_at), key=lambda key: key[0])
            return [f"{verb} messages of {', '.join(topic for _, topic in keys)}" for verb, keys in groups]

    def snapshot(self) -> list[TopicCounts]:
        with self._lock:
            return [replace(c, queued=c.received - c.written - c.dropped) for _, c in sorted(self._topics.items())]

    def _loss_in(self, span: tuple[int, int]) -> Loss:
        last = self._losses[-1] if self._losses else None
        if last and ((last.begin, last.end) == span or len(self._losses) >= _MAX_UNWRITTEN_SPANS):
            last.begin, last.end = min(last.begin, span[0]), max(last.end, span[1])
        else:
            self._losses.append(Loss(*span))
        return self._losses[-1]

    def _counts(self, topic: str) -> TopicCounts:
        if topic not in self._topics:
            self._topics[topic] = TopicCounts(topic)
        return self._topics[topic]
