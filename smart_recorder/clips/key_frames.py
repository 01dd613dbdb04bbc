"""Finds the key frame and the codec headers that a span of a video topic needs. docs/spec/video.md has the rules."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from smart_recorder.bags.storage import Storage
from smart_recorder.clips.losses import Loss
from smart_recorder.clips.pauses import is_pausable
from smart_recorder.clips.video_stream import Entry, VideoStream
from smart_recorder.core.model import Message
from smart_recorder.core.topics import covers
from smart_recorder.core.units import FOREVER, SECOND
from smart_recorder.messages.video.bitstreams import Picture
from smart_recorder.messages.video.packets import is_video, may_be_video, video_packet

REACH = 30 * SECOND
_LOOK_BACKS = 3 * SECOND, REACH  # most streams need only the first, which spares reading the rest


class Seen(NamedTuple):
    """`time` is steady time. Of a pruned segment, only the messages with headers are left."""

    message: Message
    time: int
    is_pruned: bool = False


# Gives the messages that may be video, of these topics, from one steady time to another.
History = Callable[[Collection[str], int, int], Iterator[Seen]]


class TopicSpan(NamedTuple):
    topic: str
    begin: int
    end: int


@dataclass(frozen=True)
class VideoStart:
    """Where decoding of a span starts: at the steady time `time`, after `skip` messages of that time."""

    span: TopicSpan
    time: int
    skip: int = 0
    headers: tuple[Message, ...] = ()  # to be copied in front of it
    offset: int = 0  # of steady time
    notes: tuple[str, ...] = ()  # why the span's first pictures may not decode
    lacks_headers: bool = False


def history_of(source: Storage, keeps: Callable[[Message], bool] = lambda _: True) -> History:
    def history(topics: Collection[str], begin: int, end: int) -> Iterator[Seen]:
        wanted = {channel for channel in source.counts if channel.topic in topics and may_be_video(channel)}
        found = source.messages(lambda channel, first, last: first <= end and begin <= last and channel in wanted)
        return (Seen(message, message.time) for message in found if keeps(message))

    return history


def is_video_message(message: Message) -> bool:
    """Also one that cannot be read, if its type holds nothing else."""
    return is_video(message.channel) or video_packet(message) is not None


def holds_video(history: History, span: TopicSpan) -> bool:
    """Its first message decides, so that a JPEG camera is not read through."""
    first = next(history({span.topic}, span.begin, span.end), None)
    return first is not None and is_video_message(first.message)


def find_starts(history: History, spans: Iterable[TopicSpan], losses: Callable[[], Iterable[Loss]]) -> list[VideoStart]:
    """One for each span that holds video."""
    together: dict[int, list[TopicSpan]] = defaultdict(list)
    for span in dict.fromkeys(spans):
        if holds_video(history, span):
            together[span.begin].append(span)
    known = list(losses()) if together else []
    starts: dict[TopicSpan, VideoStart] = {}
    for begin, pending in together.items():
        for look_back in _LOOK_BACKS:
            starts |= _search(history, pending, begin - look_back, known)
            pending = [span for span in pending if starts[span].notes]
    starts |= _search(history, [span for span, start in starts.items() if start.lacks_headers], -FOREVER, known)
    return list(starts.values())


def earliest_needed(history: History, topics: Iterable[str], time: int) -> int | None:
    """No span that begins at `time` or later reaches further back than this. None if there is no video."""
    video = (topic for topic in topics if holds_video(history, TopicSpan(topic, time - REACH, FOREVER)))
    return min((_last_entry(history, topic, time) for topic in video), default=None)


def _last_entry(history: History, topic: str, time: int) -> int:
    for look_back in _LOOK_BACKS:
        stream = VideoStream()
        for seen in history({topic}, time - look_back, time - 1):
            stream.add(seen.message, seen.time)
        if stream.ready:
            return stream.ready.time
    return time - REACH if stream.newest else time


def _search(
    history: History, spans: Sequence[TopicSpan], since: int, losses: Sequence[Loss]
) -> dict[TopicSpan, VideoStart]:
    searches = [_Search(span, losses) for span in sorted(spans, key=attrgetter("begin"))]
    waiting, active = deque(searches), list[_Search]()
    streams = {span.topic: VideoStream() for span in spans}
    for message, time, is_pruned in history(streams, since, max(span.end for span in spans)) if spans else ():
        stream = streams[message.channel.topic]
        picture = stream.add(message, time)
        if is_pruned:
            stream.interrupt()
            continue
        while waiting and waiting[0].span.begin <= time:
            active.append(waiting.popleft())
        for search in active:
            if search.span.topic == message.channel.topic and time <= search.span.end and picture is not Picture.NONE:
                search.see(stream, picture, time, time - message.time)
        active = [search for search in active if not search.is_done and time <= search.span.end]
        if not active and not waiting:
            break
    return {search.span: search.result() for search in searches}


class _Search:
    """Sees the pictures of a span until it knows their entry. If the first has none, it takes the next one."""

    def __init__(self, span: TopicSpan, losses: Sequence[Loss]) -> None:
        self.span, self.is_done = span, False
        self._losses = losses
        self._first: int | None = None  # the time of the span's first picture
        self._offset = 0
        self._entry: Entry | None = None
        self._if_leading: Entry | None = None
        self._fault = ""

    def see(self, stream: VideoStream, picture: Picture, time: int, offset: int) -> None:
        if self._first is None:
            self._first, self._offset, self._if_leading = time, offset, stream.ready
            is_undecided = stream.open is not None and picture is not Picture.LEADING
            self._choose(stream.open if is_undecided else stream.ready)
            self.is_done = not is_undecided and not self._fault
        elif not self._fault and picture is not Picture.PART:
            if picture is Picture.LEADING:
                self._choose(self._if_leading)
            self.is_done = not self._fault
        if self._fault and stream.newest and stream.newest.time >= self.span.begin:
            self._entry, self._offset, self.is_done = stream.newest, offset, True

    def result(self) -> VideoStart:
        span, entry = self.span, self._entry
        faults = [self._fault] if self._fault else []
        if entry is None:
            return VideoStart(span, span.begin, notes=self._worded(faults))
        headers = [h.message for h in entry.headers if not (h.has_picture and self._is_paused(h.time, entry.time))]
        if entry.lacks_headers:
            faults.append("its codec headers were not recorded")
        elif len(headers) < len(entry.headers):
            faults.append("its codec headers were last sent with a picture from before a pause")
        if entry.time < span.begin and any(self._costs_frames(loss, entry.time) for loss in self._losses):
            faults.append("frames may be missing between its key frame and the span")
        notes = self._worded(faults)
        return VideoStart(span, entry.time, entry.skip, tuple(headers), self._offset, notes, entry.lacks_headers)

    def _choose(self, entry: Entry | None) -> None:
        if entry is None or entry.time < self.span.begin - REACH:
            self._fault = f"no key frame was found in the {REACH // SECOND} s before the span"
        elif entry.time < self.span.begin and self._is_paused(entry.time, self._first or self.span.begin):
            self._fault = "its last key frame is from before a pause"
        self._entry = None if self._fault else entry

    def _is_paused(self, begin: int, end: int) -> bool:
        topic = self.span.topic
        pauses = (loss for loss in self._losses if loss.paused and loss.touches(begin, end))
        return is_pausable(topic) and any(covers(topic, pause.paused) for pause in pauses)

    def _costs_frames(self, loss: Loss, since: int) -> bool:
        topic = self.span.topic
        if loss.paused or not loss.touches(since, self.span.begin - 1):
            return False
        return topic in loss.topics or any(topic in loss.about.get(note, [topic]) for note in loss.notes)

    def _worded(self, faults: Iterable[str]) -> tuple[str, ...]:
        return tuple(f"the video on {self.span.topic} may not play from its first frame: {fault}" for fault in faults)
