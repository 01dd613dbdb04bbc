"""Writes one clip, live or offline: its messages, and the manifest that says what it holds."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from smart_recorder.clips.losses import Loss
from smart_recorder.clips.manifest import Manifest, Span, TopicReport, write_manifest
from smart_recorder.clips.plan import ClipPlan
from smart_recorder.clips.selection import retimed
from smart_recorder.clips.sinks import Sink, open_sink
from smart_recorder.config.schema import Output
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.units import SECOND
from smart_recorder.spool.folders import unused_name, utc_name


@dataclass(kw_only=True)
class Recording:
    """What a clip is cut from. It runs from `begin` to `end`, in steady time."""

    begin: int
    end: int
    channels: Iterable[Channel]
    losses: Callable[[], Iterable[Loss]]  # asked last, since reading can find more
    offsets: tuple[int, int] = (0, 0)  # of steady time, at the clip's start and at its end
    write_side_data: Callable[[Sink], None] | None = None


def clip_name(plan: ClipPlan, is_taken: Callable[[str], bool]) -> str:
    first = plan.events[0]
    trigger = re.sub(r"[^A-Za-z0-9_-]", "_", first.trigger)[:64]
    return unused_name(utc_name(first.time, milliseconds=True), f"_{trigger}", is_taken)


class ClipWriter:
    """The clip takes its name from its folder."""

    def __init__(self, folder: Path, plan: ClipPlan, recording: Recording, output: Output) -> None:
        self.is_complete = False
        self._folder, self._plan, self._recording = folder, plan, recording
        self._sink = open_sink(folder, folder.name, output)
        self._topics: dict[str, TopicReport] = {}
        begin, end = max(plan.begin, recording.begin), min(plan.end, recording.end)
        self._covered = Span(begin - recording.offsets[0], end - recording.offsets[1]) if begin <= end else None

    def start(self, lead_in: Sequence[Message]) -> None:
        if self._recording.write_side_data:
            self._recording.write_side_data(self._sink)
        for message in retimed(lead_in, self._covered.begin if self._covered else self._plan.events[0].begin):
            self._sink.write(message)
            self._report(message.channel).latched_copies += 1

    def write(self, message: Message) -> None:
        self._sink.write(message)
        report = self._report(message.channel)
        report.kept += 1
        report.bytes += len(message.data)
        report.last = message.time
        if report.first is None:
            report.first = message.time

    def finish(self) -> None:
        plan = self._plan
        for channel in self._recording.channels:
            if channel.topic not in self._topics:  # it was silent, which is not the same as absent
                self._sink.add_channel(channel)
                self._report(channel)
        self._sink.close()
        losses = [loss for loss in self._recording.losses() if loss.touches(plan.begin, plan.end)]
        self._count(losses)
        notes = list(
            dict.fromkeys([*self._shortfall(), *(note for loss in losses for note in loss.notes_for(plan.end))])
        )
        self.is_complete = not notes and not any(report.dropped or report.lost for report in self._topics.values())
        offset = plan.steady_events[0].offset
        manifest = Manifest(
            name=self._folder.name,
            begin=plan.begin - offset,
            end=plan.end - offset,
            covered=self._covered,
            complete=self.is_complete,
            cut_short=self._recording.end < plan.end,
            notes=notes,
            priority=plan.priority,
            events=plan.events,
            topics=dict(sorted(self._topics.items())),
            files=sorted(path.name for path in self._folder.iterdir()),
        )
        write_manifest(self._folder, manifest)

    def abort(self) -> None:
        self._sink.abort()

    def _report(self, channel: Channel) -> TopicReport:
        if channel.topic not in self._topics:
            self._topics[channel.topic] = TopicReport(type=channel.type)
        return self._topics[channel.topic]

    def _count(self, losses: Iterable[Loss]) -> None:
        for loss in losses:
            for topic, counts in loss.topics.items():
                report = self._topics.setdefault(topic, TopicReport())
                report.dropped += counts.dropped
                report.lost += counts.lost
        for report in self._topics.values():
            report.received = report.kept + report.dropped

    def _shortfall(self) -> list[str]:
        """What the clip lacks because its span reaches beyond the recording."""
        plan, recording, notes = self._plan, self._recording, []
        if recording.begin > plan.begin:
            seconds = (min(recording.begin, plan.end) - plan.begin) / SECOND
            notes.append(f"the first {seconds:.3f} s were not recorded, or are no longer held")
        if recording.end < plan.end:
            seconds = (plan.end - recording.end) / SECOND
            notes.append(f"cut short: the recording stopped {seconds:.3f} s before the span's end")
        return notes
