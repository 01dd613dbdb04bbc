"""Storage other than MCAP, through rosbag2_py."""

import importlib
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from smart_recorder.bags import metadata
from smart_recorder.bags.metadata import FileInfo
from smart_recorder.bags.qos import format_qos
from smart_recorder.core import files
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel, Message

DRAFT_SUFFIX = ".draft"


def load_rosbag2(storage: str, *, to_write: bool) -> Any:
    try:
        rosbag2 = importlib.import_module("rosbag2_py")
    except ImportError:
        raise InputError(
            f"storage '{storage}' needs rosbag2_py, which is not installed; source a ROS 2 that has it, or use mcap"
        ) from None
    known = rosbag2.get_registered_writers() if to_write else rosbag2.get_registered_readers()
    if storage not in known:
        raise InputError(f"rosbag2 has no storage plug-in '{storage}'; it has {', '.join(sorted(known))}")
    return rosbag2


class PluginWriter:
    """rosbag2_py writes whole bags only, so each file is a bag in a draft folder until it is closed."""

    def __init__(self, stem: Path, storage: str) -> None:
        self._rosbag2 = load_rosbag2(storage, to_write=True)
        self._stem = stem
        self._draft = stem.with_name(stem.name + DRAFT_SUFFIX)
        self._writer = self._rosbag2.SequentialWriter()
        options = self._rosbag2.StorageOptions(uri=str(self._draft), storage_id=storage)
        self._call(self._writer.open, options, self._rosbag2.ConverterOptions("", ""))
        files.sync(self._draft)
        files.sync(stem.parent)
        self._takes_ids = hasattr(self._rosbag2.TopicMetadata, "id")  # Jazzy and later
        self.size = 0

    def add_channel(self, channel: Channel) -> None:
        topic = {"name": channel.topic, "type": channel.type, "serialization_format": channel.serialization}
        if self._takes_ids:
            offers = self._rosbag2.to_rclcpp_qos_vector(format_qos(channel.qos), metadata.PORTABLE_VERSION)
            entry = self._rosbag2.TopicMetadata(
                id=0, **topic, offered_qos_profiles=offers, type_description_hash=channel.type_hash
            )
        else:
            entry = self._rosbag2.TopicMetadata(**topic, offered_qos_profiles=format_qos(channel.qos))
        self._call(self._writer.create_topic, entry)

    def write(self, channel: Channel, message: Message) -> None:
        times = (message.time, message.publish_time) if self._takes_ids else (message.time,)
        self._call(self._writer.write, channel.topic, message.data, *times)
        self.size += len(message.data)

    def sync(self) -> None:
        for path in self._draft.iterdir():
            files.sync(path)

    def close(self) -> FileInfo:
        self.abort()
        self.sync()
        (info,) = metadata.load_files(self._draft)
        name = self._stem.name + Path(info.name).suffix
        files.move(self._draft / info.name, self._stem.with_name(name))
        shutil.rmtree(self._draft)
        return replace(info, name=name)

    def abort(self) -> None:
        self._writer = None  # Humble's writer has no close(); its destructor finishes the bag

    def _call(self, method: Any, *arguments: Any) -> None:
        try:
            method(*arguments)
        except RuntimeError as error:  # how rosbag2 reports a full or failing disk
            raise OSError(f"rosbag2 cannot write {self._draft}: {error}") from None
