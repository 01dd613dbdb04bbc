"""The second pass: writes the kept messages as one bag, or as a run folder."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from smart_recorder.bags.cyber_side_data import without_origin
from smart_recorder.bags.storage import SideData, Storage
from smart_recorder.clips.layout import CLIPS, CONTINUOUS
from smart_recorder.clips.losses import Loss
from smart_recorder.clips.plan import ClipPlan, SteadyEvent, plan_clips
from smart_recorder.clips.selection import Cutter, Selection, visit_lead_ins
from smart_recorder.clips.sinks import Sink, fill, keep_side_data, open_plain, open_sink
from smart_recorder.clips.writer import ClipWriter, Recording, clip_name
from smart_recorder.config.schema import Config
from smart_recorder.core import files
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.units import FOREVER, nanoseconds
from smart_recorder.offline.scan import Scan
from smart_recorder.sources.losses import known_losses


class Layout(ABC):
    """Small topics throughout, and what the selection gives each clip. The methods' times may be a whole stretch."""

    def __init__(self, source: Storage, scan: Scan, config: Config, side_data: SideData) -> None:
        self._source, self._config, self._side_data = source, config, side_data
        self._selection = Selection(plan_clips(map(SteadyEvent, scan.events), nanoseconds(config.max_clip_time)))
        # For each recorded channel, whether it is kept throughout.
        self._channels = {
            channel: config.keeps_small_topics and not scan.topics[channel.topic].large
            for channel in source.counts
            if config.topics.records(channel.topic)
        }

    def keeps(self, channel: Channel, start: int, end: int) -> bool:
        """Whether the output holds such a message at its own time."""
        is_continuous = self._channels.get(channel)
        return is_continuous is not None and (is_continuous or self._selection.keeps(channel, start, end))

    def reads(self, channel: Channel, start: int, end: int) -> bool:
        """Whether `write` has to be given such a message."""
        return self.keeps(channel, start, end)

    @abstractmethod
    def write(self, folder: Path, messages: Iterable[Message]) -> None: ...

    def _write_side_data(self, sink: Sink) -> None:
        for line in keep_side_data(sink, self._side_data):
            self._source.note_not_kept(line)

    def _fill(self, sink: Sink, channels: Iterable[Channel], messages: Iterable[Message]) -> None:
        with ExitStack() as cleanup:
            cleanup.callback(sink.abort)
            self._write_side_data(sink)
            fill(sink, channels, messages)


class MergedBag(Layout):
    """One bag has room for a lead-in at its original times. It also keeps the latched state at the source's end."""

    def __init__(self, source: Storage, scan: Scan, config: Config, side_data: SideData) -> None:
        super().__init__(source, scan, config, side_data)
        times: dict[str, set[int]] = {}

        def note(lead_in: Sequence[Message]) -> None:
            for message in lead_in:
                times.setdefault(message.channel.topic, set()).add(message.time)

        cut = [channel for channel, is_continuous in self._channels.items() if not is_continuous]
        visit_lead_ins(source, cut, [*(plan.begin for plan in self._selection.plans), FOREVER], note)
        self._lead_in_times = {topic: sorted(found) for topic, found in times.items()}

    def keeps(self, channel: Channel, start: int, end: int) -> bool:
        if super().keeps(channel, start, end):
            return True
        times = self._lead_in_times.get(channel.topic, ())
        number = bisect_left(times, start)
        return number < len(times) and times[number] <= end

    def write(self, folder: Path, messages: Iterable[Message]) -> None:
        self._fill(open_sink(folder, folder.name, self._config.output), self._channels, messages)


class ClipFolders(Layout):
    """A run folder, as the live recorder writes it."""

    def reads(self, channel: Channel, start: int, end: int) -> bool:
        is_continuous = self._channels.get(channel)
        return is_continuous is not None and (is_continuous or self._selection.reads(channel, start, end))

    def write(self, folder: Path, messages: Iterable[Message]) -> None:
        source, output, clips = self._source, self._config.output, folder / CLIPS
        files.make_folder(clips)
        known = known_losses(source)

        def losses() -> Iterator[Loss]:
            yield from known
            yield Loss(-FOREVER, FOREVER, notes=[f"the source is damaged: {line}" for line in source.damage])

        recording = Recording(
            begin=source.start,
            end=source.end,
            channels=self._channels,
            losses=losses,
            write_side_data=self._write_side_data,
        )
        with ExitStack() as cleanup:

            def open_clip(plan: ClipPlan) -> ClipWriter:
                name = clip_name(plan, lambda name: (clips / name).exists())
                writer = ClipWriter(clips / name, plan, recording, output)
                cleanup.callback(writer.abort)
                return writer

            cutter = Cutter(self._selection, open_clip)

            def small_messages() -> Iterator[Message]:
                for message in messages:
                    cutter.add(message)
                    if self._channels[message.channel]:
                        yield message
                cutter.finish()

            if self._config.keeps_small_topics:
                small = [channel for channel, is_continuous in self._channels.items() if is_continuous]
                self._fill(open_plain(folder / CONTINUOUS, CONTINUOUS, output), small, small_messages())
            else:
                list(small_messages())
                for name in () if self._selection.plans else without_origin(self._side_data).names():
                    source.note_not_kept(f"{name} is not kept, since there is no clip and no continuous bag")


LAYOUTS: dict[str, type[Layout]] = {"merged": MergedBag, "clips": ClipFolders}
