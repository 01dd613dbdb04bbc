"""The video in a run's segments: its messages, its codec headers, and how far back a clip may need it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from smart_recorder.clips.key_frames import History, Seen, earliest_needed, is_video_message
from smart_recorder.clips.video_stream import VideoStream
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.units import FOREVER
from smart_recorder.hyperframe.scanner import Frame
from smart_recorder.messages.video.packets import may_be_video
from smart_recorder.spool.index import Segment

_MAX_REMEMBERED = 256


def spool_history(segments: Sequence[Segment], pruned: Collection[Segment] = ()) -> History:
    """`pruned` are those of them that are files of the latched cache."""

    def history(topics: Collection[str], begin: int, end: int) -> Iterator[Seen]:
        for segment in segments:
            wanted = {c for c in segment.channels.values() if c.topic in topics and may_be_video(c)}
            for frame in segment.frames if wanted else ():
                if frame.start + frame.offset <= end and begin <= frame.end + frame.offset:
                    for message in segment.read(frame, wanted.__contains__):
                        if begin <= (time := message.time + frame.offset) <= end:
                            yield Seen(message, time, segment in pruned)

    return history


class VideoChannels:
    """Tells video from still pictures by a channel's first message, so that a JPEG camera is not read through."""

    def __init__(self) -> None:
        self._is_video: dict[Channel, bool] = {}

    def may_hold(self, channel: Channel) -> bool:
        return self._is_video.get(channel, True) and may_be_video(channel)

    def holds(self, message: Message) -> bool:
        if message.channel not in self._is_video:
            self._is_video[message.channel] = is_video_message(message)
        return self._is_video[message.channel]


def header_messages(segments: Iterable[Segment], later: Sequence[Segment]) -> list[tuple[Message, Frame]]:
    """Those with the codec headers that are in force at the end of the segments, unless `later` has no use for them."""
    streams: dict[str, VideoStream] = defaultdict(VideoStream)
    video = VideoChannels()
    frames = {}
    for segment in segments:
        for frame in segment.frames if any(map(video.may_hold, segment.channels.values())) else ():
            for message in filter(video.holds, segment.read(frame, video.may_hold)):
                streams[message.channel.topic].add(message, message.time + frame.offset)
                frames[message.order] = frame
    needed = (stream for topic, stream in streams.items() if stream.headers and not _repeats_headers(later, topic))
    return [(header.message, frames[header.message.order]) for stream in needed for header in stream.headers]


def _repeats_headers(segments: Sequence[Segment], topic: str) -> bool:
    """Whether their first key frame has its own. Most have, and then no picture needs to leave a RAM disk."""
    stream = VideoStream()
    for seen in spool_history(segments)({topic}, -FOREVER, FOREVER):
        stream.add(seen.message, seen.time)
        if stream.newest:
            return not stream.newest.lacks_headers
    return False


class VideoReach:
    """Remembers its answers, since pruning asks at every step."""

    def __init__(self) -> None:
        self._known: dict[int, int | None] = {}

    def before(self, segments: Sequence[Segment], time: int) -> int | None:
        """The steady time of the oldest key frame that a clip from `time` on may need, if there is any."""
        if time in self._known:
            return self._known[time]
        topics = {c.topic for segment in segments for c in segment.channels.values() if may_be_video(c)}
        needed = earliest_needed(spool_history(segments), topics, time)
        if any(segment.span and segment.span[1] >= time for segment in segments[-2:]):  # so nothing will be added
            self._known = dict([*self._known.items(), (time, needed)][-_MAX_REMEMBERED:])
        return needed
