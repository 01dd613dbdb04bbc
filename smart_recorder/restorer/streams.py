"""Remembers when each topic last spoke, so that a clip can name a sensor that died before the spool's start."""

import contextlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from smart_recorder.clips.gaps import may_stream
from smart_recorder.core import files
from smart_recorder.core.errors import DamageError
from smart_recorder.core.typed_json import from_json
from smart_recorder.core.units import FOREVER
from smart_recorder.spool.index import Segment

_WINDOWS = 12  # for each topic, how many of the hyperframes that hold it are remembered
_MAX_MESSAGES = 50  # of one hyperframe

_Windows = dict[str, list[list[int]]]  # by topic: the first message's steady time, the hyperframe's end, and the count


class StreamHistory:
    """It needs only the spool's table of contents."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._segments: Sequence[Segment] = ()
        self._pruned: _Windows = {}
        with contextlib.suppress(DamageError):
            stored = from_json(dict[str, list[list[int]]], files.read_object(path))
            self._pruned = {topic: [w for w in windows if len(w) == 3] for topic, windows in stored.items()}

    def follow(self, segments: Sequence[Segment]) -> None:
        """Takes in the segments that have left the spool since the last call."""
        present = {segment.sequence for segment in segments}
        gone = [segment for segment in self._segments if segment.sequence not in present]
        self._segments = segments
        if gone:
            self._pruned = self._last_windows(gone, FOREVER)
            with contextlib.suppress(OSError):  # it is needed only after a restart
                self._path.write_text(json.dumps(self._pruned))

    def before(self, segments: Sequence[Segment], time: int) -> dict[str, list[int]]:
        """Estimates the times of each topic's last messages before this steady time."""
        self.follow(segments)
        return {
            topic: [moment for window in windows for moment in _spread(*window) if moment < time]
            for topic, windows in self._last_windows(segments, time).items()
        }

    def _last_windows(self, segments: Iterable[Segment], before: int) -> _Windows:
        found = {topic: [w for w in windows if w[0] < before] for topic, windows in self._pruned.items()}
        for segment in segments:
            topics = {number: channel.topic for number, channel in segment.channels.items() if may_stream(channel)}
            for frame in segment.frames:
                for entry in frame.entries:
                    if entry.channel in topics and entry.time + frame.offset < before:
                        window = [entry.time + frame.offset, frame.end + frame.offset, entry.messages]
                        found.setdefault(topics[entry.channel], []).append(window)
        return {topic: sorted(windows)[-_WINDOWS:] for topic, windows in found.items()}


def _spread(first: int, end: int, count: int) -> list[int]:
    count = min(count, _MAX_MESSAGES)
    return [first + 2 * number * (end - first) // (2 * count - 1) for number in range(count)]
