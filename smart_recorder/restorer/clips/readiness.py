"""How far the spool can be trusted to hold all that will ever be known of a moment."""

from collections import Counter
from collections.abc import Sequence

from smart_recorder.clips.key_frames import REACH
from smart_recorder.core.units import SECOND
from smart_recorder.hyperframe.segment.reader import SegmentReader

_LONGEST_REPAIR = 4 * SECOND  # Fast DDS notices a loss within its heartbeat period of 3 s
_REGULAR_WINDOWS = 5


def widened(begin: int, end: int) -> tuple[int, int]:
    """Gives the time that a clip of this span reads: back to its key frames, and on until its losses are known."""
    return begin - REACH, end + _LONGEST_REPAIR


def is_settled(segments: Sequence[SegmentReader], end: int) -> bool:
    """Whether a clip that ends at this steady time can be written.

    That messages were lost or held back shows only with the next one of their topic. So a clip waits for that one,
    on each topic that was publishing regularly.
    """
    before: Counter[str] = Counter()
    after: set[str] = set()
    has_passed = False
    for segment in reversed(segments):
        for frame in reversed(segment.frames):
            start = frame.start + frame.offset
            if start > end + _LONGEST_REPAIR:
                return True
            if start < end - 2 * _LONGEST_REPAIR:
                break
            has_passed = has_passed or frame.end + frame.offset > end
            topics = {segment.channels[e.channel].topic for e in frame.entries if e.channel in segment.channels}
            if start >= end:
                after |= topics
            else:
                before.update(topics)
    return has_passed and all(topic in after for topic, windows in before.items() if windows >= _REGULAR_WINDOWS)
