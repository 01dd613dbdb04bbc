"""How large the video of an output would be, judged by encoding some of its images."""

from collections import defaultdict

from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.clips.video import KEY_FRAME_PERIOD, VideoConverter
from smart_recorder.config.schema import Output
from smart_recorder.core.model import Channel

_SAMPLES = 3


class VideoEstimate:
    def __init__(self, source: Storage, output: Output) -> None:
        self._source = source
        self._converter = VideoConverter(output, source.counts) if output.video else None
        self._times: dict[Channel, list[int]] = defaultdict(list)
        self._bytes: dict[Channel, int] = defaultdict(int)
        self.kept_exact = self._converter.kept_exact if self._converter else {}  # as far as the samples show

    def add(self, channel: Channel, time: int, size: int) -> None:
        """Is told of each message that the converter would get."""
        if self._converter and self._converter.applies_to(channel):
            self._times[channel].append(time)
            self._bytes[channel] += size

    def sizes(self) -> dict[str, tuple[int, int]]:
        """By topic, the bytes of the images that become video, and the bytes of that video."""
        found: dict[str, tuple[int, int]] = {}
        for channel, total in self._bytes.items():
            images, frames = found.get(channel.topic, (0, 0))
            shares = self._shares(channel)
            found[channel.topic] = images + round(total * shares[0]), frames + round(total * shares[1])
        return found

    def _shares(self, channel: Channel) -> tuple[float, float]:
        """Each sample runs from one key frame to the next."""
        assert self._converter
        times = sorted(self._times[channel])
        kept, reached = set(times), times[0]
        seen = images = frames = 0
        for begin in (times[len(times) * number // _SAMPLES] for number in range(_SAMPLES)):
            if begin < reached:
                continue
            reached = begin + KEY_FRAME_PERIOD
            sample = [m for m in self._source.messages(selecting([channel], begin, reached - 1)) if m.time in kept]
            for before, after in zip(sample, list(self._converter.convert(sample)), strict=True):
                seen += len(before.data)
                if after.channel != channel:
                    images, frames = images + len(before.data), frames + len(after.data)
        return images / (seen or 1), frames / (seen or 1)
