"""One bad block costs what it touches, and never alters what is read elsewhere."""

import io
import random
import sqlite3

import pytest
import zstandard
from mcap.reader import make_reader
from mcap.writer import CompressionType, Writer

from smart_recorder.convert.packing import pack
from smart_recorder.sources import open_source

BLOCK = 4096
_RANDOM = random.Random(1)
MESSAGES = [(time, b"\0\1\0\0" + _RANDOM.randbytes(500)) for time in range(1, 401)]
LAYOUTS = {
    "zstd": {},
    "lz4": {"compression": CompressionType.LZ4},
    "plain": {"compression": CompressionType.NONE},
    "no_crc": {"compression": CompressionType.NONE, "enable_crcs": False},
    "no_chunks": {"use_chunking": False},
}


def mcap(messages=MESSAGES, attachment=None, **options):
    file = io.BytesIO()
    writer = Writer(file, chunk_size=5000, **options)
    writer.start()
    if attachment:
        writer.add_attachment(0, 0, "inner.mcap", "", attachment)
    channel = writer.register_channel("/a", "cdr", writer.register_schema("a/msg/A", "ros2msg", b"uint8[500] data"))
    for time, data in messages:
        writer.add_message(channel, time, data, time)
    writer.finish()
    return file.getvalue()


def database(path, messages=MESSAGES):
    connection = sqlite3.connect(path)
    with connection:
        connection.executescript(
            "CREATE TABLE topics(id INTEGER PRIMARY KEY, name TEXT, type TEXT, serialization_format TEXT);"
            "CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id INTEGER, timestamp INTEGER, data BLOB);"
            "CREATE INDEX timestamp_idx ON messages (timestamp);"
            "INSERT INTO topics VALUES (1, '/a', 'a/msg/A', 'cdr');"
        )
        connection.executemany("INSERT INTO messages VALUES (NULL, 1, ?, ?)", messages)
    connection.close()
    return path.read_bytes()


def read(path, content):
    path.write_bytes(content)
    source = open_source(path)
    found = [(message.time, message.data) for message in source.messages()]
    assert source.damage
    return found


def overwritten(content, position, block=bytes(BLOCK)):
    return content[:position] + block + content[position + len(block) :]


def assert_most(found, lost, messages=MESSAGES):
    assert found == sorted(set(found) & set(messages))
    assert len(found) >= len(messages) - lost


@pytest.mark.parametrize("has_summary", [True, False])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_mcap_is_read_on_after_a_block_of_zeros_or_noise(tmp_path, layout, has_summary):
    content = mcap(**LAYOUTS[layout])
    content = content if has_summary else content[:-5000]
    for number in range(1, 45, 4):
        block = random.Random(number).randbytes(BLOCK) if number % 8 == 1 else bytes(BLOCK)
        assert_most(read(tmp_path / "a.mcap", overwritten(content, number * BLOCK, block)), lost=30)


@pytest.mark.parametrize("layout", ["zstd", "plain", "no_chunks"])
def test_mcap_is_read_on_after_lost_or_inserted_bytes(tmp_path, layout):
    content = mcap(**LAYOUTS[layout])
    assert_most(read(tmp_path / "a.mcap", content[:50_000] + content[50_777:]), lost=20)
    assert_most(read(tmp_path / "a.mcap", content[:50_000] + bytes(777) + content[50_000:]), lost=20)


def test_mcap_whose_first_block_is_lost_is_read_by_its_summary(tmp_path):
    assert_most(read(tmp_path / "a.mcap", overwritten(mcap(), 0)), lost=10)


def test_definitions_are_taken_from_a_damaged_chunk_if_there_are_no_others(tmp_path):
    assert_most(read(tmp_path / "a.mcap", overwritten(mcap(), 3000, b"xx")[:-5000]), lost=20)
    assert [channel.topic for channel in open_source(tmp_path / "a.mcap").counts] == ["/a"]


def test_messages_outlive_the_only_definition_of_their_channel(tmp_path):
    assert_most(read(tmp_path / "a.mcap", overwritten(mcap(), 0)[:-5000]), lost=20)
    assert [channel.topic for channel in open_source(tmp_path / "a.mcap").counts] == ["/unknown/channel_1"]


def test_an_attached_mcap_file_is_not_taken_for_messages(tmp_path):
    content = mcap(attachment=mcap([(7, b"inner")] * 500))
    position = make_reader(io.BytesIO(content)).get_summary().attachment_indexes[0].offset
    assert_most(read(tmp_path / "a.mcap", overwritten(content, position, bytes(9))[:-5000]), lost=10)


def test_sqlite_is_read_on_whichever_page_of_the_messages_is_lost(tmp_path):
    content = database(tmp_path / "whole.db3")
    for page in (2, 3, 4, 5, 20, len(content) // BLOCK - 1):  # the table's root and the index's come first
        assert_most(read(tmp_path / "a.db3", overwritten(content, page * BLOCK)), lost=8)


def test_large_sqlite_messages_are_found_without_the_root_page(tmp_path):
    messages = [(size, random.Random(size).randbytes(size)) for size in (0, 1, *range(4050, 4070), 9000, 50_000)]
    content = database(tmp_path / "whole.db3", messages)
    assert read(tmp_path / "a.db3", overwritten(content, 2 * BLOCK)) == messages


@pytest.mark.parametrize("storage", ["mcap", "db3"])
def test_a_compressed_file_is_read_on_at_its_next_frame(tmp_path, storage):
    content = mcap(**LAYOUTS["plain"]) if storage == "mcap" else database(tmp_path / "whole.db3")
    frames = [zstandard.compress(content[start : start + 4 * BLOCK]) for start in range(0, len(content), 4 * BLOCK)]
    frames[3] = overwritten(frames[3], 7, b"\xff" * 50)
    assert_most(read(tmp_path / f"a.{storage}.zstd", b"".join(frames)), lost=50)


def test_compressed_messages_are_recognised_though_the_first_is_damaged(tmp_path):
    messages = [(time, zstandard.compress(data) if time > 1 else bytes(20)) for time, data in MESSAGES]
    assert read(tmp_path / "a.db3", database(tmp_path / "whole.db3", messages)) == MESSAGES[1:]


def test_an_archive_is_read_on_after_a_block_of_zeros(tmp_path):
    messages = [(time * 10**8, data) for time, data in MESSAGES]
    (tmp_path / "a.mcap").write_bytes(mcap(messages))
    pack(tmp_path / "a.mcap", tmp_path / "packed", "zstd")
    (segment,) = (tmp_path / "packed").glob("*.hyf")
    content = segment.read_bytes()
    for position in (0, 10 * BLOCK):
        assert_most(read(segment, overwritten(content, position)[:-2000]), lost=30, messages=messages)
