import random
import struct
import tracemalloc

import pytest

from smart_recorder import StreamParser
from smart_recorder.core.model import Message
from smart_recorder.hyperframe.archive import ArchiveWriter
from smart_recorder.hyperframe.repair import repair_segments
from smart_recorder.hyperframe.segment.reader import SegmentReader

from support import fuzz_targets, segments


class Subject:
    def __init__(self, folder):
        self.path, self.messages = segments.write(folder, "fast")
        self.content = self.path.read_bytes()
        reader = SegmentReader(self.path).scan()
        self.frames = reader.frames
        pairs = (pair for frame in reader.frames for pair in zip(frame.entries, reader.subframes(frame), strict=True))
        self.places = {
            m.order: (entry.position, entry.position + entry.size) for entry, (_, found) in pairs for m in found
        }

    def check(self, content, begin, end):
        """Exactly the sub-frames that the bytes from `begin` to `end` touch are lost, and that is reported."""
        self.path.write_bytes(content)
        spared = [m for m in self.messages if self.places[m.order][1] <= begin or end <= self.places[m.order][0]]
        found, damage = segments.read(self.path)
        assert found == spared
        return damage


@pytest.fixture
def subject(tmp_path):
    return Subject(tmp_path)


def test_a_cut_at_any_byte_loses_only_what_follows(subject):
    edges = {edge + offset for place in subject.places.values() for edge in place for offset in (-1, 0, 1)}
    for size in sorted({*edges, *range(0, len(subject.content), 29)}):
        subject.check(subject.content[:size], size, len(subject.content))


def test_a_flipped_bit_loses_only_its_sub_frame_and_is_always_noticed(subject):
    source = random.Random(0)
    for position in {
        *range(120),
        *range(len(subject.content) - 20, len(subject.content)),
        *source.sample(range(len(subject.content)), 600),
    }:
        content = bytearray(subject.content)
        content[position] ^= 1 << source.randrange(8)
        assert subject.check(content, position, position + 1)


def zero_indexes(subject):
    content = bytearray(subject.content)
    for frame in subject.frames:
        size = 60 + 36 * len(frame.entries)
        content[frame.entries[0].position - size : frame.entries[0].position] = bytes(size)
    (time_index,) = struct.unpack("<Q", content[-16:-8])
    return content[:time_index] + bytes(len(content) - time_index)


def test_zeroed_indexes_lose_nothing(subject):
    assert subject.check(zero_indexes(subject), 0, 0)
    assert len(SegmentReader(subject.path).scan_between(0, 2**62).frames) == 1


def test_repair_rebuilds_the_indexes_and_counts_what_is_gone(subject, tmp_path):
    content, victim = zero_indexes(subject), subject.messages[15]
    content[subject.places[victim.order][1] - 1] ^= 1
    subject.path.write_bytes(content)
    repair = repair_segments(subject.path, [subject.path], tmp_path / "repaired.hyf")[0][subject.path]
    assert (repair.recovered, repair.missing) == (len(subject.messages) - 1, 1)
    assert segments.read(tmp_path / "repaired.hyf") == ([m for m in subject.messages if m != victim], [])


def test_hyperframes_inside_a_message_are_never_taken_for_the_files_own(subject, tmp_path):
    writer = ArchiveWriter(tmp_path / "outer", codec="none")
    writer.write(Message(segments.TEXT, 1, subject.content, 1))
    writer.close()
    (path,) = (tmp_path / "outer").iterdir()
    path.write_bytes(path.read_bytes().replace(b"FPYH", b"....", 1).replace(b"SPYH", b"....", 1))
    assert segments.read(path)[0] == []


@pytest.mark.parametrize(
    ("magic", "position"),
    [(b"FPYH", 16), (b"FPYH", 52), (b"SPYH", 24), (b"SPYH", 28), (b"SPYH", 32), (b"RPYH", 20), (b"RPYH", 24)],
)
@pytest.mark.parametrize("claim", [2**32 - 1, 2**27])
def test_a_false_length_with_a_valid_crc_is_refused_in_little_memory(subject, magic, position, claim):
    def change(header):
        if header[:4] == magic:
            header[position : position + 4] = claim.to_bytes(4, "little")

    subject.path.write_bytes(segments.rewrite_headers(subject.content, change))
    tracemalloc.start()
    found, damage = segments.read(subject.path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert damage
    assert set(found) <= set(subject.messages)
    assert peak < 5_000_000


@pytest.mark.parametrize("piece", [1, 100, 7000, 10**6])
def test_the_stream_parser_takes_any_pieces_and_goes_on_after_garbage(subject, piece):
    between = subject.frames[1].entries[-1].position + subject.frames[1].entries[-1].size
    garbage = random.Random(0).randbytes(500) + b"FPYH\1\0\xff\0"
    content = garbage + subject.content[:between] + garbage + subject.content[between:]
    parser = StreamParser()
    found = [
        message for start in range(0, len(content), piece) for message in parser.feed(content[start : start + piece])
    ]
    assert (found, parser.finish(), len(parser.damage)) == (subject.messages, [], 2)


def test_the_stream_parser_survives_lost_bytes_and_goes_on_with_another_stream(subject, tmp_path):
    writer = ArchiveWriter(tmp_path / "next")
    writer.write(Message(segments.TEXT, 1, b"next", 1))
    writer.close()
    begin, _ = subject.places[15]
    parser = StreamParser()
    found = parser.feed(
        subject.content[: begin + 200]
        + subject.content[begin + 300 :]
        + next((tmp_path / "next").iterdir()).read_bytes()
    )
    assert sorted(found[:-1], key=lambda message: message.order) == [m for m in subject.messages if m.order != 15]
    assert found[-1].data == b"next"


@pytest.mark.parametrize("name", fuzz_targets.TARGETS)
def test_mutated_input_gives_only_our_own_errors(name):
    target, seeds = fuzz_targets.TARGETS[name]
    source, seeds = random.Random(name), seeds()
    assert all(map(target, seeds))
    for _ in range({"encoder": 25, "rows": 80}.get(name, 300)):
        data = bytearray(source.choice(seeds))
        for _ in range(source.choice([1, 1, 2, 8])):
            data[int(source.random() ** 3 * len(data))] = source.choice([0, 1, 255, source.randrange(256)])
        target(bytes(data))
