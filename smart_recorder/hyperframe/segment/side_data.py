"""An archive's side data: a key of the segment record, and a file beside the segments for each attachment."""

import json
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from smart_recorder.core import files
from smart_recorder.core.errors import InputError
from smart_recorder.core.side_data import Attachment, Metadata, SideData, read_pieces
from smart_recorder.hyperframe.layout import MAX_RECORD

SIDE_DATA = "side_data"  # the key in a segment record

_MAX_SIZE = MAX_RECORD // 2
_ATTACHMENT_KEYS = {"name": str, "media_type": str, "log_time": int, "create_time": int, "size": int, "crc": int}
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, OverflowError)


def _file_name(number: int) -> str:
    """Never the attachment's own name, which could be any path."""
    return f"attachment_{number:04d}.bin"


def store_side_data(folder: Path, side_data: SideData) -> dict[str, Any]:
    """Writes the attachments, and returns the value for the segment record."""
    stored = _describe(side_data)
    if (size := len(json.dumps(stored))) > _MAX_SIZE:
        raise InputError(f"the metadata takes {size} bytes, which is over an archive's limit of {_MAX_SIZE}")
    for number, attachment in enumerate(side_data.attachments):
        with (folder / _file_name(number)).open("xb") as file:
            file.writelines(attachment.read())
            file.flush()
            files.sync_open(file)
    return stored


def _describe(side_data: SideData) -> dict[str, Any]:
    return {
        "metadata": [record._asdict() for record in side_data.metadata],
        "attachments": [{key: getattr(entry, key) for key in _ATTACHMENT_KEYS} for entry in side_data.attachments],
        "channel_metadata": side_data.channel_metadata,
        "custom_data": side_data.custom_data,
        "ros_distro": side_data.ros_distro,
    }


def load_side_data(folder: Path, stored: Any, report: Callable[[str, str], None]) -> SideData:
    """Leaves out, and reports, an attachment whose file is missing or altered."""
    try:
        side_data = SideData(
            metadata=[Metadata(str(record["name"]), _texts(record["values"])) for record in stored["metadata"]],
            channel_metadata={topic: _texts(values) for topic, values in stored["channel_metadata"].items()},
            custom_data=dict(stored["custom_data"]),
            ros_distro=str(stored["ros_distro"]),
        )
        entries = [{key: kind(entry[key]) for key, kind in _ATTACHMENT_KEYS.items()} for entry in stored["attachments"]]
    except _MALFORMED:
        report("segment record", "its side data is malformed")
        return SideData()
    for number, entry in enumerate(entries):
        path = folder / _file_name(number)
        attachment = Attachment(**entry, read=partial(read_pieces, path, 0, entry["size"]))
        if _is_whole(path, attachment):
            side_data.attachments.append(attachment)
        else:
            report(path.name, f"the attachment '{attachment.name}' is {'damaged' if path.exists() else 'missing'}")
    return side_data


def _texts(values: dict[str, Any]) -> dict[str, str]:
    return {key: str(value) for key, value in values.items()}


def _is_whole(path: Path, attachment: Attachment) -> bool:
    if not path.is_file() or path.stat().st_size != attachment.size:
        return False
    crc = 0
    for piece in attachment.read():
        crc = zlib.crc32(piece, crc)
    return crc == attachment.crc
