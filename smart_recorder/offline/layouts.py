"""The second pass: writes the kept messages as one bag, or as a run folder."""

import itertools
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from smart_recorder.bags.cyber.side_data import without_origin
from smart_recorder.bags.selecting import NEVER, During, wanted_mask
from smart_recorder.bags.storage import Storage
from smart_recorder.checks.carried import Carried
from smart_recorder.checks.judge import Lacks, faults_of_files
from smart_recorder.clips.key_frames import history_of
from smart_recorder.clips.losses import ANY_LARGE_TOPIC, Loss
from smart_recorder.clips.manifest import Span
from smart_recorder.clips.plan import ClipPlan, SteadyEvent, plan_clips
from smart_recorder.clips.sampling import Sampler, Ties, note_sampled, sample_times
from smart_recorder.clips.selection import Cutter, Selection, visit_lead_ins
from smart_recorder.clips.sinks import Sink, fill, keep_side_data, open_plain, open_sink, with_events
from smart_recorder.clips.video import VideoConverter
from smart_recorder.clips.writer import ClipWriter, Recording, clip_name, shortfall, video_findings
from smart_recorder.config.schema import Config
from smart_recorder.core import files
from smart_recorder.core.batch import Batch
from smart_recorder.core.findings import Finding
from smart_recorder.core.model import Channel, Event, Message
from smart_recorder.core.side_data import SideData
from smart_recorder.core.spans import ALWAYS, Spans
from smart_recorder.core.units import FOREVER, SECOND, nanoseconds
from smart_recorder.messages.video.lossy import lossy_topics
from smart_recorder.offline.privacy import SourcePrivacy
from smart_recorder.offline.scan import Scan
from smart_recorder.runs.layout import CLIPS, CONTINUOUS
from smart_recorder.sources.coverage import held_spans
from smart_recorder.sources.losses import known_losses, video_losses

Sieve = Callable[[Batch], NDArray[np.bool_]]


class Layout(ABC):
    """Small topics throughout, samples, and what the selection gives each clip."""

    def __init__(
        self, source: Storage, scan: Scan, config: Config, side_data: SideData, privacy: SourcePrivacy | None = None
    ) -> None:
        self.events = scan.events
        self.kept_exact: dict[str, str] = {}  # why images that were to be video are not; `write` fills it
        self._source, self._config, self._side_data = source, config, with_events(side_data, (), config.output)
        self._privacy = privacy or SourcePrivacy(source, None)
        self._lacks = Lacks(source, scan.timeline, self._privacy.pauses)
        self._large = {name for name, topic in scan.topics.items() if topic.large}
        plans = plan_clips(map(SteadyEvent, scan.events), nanoseconds(config.max_clip_time))
        self._selection = Selection(plans, self._is_large)
        # For each recorded channel, whether it is kept throughout.
        self._channels = {
            channel: config.keeps_small_topics and not scan.topics[channel.topic].large
            for channel in source.counts
            if config.topics.records(channel.topic)
        }
        self.warnings: list[str] = []
        self.video_lead_ins: dict[str, list[Span]] = {}  # those that no clip.json lists
        self._selection.reach_back(
            history_of(source, lambda message: not self._privacy.keeps_out(message.channel, message.time)),
            filter(self._is_cut, self._channels),
            lambda: [*video_losses(source, self._large), *(pause.as_loss() for pause in self._privacy.pauses)],
        )
        self.lossy = lossy_topics(self._channels)  # `write` adds the video that it makes
        sampler = Sampler(config, self._is_large)
        self._sample_times = sample_times(source, self._channels, sampler, self._privacy.keeps_out)
        self._samples = {topic: _moments(time for time, _ in places) for topic, places in self._sample_times.items()}
        self._sampled = {c.topic: sampler.seconds(c) for c in self._channels if self._sample_times.get(c.topic)}
        self.reads = During(self._read_spans)  # the messages that `write` has to be given

    def is_in_clip(self, channel: Channel, time: int) -> bool:
        return self._selection.keeps(channel, time, time)

    def sieve(self) -> Sieve:
        """Says of the messages of each batch in turn whether the output holds them."""
        is_sample, keeps = self._sample_sieve(), During(self._kept_spans)
        return lambda batch: is_sample(batch) | wanted_mask(batch, keeps)

    def _kept_spans(self, channel: Channel) -> Spans:
        """When the output holds its messages at their own times, other than as samples."""
        if channel not in self._channels:
            return NEVER
        return ALWAYS if self._channels[channel] else self._selection.spans(channel)

    def _read_spans(self, channel: Channel) -> Spans:
        return Spans([*self._kept_spans(channel), *self._samples.get(channel.topic, ())])

    @abstractmethod
    def write(self, folder: Path, batches: Iterable[Batch]) -> None: ...

    @abstractmethod
    def _findings(self) -> list[Finding]:
        """Returns what the output lacks, other than what a clip.json says."""

    def carried(self) -> Carried:
        """Call it after `write`, which can find more damage."""
        return Carried.of([*faults_of_files(self._source), *self._findings()], {})

    def _is_large(self, channel: Channel) -> bool:
        return channel.topic in self._large

    def _is_cut(self, channel: Channel) -> bool:
        return True

    def _sample_sieve(self) -> Sieve:
        places, ties = {topic: set(found) for topic, found in self._sample_times.items()}, Ties()
        may_be_sample = During(lambda channel: self._samples.get(channel.topic, NEVER))

        def is_sample(batch: Batch) -> NDArray[np.bool_]:
            mask = wanted_mask(batch, may_be_sample) if places else np.zeros(len(batch), bool)
            doubtful = ((batch.channels[n].topic, time) for n, time in batch.rows[mask][["channel", "time"]].tolist())
            mask[mask] = [ties.place(topic, time) in places[topic] for topic, time in doubtful]
            return mask

        return is_sample

    def _note_video(self, video: VideoConverter) -> None:
        self.kept_exact = video.kept_exact | self.kept_exact
        self.lossy |= lossy_topics(video.converted.values())

    def _fill(
        self, sink: Sink, channels: Iterable[Channel], parts: Iterable[Batch | Message], events: Sequence[Event] = ()
    ) -> None:
        with ExitStack() as cleanup:
            cleanup.callback(sink.abort)
            for line in keep_side_data(sink, with_events(self._side_data, events, self._config.output)):
                self._source.note_not_kept(line)
            fill(sink, channels, parts)


