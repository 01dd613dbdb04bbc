"""Reads the metadata records and attachments of an MCAP file."""

import struct
import zlib
from functools import partial
from pathlib import Path
from typing import BinaryIO

from mcap import records

from smart_recorder.bags import metadata
from smart_recorder.bags.mcap.records import RECORD, stream
from smart_recorder.bags.mcap.scanner import Place
from smart_recorder.core.side_data import Attachment, Metadata, SideData, read_pieces

_MAX_METADATA = 1 << 26
_MAX_NAME = 1 << 16


def add_metadata(side_data: SideData, path: Path, place: Place) -> None:
    """Of rosbag2's own record, only what stays true of a copy is taken: its counts and file names would not."""
    size = place.end - place.position - RECORD.size
    if size > _MAX_METADATA:
        raise ValueError(f"its {size} bytes are over the limit of {_MAX_METADATA}")
    if place.ends_in_doubt:
        raise ValueError("damage may have begun inside it")
    record = records.Metadata.read(stream(b"".join(read_pieces(path, place.position + RECORD.size, size))))
    values = dict(record.metadata)
    if record.name == "rosbag2" and (text := values.pop("serialized_metadata", None)) is not None:
        described = metadata.parse_side_data(text)
        side_data.custom_data |= described.custom_data
        side_data.ros_distro = described.ros_distro or side_data.ros_distro
        if not values:
            return
    side_data.metadata.append(Metadata(record.name, values))


def add_attachment(side_data: SideData, path: Path, place: Place) -> None:
    """Checks its CRC, and keeps only its place in the file."""
    start = place.position + RECORD.size
    with path.open("rb") as file:
        file.seek(start)
        log_time, create_time = struct.unpack("<QQ", file.read(16))
        name, media_type = _name(file), _name(file)
        (size,) = struct.unpack("<Q", file.read(8))
        position = file.tell()
        if position + size + 4 > place.end:
            raise ValueError(f"'{name}' runs past its record")
        file.seek(position + size)
        (expected,) = struct.unpack("<I", file.read(4))
    read = partial(read_pieces, path, position, size)
    record_crc, crc = zlib.crc32(b"".join(read_pieces(path, start, position - start))), 0
    for piece in read():
        record_crc, crc = zlib.crc32(piece, record_crc), zlib.crc32(piece, crc)
    if expected not in (0, record_crc):
        raise ValueError(f"'{name}' fails its CRC")
    if place.ends_in_doubt and not expected:
        raise ValueError(f"damage may have begun inside '{name}'")
    side_data.attachments.append(Attachment(name, media_type, log_time, create_time, size, crc, read))


def _name(file: BinaryIO) -> str:
    (size,) = struct.unpack("<I", file.read(4))
    if size > _MAX_NAME:
        raise ValueError(f"a name of {size} bytes is over the limit of {_MAX_NAME}")
    return file.read(size).decode(errors="surrogateescape")
