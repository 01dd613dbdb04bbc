"""Gives channels the QoS that only a bag's metadata.yaml lists."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from smart_recorder.bags.qos import parse_qos
from smart_recorder.bags.storage import Select, Storage, Wrapper, everything
from smart_recorder.core.model import Channel, Message


def with_listed_qos(storage: Storage, topics: list[dict[str, Any]]) -> Storage:
    """`topics` are the `topic_metadata` entries. A storage file that has a QoS of its own is trusted."""
    listed = {topic["name"]: topic.get("offered_qos_profiles") for topic in topics}
    completed = {}
    for channel in storage.counts:
        try:
            if not channel.qos and (qos := parse_qos(listed.get(channel.topic))):
                completed[channel] = replace(channel, qos=qos)
        except ValueError:
            storage.note_not_kept(f"the QoS of {channel.topic} is not in rosbag2's form, and is left out")
    return _ListedQos(storage, completed) if completed else storage


class _ListedQos(Wrapper):
    def __init__(self, inner: Storage, completed: dict[Channel, Channel]) -> None:
        super().__init__(inner.path, inner)
        self._channels = {channel: completed.get(channel, channel) for channel in inner.counts}
        self.counts = Counter()
        for channel, count in inner.counts.items():
            self.counts[self._channels[channel]] += count

    def messages(self, select: Select = everything) -> Iterator[Message]:
        channels = self._channels
        for message in self._inner.messages(lambda channel, start, end: select(channels[channel], start, end)):
            yield message._replace(channel=channels[message.channel])

    def sizes(self, select: Select = everything, *, exact: bool = True) -> Iterator[tuple[Channel, int, int]]:
        sizes = self._inner.sizes(lambda channel, start, end: select(self._channels[channel], start, end), exact=exact)
        return ((self._channels[channel], time, size) for channel, time, size in sizes)
