"""Writes one clip, live or offline: its messages, and the clip.json that says what it holds."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from smart_recorder.clips.layout import CLIP_FILE
from smart_recorder.clips.plan import ClipPlan
from smart_recorder.clips.sinks import open_sink
from smart_recorder.config.schema import Output
from smart_recorder.core import files
from smart_recorder.core.model import Message
from smart_recorder.core.units import SECOND
from smart_recorder.spool.folders import unused_name, utc_name


@dataclass
class _TopicReport:
    type: str = ""
    kept: int = 0
    bytes: int = 0
    latched_copies: int = 0
    dropped: int = 0
    lost: int = 0
    first: int | None = None
    last: int | None = None


def clip_name(plan: ClipPlan, is_taken: Callable[[str], bool]) -> str:
    first = plan.events[0]
    trigger = re.sub(r"[^A-Za-z0-9_-]", "_", first.trigger)[:64]
    return unused_name(utc_name(first.time, milliseconds=True), f"_{trigger}", is_taken)


def describe_shortfall(plan: ClipPlan, begin: int, end: int) -> list[str]:
    """What a clip lacks if its data runs from `begin` to `end`, in steady time."""
    notes = []
    if begin > plan.begin:
        notes.append(
            f"the first {(min(begin, plan.end) - plan.begin) / SECOND:.3f} s were not recorded, or are no longer held"
        )
    if end < plan.end:
        notes.append(f"cut short: the recording stopped {(plan.end - end) / SECOND:.3f} s before the span's end")
    return notes


class ClipWriter:
    def __init__(self, folder: Path, name: str, plan: ClipPlan, output: Output) -> None:
        self._folder, self._name, self._plan = folder, name, plan
        self._sink = open_sink(folder, name, output)
        self._topics: dict[str, _TopicReport] = {}

    def carry(self, copies: Iterable[Message]) -> None:
        """Writes the latched messages from before the span. They come first."""
        for message in copies:
            self._sink.write(message)
            self._report(message).latched_copies += 1

    def write(self, message: Message) -> None:
        self._sink.write(message)
        report = self._report(message)
        report.kept += 1
        report.bytes += len(message.data)
        report.last = message.time
        if report.first is None:
            report.first = message.time

    def finish(
        self,
        *,
        covered: tuple[int, int] | None,
        cut_short: bool,
        notes: Sequence[str],
        losses: Iterable[Mapping[str, Mapping[str, int]]] = (),
    ) -> bool:
        """`covered` is the span that was being recorded. Returns whether the clip is complete."""
        self._sink.close()
        for topic, counts in (item for loss in losses for item in loss.items()):
            report = self._topics.setdefault(topic, _TopicReport())
            report.dropped += counts["dropped"]
            report.lost += counts["lost"]
        complete = not notes and not any(report.dropped or report.lost for report in self._topics.values())
        offset = self._plan.steady_events[0].offset
        content = {
            "version": 1,
            "name": self._name,
            "begin": self._plan.begin - offset,
            "end": self._plan.end - offset,
            "covered": covered and {"begin": covered[0], "end": covered[1]},
            "complete": complete,
            "cut_short": cut_short,
            "notes": notes,
            "priority": self._plan.priority,
            "events": list(map(asdict, self._plan.events)),
            "topics": {
                topic: {"received": report.kept + report.dropped, **asdict(report)}
                for topic, report in sorted(self._topics.items())
            },
            "files": sorted(path.name for path in self._folder.iterdir()),
        }
        files.replace_text(self._folder / CLIP_FILE, json.dumps(content, indent=2) + "\n")
        return complete

    def abort(self) -> None:
        self._sink.abort()

    def _report(self, message: Message) -> _TopicReport:
        if message.channel.topic not in self._topics:
            self._topics[message.channel.topic] = _TopicReport(message.channel.type)
        return self._topics[message.channel.topic]
