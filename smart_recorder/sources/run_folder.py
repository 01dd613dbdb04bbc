"""A run folder as one stream: each message once, and a clip's copies only where the run lacks the original."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from smart_recorder.bags.storage import Joined, Select, Storage, everything, merge_batches
from smart_recorder.clips.latched import LatchedStore
from smart_recorder.clips.layout import CLIP_FILE
from smart_recorder.clips.manifest import KeptSpan, Manifest, read_manifest
from smart_recorder.clips.sampling import sampled_topics
from smart_recorder.clips.video_stream import VideoStream
from smart_recorder.core.errors import Error, raise_if_out_of_memory
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.units import FOREVER
from smart_recorder.runs.layout import CONTINUOUS
from smart_recorder.runs.walker import find_clips
from smart_recorder.sources.video_overlaps import superseded_video

_Copy = tuple[int, str, int, int]  # the number of its bag, its topic, its time, and its number among such copies


class RunFolder(Joined):
    """Its `counts` include what the bags hold twice."""

    def __init__(self, path: Path, open_bag: Callable[[Path], Storage]) -> None:
        parts = []
        notes: list[str] = []
        self.manifests: dict[Path, Manifest] = {}
        self.continuous_spans: Sequence[tuple[int, int]] | None = None  # set by whoever knows that the bag has gaps
        self._searched_topics: set[str] = set()
        self._needed_copies: set[_Copy] = set()
        for folder in (*find_clips(path, notes.append), *path.glob(f"{CONTINUOUS}/")):
            try:
                if folder.name != CONTINUOUS:
                    notes += self._read_manifest(folder)
                if any(folder.iterdir()):
                    parts.append(open_bag(folder))
            except NotADirectoryError:
                continue
            except (Error, OSError) as error:
                raise_if_out_of_memory(error)
                notes.append(f"{folder}: left out: {error}")
        super().__init__(path, parts)
        self.damage += notes
        self._superseded = superseded_video({p.path: self.manifests[p.path] for p in parts if p.path in self.manifests})
        self.continuous_topics = {c.topic for part in parts if part.path.name == CONTINUOUS for c in part.counts}
        self.continuous_topics.difference_update(sampled_topics(path / CONTINUOUS))

    def messages(self, select: Select = everything) -> Iterator[Message]:
        """Equal messages at one time count as often as the bag that has the most of them."""
        self._find_needed_copies({c.topic for c in self.counts if select(c, -FOREVER, FOREVER)})
        time, first = None, 0
        moment: list[Message] = []
        for message in merge_batches((part.start, partial(self._own, n, select)) for n, part in enumerate(self.parts)):
            if message.time != time:
                time, first, moment, given = message.time, message.order, [], None
            if message.order == first:  # the common case, which needs no look at the bytes
                moment.append(message)
                yield message
                continue
            if given is None:
                given, seen = Counter((m.channel.topic, m.data) for m in moment), Counter[object]()
            key = message.channel.topic, message.data
            seen[message.order, key] += 1
            if seen[message.order, key] > given[key]:
                given[key] += 1
                yield message

    def sizes(self, select: Select = everything, *, exact: bool = True) -> Iterator[tuple[Channel, int, int]]:
        return Storage.sizes(self, select)

    def _read_manifest(self, clip: Path) -> list[str]:
        """Returns the damage. The clip's messages can be read all the same."""
        try:
            if manifest := read_manifest(clip):
                self.manifests[clip] = manifest
                return []
        except Error as error:
            return [str(error)]
        return [f"{clip / CLIP_FILE} is missing"]

    def _own(self, number: int, select: Select) -> Iterator[Message]:
        """With the bag's number as their `order`."""
        superseded = self._superseded.get(self.parts[number].path)
        for (channel, time, data, publish_time, _), copy in self._with_copies(number, select):
            if superseded and channel.topic in superseded and superseded[channel.topic].touches(time, time):
                continue
            if copy is None or copy in self._needed_copies:
                yield Message(channel, time, data, publish_time, number)

    def _with_copies(self, number: int, select: Select) -> Iterator[tuple[Message, _Copy | None]]:
        """A bag's messages, and for a copy which one it is."""
        part = self.parts[number]
        manifest = self.manifests.get(part.path)
        left = _copies_in(manifest, part.start) if manifest else Counter()
        times = {time for _, time in left}
        for message in part.messages(select):
            if message.time in times and left[key := (message.channel.topic, message.time)] > 0:
                left[key] -= 1
                yield message, (number, *key, left[key])
            else:
                yield message, None

    def _find_needed_copies(self, topics: set[str]) -> None:
        """A large map is in no other place, and neither is a small one once retention has taken its file."""
        copied = {
            t for manifest in self.manifests.values() for t, report in manifest.topics.items() if report.latched_copies
        }
        video = {topic for manifest in self.manifests.values() for topic, _ in manifest.header_copies()}
        if not (topics := (topics & (copied | video)) - self._searched_topics):
            return
        self._searched_topics |= topics
        state, copies = LatchedStore(), {}
        streams: dict[str, VideoStream] = defaultdict(VideoStream)

        def load(number: int) -> Iterator[Message]:
            for message, copy in self._with_copies(number, lambda channel, *_: channel.topic in topics):
                if copy:
                    copies[id(message)] = copy
                yield message

        for message in merge_batches((part.start, partial(load, n)) for n, part in enumerate(self.parts)):
            copy = copies.pop(id(message), None)
            stream = streams[message.channel.topic] if message.channel.topic in video else None
            if copy and (stream.holds(message) if stream else state.holds(message)):
                continue
            if copy:
                self._needed_copies.add(copy)
            if stream:
                stream.add(message, message.time)
            else:
                state.add(message)


def _copies_in(manifest: Manifest, first_time: int) -> Counter[tuple[str, int]]:
    """How many copies of latched messages and codec headers a clip has of each topic at each time."""
    start, copies = manifest.covered.begin if manifest.covered else first_time, Counter[tuple[str, int]]()
    for topic, report in manifest.topics.items():
        for span in manifest.kept_spans.get(topic) or [KeptSpan(start, start, report.latched_copies)]:
            copies[topic, span.begin] += span.latched_copies
    return copies + manifest.header_copies()
