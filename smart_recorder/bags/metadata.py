"""A bag's metadata.yaml."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from smart_recorder.bags.qos import format_qos
from smart_recorder.core import files
from smart_recorder.core.errors import DamageError
from smart_recorder.core.model import Channel
from smart_recorder.core.side_data import SideData

FILE_NAME = "metadata.yaml"
_ROOT = "rosbag2_bagfile_information"
PORTABLE_VERSION = 8  # version 9 changed the QoS to a form that Humble cannot read
_HYPERFRAME = "hyperframe"


@dataclass
class FileInfo:
    """One finished storage file. `topics` pairs each `topic_metadata` entry with its number of messages."""

    name: str
    storage: str
    start: int
    end: int
    topics: list[tuple[dict[str, Any], int]]
    version: int = PORTABLE_VERSION


def topic_entry(channel: Channel) -> dict[str, Any]:
    return {
        "name": channel.topic,
        "type": channel.type,
        "serialization_format": channel.serialization,
        "offered_qos_profiles": format_qos(channel.qos),
        "type_description_hash": channel.type_hash,
    }


def archive_info(counts: Mapping[Channel, int], span: tuple[int, int]) -> FileInfo:
    """Lists a folder of hyperframes as one file, `.`, since only a reader of the whole can tell what is missing."""
    firsts: dict[tuple[str, str], Channel] = {}
    totals: dict[Channel, int] = {}
    for channel, count in counts.items():
        first = firsts.setdefault((channel.topic, channel.type), channel)
        totals[first] = totals.get(first, 0) + count
    return FileInfo(".", _HYPERFRAME, *span, [(topic_entry(channel), count) for channel, count in totals.items()])


def is_of_archive(folder: Path) -> bool:
    """Reads only the first lines, since parsing the metadata of a long run takes seconds."""
    with (folder / FILE_NAME).open("rb") as file:
        return f"storage_identifier: {_HYPERFRAME}\n".encode() in file.read(256)


def load(folder: Path) -> dict[str, Any]:
    """Empty if the bag has none."""
    path = folder / FILE_NAME
    if not path.exists():
        return {}
    try:
        return dict(yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))[_ROOT])
    except (yaml.YAMLError, KeyError, TypeError, ValueError):
        raise DamageError(f"{path} is not rosbag2 metadata") from None


def load_side_data(folder: Path) -> SideData:
    path = folder / FILE_NAME
    return parse_side_data(path.read_bytes()) if path.exists() else SideData()


def parse_side_data(text: str | bytes) -> SideData:
    """`custom_data` and `ros_distro`, of a metadata.yaml or of the copy that rosbag2 puts into a storage file."""

    def entries(node: yaml.Node | None) -> dict[str, yaml.Node]:
        pairs = node.value if isinstance(node, yaml.MappingNode) else ()
        return {key.value: value for key, value in pairs if isinstance(key, yaml.ScalarNode)}

    try:
        top = entries(yaml.compose(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
    except (yaml.YAMLError, ValueError):
        return SideData()
    info = entries(top[_ROOT]) if _ROOT in top else top
    distro = info.get("ros_distro")
    return SideData(
        custom_data={key: _as_written(node) for key, node in entries(info.get("custom_data")).items()},
        ros_distro=distro.value if isinstance(distro, yaml.ScalarNode) and not distro.tag.endswith(":null") else "",
    )


def _as_written(node: yaml.Node) -> object:
    """To rosbag2 every value is text, so `1.10` must not become 1.1, nor `007` 7. A list or a map becomes its YAML."""
    if not isinstance(node, yaml.ScalarNode):
        return yaml.serialize(node).strip()
    if not node.tag.endswith(":str"):
        with suppress(ValueError, RecursionError):
            if json.dumps(value := json.loads(node.value)) == node.value:
                return value
    return node.value


def load_files(folder: Path) -> list[FileInfo]:
    """The files of a bag that we wrote, or of any bag with a single file."""
    info = load(folder)
    topics = info.get("topics_with_message_count", [])
    found = []
    for file in info.get("files", []):
        counts = file["topic_counts"].split() if "topic_counts" in file else [t["message_count"] for t in topics]
        start = file["starting_time"]["nanoseconds_since_epoch"]
        present = [(t["topic_metadata"], int(n)) for t, n in zip(topics, counts, strict=True) if n != "-"]
        end = start + file["duration"]["nanoseconds"]
        found.append(
            FileInfo(Path(file["path"]).name, info["storage_identifier"], start, end, present, info["version"])
        )
    return found


def store_files(folder: Path, infos: list[FileInfo], side_data: SideData | None = None) -> None:
    files.replace_text(folder / FILE_NAME, format_files(infos, side_data, root=_ROOT))


def format_files(infos: list[FileInfo], side_data: SideData | None, *, root: str = "") -> str:
    """Each file gets a key of ours, `topic_counts`, so that one can be removed without reading the others."""
    entries = {(entry["name"], entry["type"]): entry for info in infos for entry, _ in info.topics}
    counts = [{(entry["name"], entry["type"]): count for entry, count in info.topics} for info in infos]
    filled = [info for info, count in zip(infos, counts, strict=True) if any(count.values())] or infos
    content = {
        "version": infos[0].version,
        "storage_identifier": infos[0].storage,
        **_span(min(info.start for info in filled), max(info.end for info in filled)),
        "message_count": sum(sum(count.values()) for count in counts),
        "topics_with_message_count": [
            {"topic_metadata": entry, "message_count": sum(count.get(key, 0) for count in counts)}
            for key, entry in entries.items()
        ],
        "compression_format": "",
        "compression_mode": "",
        "relative_file_paths": [info.name for info in infos],
        "files": [
            {
                "path": info.name,
                **_span(info.start, info.end),
                "message_count": sum(count.values()),
                "topic_counts": " ".join(str(count.get(key, "-")) for key in entries),
            }
            for info, count in zip(infos, counts, strict=True)
        ],
        "custom_data": (side_data.custom_data or None) if side_data else None,
        "ros_distro": side_data.ros_distro if side_data else "",
    }
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return yaml.dump({root: content} if root else content, Dumper=dumper, sort_keys=False, width=1 << 30)


def _span(start: int, end: int) -> dict[str, Any]:
    return {"starting_time": {"nanoseconds_since_epoch": start}, "duration": {"nanoseconds": end - start}}
