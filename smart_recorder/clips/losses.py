"""What a recording is known to lack, and where. A clip that touches any of it is not complete."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from smart_recorder.core.errors import DamageError
from smart_recorder.core.findings import LOST, PAUSED, Finding
from smart_recorder.core.spans import Spans
from smart_recorder.core.typed_json import from_json
from smart_recorder.core.units import SECOND
from smart_recorder.hyperframe.records import RecordType
from smart_recorder.hyperframe.segment.reader import SegmentReader

ANY_LARGE_TOPIC = "*"

_GAP = SECOND // 1000
_LACKS = " lacks messages: "
_MAX_SPANS = 10  # for one note


@dataclass
class TopicLoss:
    dropped: int = 0
    lost: int = 0


@dataclass
class Loss:
    """From `begin` to `end`, ends included: counts where they are known, and sentences where they are not."""

    begin: int
    end: int
    topics: dict[str, TopicLoss] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    held_back: dict[str, int] = field(default_factory=dict)  # messages that were sent in this time, and came at its end
    about: dict[str, list[str]] = field(default_factory=dict)  # for a note that concerns only some topics, which ones
    paused: tuple[str, ...] = ()  # patterns of topics that were kept out on purpose, for this `reason`
    reason: str = ""

    def touches(self, begin: int, end: int) -> bool:
        return self.begin <= end and begin <= self.end

    def notes_for(self, kept: Callable[[str], Spans]) -> list[str]:
        """For a clip that keeps each topic in these spans. Late messages are missing only if they came after one."""

        def concerns(topic: str) -> bool:
            return kept(topic).touches(self.begin, self.end)

        notes = [note for note in self.notes if note not in self.about or any(map(concerns, self.about[note]))]
        late = [t for t in sorted(self.held_back) if any(self.begin <= end < self.end for _, end in kept(t))]
        return notes + [f"DDS held back messages of {topic} until after the span's end" for topic in late]


def counted_finding(topic: str, losses: Sequence[tuple[int, int, TopicLoss]]) -> Finding:
    """Takes each loss with its begin and its end."""
    dropped, lost = sum(loss.dropped for *_, loss in losses), sum(loss.lost for *_, loss in losses)
    causes = [f"{dropped} dropped by the recorder"] if dropped else []
    causes += [f"{lost} lost on the way"] if lost else []
    begin, end = min(begin for begin, _, _ in losses), max(end for _, end, _ in losses)
    return Finding(LOST, f"{topic}{_LACKS}{', '.join(causes)}", topic, begin, end)


def is_counted(finding: Finding) -> bool:
    return _LACKS in finding.text


def findings_of(
    losses: Iterable[Loss], kept: Callable[[str], Spans], begin: int, end: int, offset: int = 0
) -> list[Finding]:
    """For a cut that keeps each topic in these spans. Times are cut to the span, and have `offset` taken from them."""
    noted: dict[tuple[str, str, str | None], list[tuple[int, int]]] = {}
    counted: dict[str, list[tuple[int, int, TopicLoss]]] = {}
    for loss in (loss for loss in losses if loss.touches(begin, end)):
        span = max(loss.begin, begin) - offset, min(loss.end, end) - offset
        for note in loss.notes_for(kept):
            about = loss.about.get(note, [])
            key = PAUSED if loss.paused else LOST, note, about[0] if len(about) == 1 else None
            noted.setdefault(key, []).append(span)
        for topic, counts in loss.topics.items():
            if (counts.dropped or counts.lost) and kept(topic).touches(loss.begin, loss.end):
                counted.setdefault(topic, []).append((*span, counts))
    findings = [Finding(*key, *span) for key, spans in noted.items() for span in _joined(spans)]
    return findings + [counted_finding(topic, found) for topic, found in sorted(counted.items())]


def _joined(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    joined = list(Spans(spans))
    return joined if len(joined) <= _MAX_SPANS else [(joined[0][0], joined[-1][1])]


def spool_losses(segments: Sequence[SegmentReader]) -> Iterator[Loss]:
    """Those that the recorder wrote down, and the gaps between hyperframes. The segments are one run's.

    Times are steady times.
    """
    reached = None
    for segment in (segment for segment in segments if segment.frames):
        for frame in segment.frames:
            start, end = frame.start + frame.offset, frame.end + frame.offset
            if reached is not None and start - reached > _GAP:
                note = f"{(start - reached) / SECOND:.3f} s are missing before {frame.start}"
                yield Loss(reached + 1, start - 1, notes=[note])
            if not frame.indexed:
                yield Loss(start, end, notes=[f"a hyperframe of {segment.path.name} has lost its index"])
            reached = end
        for record in segment.records_of(RecordType.LOSSES):
            try:
                yield from_json(Loss, record.body)
            except DamageError as error:
                first = segment.frames[0]
                note = f"a record of losses in {segment.path.name} cannot be read: {error}"
                yield Loss(first.start + first.offset, end, notes=[note])
