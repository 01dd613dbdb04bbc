"""A run folder as one stream: each message once, without the clips' latched copies."""

import glob
import json
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from smart_recorder.bags.storage import Joined, Select, Storage, everything, merge_batches
from smart_recorder.clips.layout import CLIP_FILE, CLIPS, CONTINUOUS, EVENTS_FILE
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel, Message


def is_run_folder(path: Path) -> bool:
    return (path / CONTINUOUS).is_dir() or ((path / CLIPS).is_dir() and (path / EVENTS_FILE).exists())


class RunFolder(Joined):
    """Its `counts` include what the bags hold twice."""

    def __init__(self, path: Path, open_bag: Callable[[Path], Storage]) -> None:
        parts, notes = [], []
        self._copies: list[Counter[str]] = []
        for folder in (*sorted(filter(_is_clip, path.glob(f"{CLIPS}/[!.]*/"))), *path.glob(f"{CONTINUOUS}/")):
            try:
                copies = Counter[str]() if folder.name == CONTINUOUS else _latched_copies(folder)
                if any(folder.iterdir()):
                    parts.append(open_bag(folder))
                    self._copies.append(copies)
            except NotADirectoryError:
                continue
            except (InputError, OSError, ValueError, KeyError) as error:
                notes.append(f"{folder}: left out: {error}")
        super().__init__(path, parts)
        self.damage += notes
        self.continuous_topics = {c.topic for part in parts if part.path.name == CONTINUOUS for c in part.counts}

    def has_clip_at(self, time: int) -> bool:
        return any(part.start <= time <= part.end for part in self.parts if part.path.name != CONTINUOUS)

    def messages(self, select: Select = everything) -> Iterator[Message]:
        """Equal messages at one time count as often as the bag that has the most of them."""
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

    def sizes(self) -> Iterator[tuple[Channel, int, int]]:
        return Storage.sizes(self)

    def _own(self, number: int, select: Select) -> Iterator[Message]:
        """With the bag's number as their `order`."""
        part, copies = self.parts[number], self._copies[number].copy()
        for channel, time, data, publish_time, _ in part.messages(select):
            if time == part.start and copies[channel.topic] > 0:
                copies[channel.topic] -= 1
            else:
                yield Message(channel, time, data, publish_time, number)


def _is_clip(folder: Path) -> bool:
    """Whole or damaged. What users make of a clip often lands beside it, as `post_process` does by default."""
    if (folder / CLIP_FILE).exists():
        return True
    return any(folder.glob(f"{glob.escape(folder.name)}_[0-9]*")) and not (folder / EVENTS_FILE).exists()


def _latched_copies(clip: Path) -> Counter[str]:
    topics = json.loads((clip / CLIP_FILE).read_bytes())["topics"]
    return Counter({topic: report["latched_copies"] for topic, report in topics.items()})
