"""The messages in a run of MCAP records, as a batch that shares the records' bytes."""

import struct
from collections.abc import Mapping

import numpy as np
from mcap.opcode import Opcode

from smart_recorder.bags.mcap.records import RECORD
from smart_recorder.core.batch import ROW, Batch
from smart_recorder.core.model import Channel

_HEAD = np.dtype(
    [("opcode", "u1"), ("size", "<i8"), ("channel", "<u2"), ("sequence", "<u4"), ("time", "<i8"), ("publish", "<i8")]
)
_DEFINITIONS = Opcode.SCHEMA, Opcode.CHANNEL


def batch_in(records: bytes, channels: Mapping[int, Channel]) -> Batch:
    """In time order. Raises ValueError if anything is amiss, and then the reader of single messages says what."""
    places, position, end, unpack, message = [], 0, len(records), RECORD.unpack_from, int(Opcode.MESSAGE)
    try:
        while position < end:
            opcode, size = unpack(records, position)
            if opcode == message:
                places.append(position)
            elif opcode not in _DEFINITIONS:
                raise ValueError("an unusual record")
            position += 9 + size
        at_every_byte = np.ndarray(max(0, end - _HEAD.itemsize + 1), f"V{_HEAD.itemsize}", records, strides=(1,))
        starts = np.array(places, np.int64)
        heads = at_every_byte[starts].view(_HEAD)
    except (struct.error, IndexError) as error:
        raise ValueError("a record is cut off") from error
    distinct = {channel: number for number, channel in enumerate(dict.fromkeys(channels.values()))}
    numbers = np.full(1 << 16, -1, np.int32)
    numbers[list(channels)] = [distinct[channel] for channel in channels.values()]
    rows = np.zeros(len(heads), ROW)
    rows["channel"], rows["time"], rows["publish_time"] = numbers[heads["channel"]], heads["time"], heads["publish"]
    rows["offset"], rows["size"] = starts + _HEAD.itemsize, heads["size"] + RECORD.size - _HEAD.itemsize
    if position != end or any((rows[name] < 0).any() for name in ("channel", "time", "size")):
        raise ValueError("a record is not a valid message")
    if (np.diff(rows["time"]) < 0).any():
        rows = rows[np.argsort(rows["time"], kind="stable")]
    return Batch(list(distinct), [records], rows)
