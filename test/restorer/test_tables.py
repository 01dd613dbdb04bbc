"""Small topics are copied as tables. The result must be that of copying one message at a time."""

import random

import pytest

from smart_recorder.bags.writer import BagWriter
from smart_recorder.core.batch import Batch
from smart_recorder.core.model import Message
from smart_recorder.hyperframe.segment.reader import SegmentReader

from support import ROOT, SECOND, samples


@pytest.mark.parametrize("limits", [{}, {"max_size": 4000}, {"max_time": SECOND // 10}])
def test_appending_tables_writes_the_same_files(tmp_path, limits):
    rng, time, messages = random.Random(1), samples.START, []
    channels = [samples.channel(f"/topic_{number}") for number in range(5)]
    for number in range(600):
        time += -SECOND if number == 300 else rng.choice([0, 1, 3_000_000])
        messages.append(Message(rng.choice(channels), time, rng.randbytes(rng.randrange(60)), rng.choice([-1, time])))
    singly, at_once = (BagWriter(tmp_path / name, "bag", **limits) for name in ("singly", "at_once"))
    for message in messages:
        singly.write(message)
    batch, appended = Batch.of(messages), 0
    while batch:
        if not (count := at_once.append(batch)):
            at_once.write(batch[0])
        batch, appended = batch[count or 1 :], appended + count
    singly.close()
    at_once.close()
    assert appended > 500
    expected, written = ({path.name: path.read_bytes() for path in w.folder.iterdir()} for w in (singly, at_once))
    assert written == expected


@pytest.mark.parametrize("name", ["none", "zstd", "fast", "best", "packets"])
@pytest.mark.parametrize("is_damaged", [False, True])
def test_reading_a_table_gives_the_same_messages_and_damage(tmp_path, name, is_damaged):
    source = ROOT / f"test/hyperframe/golden/v1.0_{name}.hyf"
    data = bytearray(source.read_bytes())
    entry = SegmentReader(source).scan().frames[0].entries[0]
    data[entry.position + entry.size - 1] ^= is_damaged
    path = tmp_path / "copy.hyf"
    path.write_bytes(data)
    singly, at_once = SegmentReader(path).scan(), SegmentReader(path).scan()
    if not is_damaged:
        at_once.read = None  # sound data must not need it
    assert list(at_once.read_batch(at_once.frames)) == [m for frame in singly.frames for m in singly.read(frame)]
    assert at_once.damage == singly.damage
    assert len(singly.damage) == is_damaged
