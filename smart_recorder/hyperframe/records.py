"""Typed, checksummed records: everything in a stream that is not a message."""

import json
import zlib
from collections.abc import Mapping
from enum import IntEnum
from typing import Any, NamedTuple

from smart_recorder.core.errors import DamageError
from smart_recorder.core.model import Channel, Qos
from smart_recorder.hyperframe.chunks import Buffer, Input, as_array, chunk
from smart_recorder.hyperframe.layout import RecordHeader, pack_header

FOLLOWS = "follows"  # in a segment record: the stream id of the segment before this one

_LONG_TEXT = 1 << 16  # as with many definitions, which repeat those of the types that they use
_TEXT_KEYS = "topic", "type", "definition", "definition_encoding", "type_hash", "serialization"


class RecordType(IntEnum):
    SEGMENT = 1
    CHANNELS = 2
    LOSSES = 3
    CLOCK_STEP = 4
    SENSOR_CLOCKS = 5
    END = 6
    TIME_INDEX = 7


class Record(NamedTuple):
    type: int
    body: dict[str, Any]


def pack_record(record: Record, stream: int) -> bytes:
    text = json.dumps(record.body, separators=(",", ":")).encode()
    body = chunk(as_array(text), search="far" if len(text) > _LONG_TEXT else "quick")
    return pack_header(RecordHeader(record.type, len(body), len(text), zlib.crc32(body)), stream) + body


def unpack_record(header: RecordHeader, body: Buffer) -> Record:
    if zlib.crc32(body) != header.body_crc:
        raise DamageError("a record fails its CRC")
    try:
        content = json.loads(Input(body).chunk(header.json_size).tobytes())
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict):
        raise DamageError("a record is not a JSON object")
    return Record(header.type, content)


def describe_channels(ids: Mapping[Channel, int]) -> list[dict[str, Any]]:
    return [
        {
            "id": number,
            **{key: getattr(channel, key) for key in _TEXT_KEYS},
            "qos": [offer._asdict() for offer in channel.qos],
            "large": channel.large,
        }
        for channel, number in ids.items()
    ]


def parse_channels(record: Record) -> dict[int, Channel]:
    try:
        return {
            int(entry["id"]): Channel(
                **{key: str(entry[key]) for key in _TEXT_KEYS},
                qos=tuple(
                    Qos._make(type(default)(offer[key]) for key, default in Qos()._asdict().items())
                    for offer in entry["qos"]
                ),
                large=bool(entry["large"]),
            )
            for entry in record.body["channels"]
        }
    except (KeyError, TypeError, ValueError, OverflowError):
        raise DamageError("a channel definition is malformed") from None