class MergedBag(Layout):
    """One bag has room for a lead-in at its original times. It also keeps the latched state at the source's end."""

    def __init__(
        self, source: Storage, scan: Scan, config: Config, side_data: SideData, privacy: SourcePrivacy | None = None
    ) -> None:
        super().__init__(source, scan, config, side_data, privacy)
        times: dict[str, set[int]] = {}

        def note(lead_in: Sequence[Message]) -> None:
            for message in lead_in:
                times.setdefault(message.channel.topic, set()).add(message.time)

        cut = list(filter(self._is_cut, self._channels))
        with_end = Selection([*self._selection.plans, ClipPlan(FOREVER, FOREVER, [])], self._is_large)
        visit_lead_ins(source, cut, with_end, note)
        for plan in self._selection.plans:
            for start in itertools.chain.from_iterable(self._selection.video_starts(plan).values()):
                note(start.headers)
                self.video_lead_ins.setdefault(start.span.topic, []).append(Span(start.time, start.span.begin))
                at = f"{(start.span.begin - source.start) / SECOND:.3f} s"
                self.warnings += [f"in the span from {at}, {text}" for text in start.notes]
        self._lead_in_times = {topic: _moments(found) for topic, found in times.items()}

    def _is_cut(self, channel: Channel) -> bool:
        return not self._channels[channel]

    def _findings(self) -> list[Finding]:
        selection = self._selection
        kept = {c.topic: ALWAYS if is_continuous else selection.spans(c) for c, is_continuous in self._channels.items()}
        findings = self._lacks.within(lambda topic: kept.get(topic, Spans()), -FOREVER, FOREVER)
        for plan in selection.plans:
            findings += shortfall(plan, *self._source.span)
            findings += video_findings(itertools.chain.from_iterable(selection.video_starts(plan).values()))
        return findings

    def _kept_spans(self, channel: Channel) -> Spans:
        return Spans([*super()._kept_spans(channel), *self._lead_in_times.get(channel.topic, ())])

    def write(self, folder: Path, batches: Iterable[Batch]) -> None:
        if self._sampled:
            holds = self.sieve()
            batches = (batch[holds(batch)] for batch in batches)
        output = self._config.output
        sink = open_sink(folder, folder.name, output)
        if not output.video:
            self._fill(sink, self._channels, batches, self.events)
            note_sampled(folder, self._sampled)
            return
        video = VideoConverter(output, self._channels)

        def converted() -> Iterator[Message]:
            yield from video.convert(itertools.chain.from_iterable(batches))
            for channel in self._channels:  # only now is it known which cameras are silent, and which were replaced
                if video.applies_to(channel) and channel.topic not in video.converted:
                    sink.add_channel(channel)

        self._fill(sink, [c for c in self._channels if not video.applies_to(c)], converted(), self.events)
        self._note_video(video)
        sampled = {video.converted[t].topic: seconds for t, seconds in self._sampled.items() if t in video.converted}
        note_sampled(folder, self._sampled | sampled)


