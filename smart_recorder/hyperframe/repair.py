"""Rebuilds a damaged segment from the sub-frames that are still sound."""

from pathlib import Path
from typing import NamedTuple

from smart_recorder.core.errors import InputError
from smart_recorder.hyperframe.packing import Window
from smart_recorder.hyperframe.records import Record, RecordType
from smart_recorder.hyperframe.segment_reader import SegmentReader
from smart_recorder.hyperframe.segment_writer import SegmentWriter


class NothingLeftError(InputError):
    pass


class Repair(NamedTuple):
    """`missing` counts gaps in the order numbers, which the recorder's own drops leave too."""

    recovered: int
    missing: int
    is_cut_off: bool
    damage: list[str]


def repair_segment(source: Path, target: Path, *, is_last: bool) -> Repair:
    reader = SegmentReader(source, thorough=True).scan()
    if not reader.frames and not reader.records and not reader.channels:
        raise NothingLeftError(f"{source} holds nothing of a hyperframe segment")
    identity = next((record.body for record in reader.records_of(RecordType.SEGMENT)), {})
    session, clock = str(identity.get("session", "")), str(identity.get("clock", "log"))
    writer = SegmentWriter(target, run=reader.run, session=session, clock=clock)
    orders: list[int] = []
    recovered = 0
    try:
        for frame in reader.frames:
            subframes = []
            for subframe, messages in reader.subframes(frame):
                subframes.append(subframe)
                recovered += len(messages)
                orders = [min([messages[0].order, *orders]), max([messages[-1].order, *orders])]
            writer.write_window(Window(frame.start, frame.end, frame.epoch, frame.offset), subframes)
        writer.define(list(reader.channels.values()))
        for record in reader.records:
            if record.type != RecordType.SEGMENT:
                writer.write_record(record)
        if is_last and not reader.run and not reader.ends_run:  # the repaired archive is whole as it stands
            writer.write_record(Record(RecordType.END, {}))
        writer.close()
    finally:
        writer.abort()

    # Where an index survives, it tells the topic and the number of the messages that were hit.
    indexed = SegmentReader(source).scan()
    for frame in indexed.frames:
        indexed.read(frame)
    listed = sum(entry.messages for frame in indexed.frames for entry in frame.entries)
    missing = max(listed, orders[1] - orders[0] + 1 if orders and indexed.damage else 0, recovered) - recovered
    return Repair(recovered, missing, not reader.closed, list(map(str, sorted(indexed.damage))))
