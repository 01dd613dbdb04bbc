"""The messages in a run of MCAP records, as a batch that shares the records' bytes."""

import struct
from typing import Any

import numpy as np
from mcap.opcode import Opcode
from numpy.typing import NDArray

from smart_recorder.bags.mcap.records import MESSAGE_HEAD, RECORD
from smart_recorder.bags.numbering import Numbering
from smart_recorder.core.batch import ROW, Batch, at_every_byte

_INDEX_HEAD = struct.Struct("<BQHI")  # opcode, length, channel, size of the entries


def indexed_batch(indexes: bytes, records_size: int, numbering: Numbering) -> Batch:
    """The messages that a chunk's message indexes list, as they are stored and without their bytes.

    A size is the distance to the next message, so it includes any definition that stands between the two.
    """
    position, ids, parts = 0, [], []
    while position < len(indexes):
        opcode, length, channel, size = _INDEX_HEAD.unpack_from(indexes, position)
        start, position = position + _INDEX_HEAD.size, position + RECORD.size + length
        if opcode != Opcode.MESSAGE_INDEX or size % 16 or not start + size <= position <= len(indexes):
            raise ValueError("a message index is damaged")
        ids.append(channel)
        parts.append(indexes[start : start + size])
    times, offsets = np.frombuffer(b"".join(parts), "<i8").reshape(-1, 2).T
    order = np.argsort(offsets)
    rows = np.zeros(len(order), ROW)
    rows["channel"] = np.repeat(numbering.of(np.array(ids, int)), [len(part) // 16 for part in parts])[order]
    rows["time"], rows["offset"] = times[order], offsets[order] + MESSAGE_HEAD.itemsize
    rows["size"] = np.diff(offsets[order], append=records_size) - MESSAGE_HEAD.itemsize
    return _checked(Batch(numbering.channels, (), rows))


def batch_in(records: bytes, numbering: Numbering, listed: Batch, defined: set[int]) -> Batch:
    """As they are stored, with their sequence numbers as their `order`.

    `listed` is what the indexes say, which spares a step for each record if it proves true. The ids of the channels
    that the records define are added to `defined`. Raises ValueError if anything is amiss, and then the reader of
    single messages says what.
    """
    starts = listed.rows["offset"] - MESSAGE_HEAD.itemsize
    heads = _heads(records, starts)
    ends = starts + RECORD.size + heads["length"]
    is_chain = len(starts) and np.array_equal(np.append(0, ends), np.append(starts, len(records)))
    if not is_chain or (heads["opcode"] != Opcode.MESSAGE).any():
        starts = _walk(records, defined)
        heads = _heads(records, starts)
    rows = np.zeros(len(heads), ROW)
    rows["channel"], rows["order"] = numbering.of(heads["channel"]), heads["sequence"]
    rows["time"], rows["publish_time"] = heads["time"], heads["publish_time"]
    rows["offset"] = starts + MESSAGE_HEAD.itemsize
    rows["size"] = heads["length"] + RECORD.size - MESSAGE_HEAD.itemsize
    return _checked(Batch(numbering.channels, [records], rows))


def _walk(records: bytes, defined: set[int]) -> NDArray[np.int64]:
    """Where the messages start."""
    starts, position, end, unpack, message = [], 0, len(records), RECORD.unpack_from, int(Opcode.MESSAGE)
    while position < end:
        opcode, size = unpack(records, position)
        if opcode == message:
            starts.append(position)
        elif opcode == Opcode.CHANNEL:
            defined.add(struct.unpack_from("<H", records, position + RECORD.size)[0])
        elif opcode != Opcode.SCHEMA:
            raise ValueError("an unusual record")
        position += 9 + size
    if position != end:
        raise ValueError("a record is cut off")
    return np.array(starts, np.int64)


def _heads(records: bytes, starts: NDArray[np.int64]) -> NDArray[Any]:
    try:
        return at_every_byte(records, MESSAGE_HEAD)[starts].view(MESSAGE_HEAD)
    except IndexError as error:
        raise ValueError("a record is cut off") from error


def _checked(batch: Batch) -> Batch:
    if batch and min(batch.rows[name].min() for name in ("channel", "time", "offset", "size")) < 0:
        raise ValueError("a record is not a valid message")
    return batch