class ClipFolders(Layout):
    """A run folder, as the live recorder writes it."""

    def __init__(
        self, source: Storage, scan: Scan, config: Config, side_data: SideData, privacy: SourcePrivacy | None = None
    ) -> None:
        super().__init__(source, scan, config, side_data, privacy)
        self._clip_names: dict[str, str] = {}  # by the id of an event
        taken: set[str] = set()
        for plan in self._selection.plans:
            taken.add(name := clip_name(plan, taken.__contains__))
            self._clip_names |= {event.id: name for event in plan.events}
        self.events = [replace(event, clip=self._clip_names.get(event.id)) for event in scan.events]

    def _read_spans(self, channel: Channel) -> Spans:
        for_clips = self._selection.read_spans(channel) if channel in self._channels else ()
        return Spans([*super()._read_spans(channel), *for_clips])

    def _findings(self) -> list[Finding]:
        small = {channel.topic for channel, is_continuous in self._channels.items() if is_continuous}
        between = Spans((plan.begin, plan.end) for plan in self._selection.plans).gaps()
        findings = self._lacks.within(lambda topic: between if topic in small else Spans(), -FOREVER, FOREVER)
        return [finding for finding in findings if between.touches(*finding.span) and small]

    def _clip_findings(self, plan: ClipPlan, kept: Callable[[str], Spans]) -> list[Finding]:
        records = self._config.topics.records
        return self._lacks.within(lambda topic: kept(topic) if records(topic) else Spans(), plan.begin, plan.end)

    def write(self, folder: Path, batches: Iterable[Batch]) -> None:
        source, output, clips = self._source, self._config.output, folder / CLIPS
        files.make_folder(clips)
        held = held_spans(source, self._large)
        held = {t: spans for t, spans in held.items() if t == ANY_LARGE_TOPIC or self._config.topics.records(t)}
        known = [*known_losses(source, held), *(pause.as_loss() for pause in self._privacy.pauses)]

        def losses() -> Iterator[Loss]:
            yield from known
            yield Loss(-FOREVER, FOREVER, notes=[f"the source is damaged: {line}" for line in source.damage])

        recording = Recording(
            begin=source.start,
            end=source.end,
            channels=self._channels,
            losses=losses,
            findings=self._clip_findings,
            side_data=self._side_data,
            note_not_kept=source.note_not_kept,
            absent_large_topics=held.keys(),
        )
        converters: list[VideoConverter] = []
        with ExitStack() as cleanup:

            def open_clip(plan: ClipPlan) -> ClipWriter:
                writer = ClipWriter(
                    clips / self._clip_names[plan.events[0].id], plan, self._selection, recording, output
                )
                cleanup.callback(writer.abort)
                if writer.video:
                    converters.append(writer.video)
                return writer

            cutter, is_sample = Cutter(self._selection, open_clip), self._sample_sieve()

            def small_messages() -> Iterator[Batch]:
                for batch in batches:
                    cutter.add_batch(batch)
                    yield batch[batch.mask(self._channels.get) | is_sample(batch)]
                cutter.finish()

            if self._config.keeps_small_topics or self._sampled:
                small = [c for c, is_continuous in self._channels.items() if is_continuous or c.topic in self._sampled]
                self._fill(open_plain(folder / CONTINUOUS, CONTINUOUS, output), small, small_messages())
                note_sampled(folder / CONTINUOUS, self._sampled)
            else:
                deque(small_messages(), maxlen=0)
                for name in () if self._selection.plans else without_origin(self._side_data).names():
                    source.note_not_kept(f"{name} is not kept, since there is no clip and no continuous bag")
        for video in converters:
            self._note_video(video)


def _moments(times: Iterable[int]) -> Spans:
    return Spans((time, time) for time in times)


LAYOUTS: dict[str, type[Layout]] = {"merged": MergedBag, "clips": ClipFolders}
