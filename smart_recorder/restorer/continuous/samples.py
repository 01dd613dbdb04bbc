"""Takes the samples of `topics.sample` from the spool. After a crash, it takes the same ones again."""

import contextlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from operator import attrgetter
from pathlib import Path

from smart_recorder.clips.sampling import LastSample, Sampler, note_sampled
from smart_recorder.config.schema import Config
from smart_recorder.core import files
from smart_recorder.core.errors import DamageError
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.typed_json import from_json
from smart_recorder.hyperframe.scanner import Frame
from smart_recorder.restorer.spooled_video import VideoChannels
from smart_recorder.spool.index import Segment


@dataclass
class _State:
    """The sampler as it was when the bag was last synced, and the steady time of each topic's last sample."""

    last: dict[str, LastSample]
    times: dict[str, int]
    video: dict[str, list[int]] = field(default_factory=dict)  # the orders of a video topic's samples at that time


class Samples:
    def __init__(self, bag: Path, state_file: Path) -> None:
        self._bag = bag
        self._path = state_file
        self._saved = _State({}, {})
        with contextlib.suppress(DamageError):  # without it, a period may get one sample too many
            self._saved = from_json(_State, files.read_object(state_file))
        self._last, self._times = dict(self._saved.last), dict(self._saved.times)
        self._video_orders = dict(self._saved.video)
        self._video = VideoChannels()
        self._noted: dict[str, float | None] = {}

    def take(self, segment: Segment, frames: Sequence[Frame], config: Config) -> list[Message]:
        """A saved sample is given once more, since the bag tells what it has by counting the messages at a time."""
        sampler = Sampler(config, attrgetter("large"), self._last)
        samples = []
        for frame in frames:
            samples += self._in_frame(segment, frame, sampler)
        self._last = sampler.last
        seconds = {message.channel.topic: sampler.seconds(message.channel) for message in samples}
        if not seconds.items() <= self._noted.items():
            note_sampled(self._bag, seconds)
            self._noted |= seconds
        return samples

    def save(self) -> None:
        """Call it once the samples are durable, and before the spool may lose them."""
        if (state := _State(dict(self._last), dict(self._times), dict(self._video_orders))) != self._saved:
            files.make_folder(self._path.parent)
            files.replace_text(self._path, json.dumps(asdict(state)))
            self._saved = state

    def _in_frame(self, segment: Segment, frame: Frame, sampler: Sampler) -> list[Message]:
        start, end = frame.start + frame.offset, frame.end + frame.offset

        def is_wanted(channel: Channel) -> bool:
            holds_last = channel.topic in self._times and start <= self._times[channel.topic] <= end
            is_needed = holds_last or self._video.may_hold(channel)  # whose headers may come at any time
            return sampler.is_due(channel, end) or (is_needed and sampler.seconds(channel) is not None)

        samples = []
        for message in segment.read(frame, is_wanted):
            topic, time = message.channel.topic, message.time + frame.offset
            is_last = topic in sampler.last and sampler.last[topic].order == message.order
            if self._video.holds(message):
                samples += [message] * self._takes_video(message, time, sampler)
            elif is_last or sampler.takes(message.channel, time, message.order):
                self._times[topic] = time
                samples.append(message)
        return samples

    def _takes_video(self, message: Message, time: int, sampler: Sampler) -> bool:
        topic = message.channel.topic
        orders = self._video_orders.get(topic, [])
        if orders and message.order <= orders[-1]:
            return message.order in orders
        if is_taken := sampler.takes_video(message, time):
            self._video_orders[topic] = [*(orders if time == self._times.get(topic) else ()), message.order]
            self._times[topic] = time
        return is_taken
