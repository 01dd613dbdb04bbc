"""Remembers when each topic last spoke, so that a clip can name a sensor that died before the spool's start."""

import contextlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from smart_recorder.clips.gaps import may_stream
from smart_recorder.core import files
from smart_recorder.core.errors import DamageError
from smart_recorder.core.model import Channel
from smart_recorder.core.typed_json import from_json
from smart_recorder.core.units import FOREVER
from smart_recorder.spool.index import Segment

_WINDOWS = 12  # for each topic, how many of the hyperframes that hold it are remembered
_MAX_MESSAGES = 50  # of one hyperframe


@dataclass(frozen=True, order=True)
class _Window:
    """A topic's messages in one hyperframe, in steady time."""

    first: int
    end: int
    count: int

    def times(self) -> list[int]:
        """Spreads them evenly, since the table of contents gives only the first."""
        count = min(self.count, _MAX_MESSAGES)
        return [self.first + 2 * number * (self.end - self.first) // (2 * count - 1) for number in range(count)]


@dataclass
class _Topic:
    type: str
    large: bool
    windows: list[_Window]


class StreamHistory:
    """It needs only the spool's table of contents."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._segments: Sequence[Segment] = ()
        self._pruned: dict[str, _Topic] = {}
        with contextlib.suppress(DamageError):
            self._pruned = from_json(dict[str, _Topic], files.read_object(path))

    def follow(self, segments: Sequence[Segment]) -> None:
        """Takes in the segments that have left the spool since the last call."""
        present = {segment.sequence for segment in segments}
        gone = [segment for segment in self._segments if segment.sequence not in present]
        self._segments = segments
        if gone:
            self._pruned = self._last_windows(gone, FOREVER)
            with contextlib.suppress(OSError):  # it is needed only after a restart
                self._path.write_text(json.dumps({name: asdict(topic) for name, topic in self._pruned.items()}))

    def before(self, segments: Sequence[Segment], time: int) -> dict[Channel, list[int]]:
        """Estimates the times of each topic's last messages before this steady time."""
        self.follow(segments)
        return {
            Channel(name, topic.type, large=topic.large): sorted(
                moment for window in topic.windows for moment in window.times() if moment < time
            )
            for name, topic in self._last_windows(segments, time).items()
        }

    def _last_windows(self, segments: Iterable[Segment], before: int) -> dict[str, _Topic]:
        found = {name: replace(topic, windows=list(topic.windows)) for name, topic in self._pruned.items()}
        for segment in segments:
            channels = {number: channel for number, channel in segment.channels.items() if may_stream(channel)}
            for frame in segment.frames:
                for entry in frame.entries:
                    if channel := channels.get(entry.channel):
                        topic = found.setdefault(channel.topic, _Topic(channel.type, channel.large, []))
                        topic.windows.append(
                            _Window(entry.time + frame.offset, frame.end + frame.offset, entry.messages)
                        )
        for topic in found.values():
            topic.windows = sorted(window for window in topic.windows if window.first < before)[-_WINDOWS:]
        return found
