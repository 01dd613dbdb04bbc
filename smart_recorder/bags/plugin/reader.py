"""Reads a storage file of any other kind through rosbag2_py."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from smart_recorder.bags.batching import batched
from smart_recorder.bags.plugin.writer import load_rosbag2
from smart_recorder.bags.qos import parse_qos
from smart_recorder.bags.storage import Select, Storage, everything
from smart_recorder.core.batch import Batch
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel, Message


class PluginReader(Storage):
    """`topics` are the `topic_metadata` entries of the bag, since the bindings do not expose QoS values."""

    def __init__(self, path: Path, storage: str, topics: list[dict[str, Any]]) -> None:
        super().__init__(path)
        self._rosbag2, self._storage = load_rosbag2(storage, to_write=False), storage
        reader = self._open()
        stored: list[Any] = getattr(reader, "get_all_message_definitions", list)()  # Jazzy and later
        definitions = {
            d.topic_type: (d.encoded_message_definition, d.encoding) for d in stored if d.encoding != "unknown"
        }
        offers = {topic["name"]: parse_qos(topic.get("offered_qos_profiles")) for topic in topics}
        self._channels = {
            topic.name: (
                Channel(
                    topic.name,
                    topic.type,
                    *definitions.get(topic.type, ("", "")),
                    type_hash=getattr(topic, "type_description_hash", ""),
                    qos=offers.get(topic.name, ()),
                    serialization=topic.serialization_format,
                )
            )
            for topic in reader.get_all_topics_and_types()
        }
        self.counts.update(dict.fromkeys(self._channels.values(), 0))
        for message in self.messages():
            self.counts[message.channel] += 1
            self._cover(message.time, message.time)

    def batches(self, select: Select = everything) -> Iterator[Batch]:
        return batched(self._messages(select))

    def _messages(self, select: Select) -> Iterator[Message]:
        reader, time = self._open(), 0
        try:
            while reader.has_next():
                topic, data, time = reader.read_next()
                if select(self._channels[topic], time, time):
                    yield Message(self._channels[topic], time, data, time)
        except RuntimeError as error:
            self._report(f"after time {time}", error)

    def _open(self) -> Any:
        reader = self._rosbag2.SequentialReader()
        try:
            options = self._rosbag2.StorageOptions(uri=str(self.path), storage_id=self._storage)
            reader.open(options, self._rosbag2.ConverterOptions("", ""))
        except RuntimeError as error:
            raise InputError(f"rosbag2 cannot open {self.path}: {error}") from None
        return reader
