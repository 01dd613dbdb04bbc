"""The second pass: writes the kept messages as one bag, or as a run folder."""

from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

from smart_recorder.bags.storage import Storage
from smart_recorder.clips.latched import LatchedStore
from smart_recorder.clips.layout import CLIPS, CONTINUOUS
from smart_recorder.clips.plan import ClipPlan, SteadyEvent, plan_clips
from smart_recorder.clips.sinks import fill, open_bag, open_sink
from smart_recorder.clips.writer import ClipWriter, clip_name, describe_shortfall
from smart_recorder.config.schema import Config
from smart_recorder.core import files
from smart_recorder.core.model import Event, Message
from smart_recorder.core.units import FOREVER, nanoseconds
from smart_recorder.offline.selection import Selection


def write_merged(folder: Path, messages: Iterable[Message], selection: Selection, config: Config) -> None:
    fill(open_sink(folder, folder.name, config.output), selection.channels, messages)


def write_clips(
    folder: Path,
    messages: Iterable[Message],
    selection: Selection,
    config: Config,
    source: Storage,
    events: Sequence[Event],
) -> None:
    with ExitStack() as cleanup:
        clips = _Clips(
            folder / CLIPS, plan_clips(map(SteadyEvent, events), nanoseconds(config.max_clip_time)), config, source
        )
        cleanup.callback(clips.abort)
        continuous = open_bag(folder / CONTINUOUS, CONTINUOUS, config.output) if config.keeps_small_topics else None
        if continuous:
            cleanup.callback(continuous.abort)
        for message in messages:
            clips.write(message)
            if message.channel in selection.latched:
                clips.store.add(message)
            if continuous and message.channel in selection.continuous:
                continuous.write(message)
        clips.reach(FOREVER)
        if continuous:
            continuous.close()


class _Clips:
    def __init__(self, folder: Path, plans: list[ClipPlan], config: Config, source: Storage) -> None:
        files.make_folder(folder)
        self.store = LatchedStore()
        self._folder, self._config, self._source = folder, config, source
        self._waiting = deque(plans)
        self._open: deque[tuple[ClipPlan, ClipWriter]] = deque()

    def write(self, message: Message) -> None:
        self.reach(message.time)
        for _, writer in self._open:
            writer.write(message)

    def reach(self, time: int) -> None:
        """The plans both begin and end in order."""
        while True:
            if self._open and self._open[0][0].end < time:
                self._finish(*self._open.popleft())
            elif self._waiting and self._waiting[0].begin <= time:
                plan = self._waiting.popleft()
                name = clip_name(plan, lambda name: (self._folder / name).exists())
                self._open.append((plan, ClipWriter(self._folder / name, name, plan, self._config.output)))
                self._open[-1][1].carry(self.store.copies(plan.begin))
            else:
                return

    def abort(self) -> None:
        for _, writer in self._open:
            writer.abort()

    def _finish(self, plan: ClipPlan, writer: ClipWriter) -> None:
        begin, end = max(plan.begin, self._source.start), min(plan.end, self._source.end)
        notes = describe_shortfall(plan, begin, end) + [
            f"the source is damaged: {line}" for line in self._source.damage
        ]
        writer.finish(covered=(begin, end), cut_short=end < plan.end, notes=notes)
