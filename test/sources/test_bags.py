import json
import shutil
import sqlite3

import pytest
import zstandard
from mcap.reader import make_reader
from mcap.writer import IndexType, Writer
from recordings import DATA
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import Reader

from smart_recorder import InputError, post_process
from smart_recorder.bags import metadata
from smart_recorder.bags.plugin.reader import PluginReader
from smart_recorder.sources import open_source

from support import independent
from support.bags import braking_drive, fingerprint
from support.bench import write_config

COUNTS = DATA / "bags/message_counts.json"
TRUE_COUNTS = json.loads(COUNTS.read_text()) if COUNTS.exists() else {"none": 0}


def keep_all(source, folder):
    return post_process(source, folder / "out", config=write_config(folder, "topics: {small: ['*']}"))


def contents(source):
    return [(message.channel.topic, message.time, message.data) for message in source.messages()]


@pytest.mark.parametrize("name", TRUE_COUNTS)
def test_other_peoples_bags_come_through_whole_and_untouched(data, tmp_path, name):
    source = tmp_path / "sources" / name  # a writable copy, where stray files would show
    source.parent.mkdir()
    (shutil.copytree if (data / "bags" / name).is_dir() else shutil.copy)(data / "bags" / name, source)
    before = fingerprint(source.parent)
    result = keep_all(source, tmp_path)
    messages = independent.read_bag(result.output)
    assert (len(messages), result.damage) == (TRUE_COUNTS[name], [])
    assert all(payload[:2] == b"\0\1" for _, _, payload in messages)
    assert fingerprint(source.parent) == before


@pytest.mark.parametrize("name", ["v4_mcap_split5", "v4_sqlite_zstd_message_split4", "v7_sqlite_iron"])
def test_messages_equal_those_that_rosbags_reads(data, name):
    with Reader(data / "bags" / name) as reader:
        expected = [(connection.topic, time, bytes(raw)) for connection, time, raw in reader.messages()]
    assert sorted(contents(open_source(data / "bags" / name))) == sorted(expected)


def test_ros1_messages_become_cdr_with_the_same_values(data, tmp_path):
    source = data / "bags/ros1_turtlesim_bz2.bag"
    output = keep_all(source, tmp_path).output
    with AnyReader([source]) as reader:
        values = {"/turtle1/pose": [], "/tf": []}
        for connection, _, raw in reader.messages([c for c in reader.connections if c.topic in values]):
            values[connection.topic].append(reader.deserialize(raw, connection.msgtype))
    assert [pose.theta for pose in independent.decoded(output, "/turtle1/pose")] == [
        p.theta for p in values["/turtle1/pose"]
    ]
    stamps = [
        [m.transforms[0].header.stamp.nanosec for m in tf] for tf in (independent.decoded(output, "/tf"), values["/tf"])
    ]
    assert sorted(stamps[0]) == sorted(stamps[1])


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
@pytest.mark.parametrize("has_metadata", [True, False])
def test_a_bag_cut_off_by_a_crash_gives_its_start_and_says_where_it_ends(tmp_path, storage, has_metadata):
    bag = braking_drive(tmp_path / "bag", storage=storage)
    whole = contents(open_source(bag))
    (file,) = (path for path in bag.iterdir() if path.suffix != ".yaml")
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])
    if not has_metadata:
        (bag / "metadata.yaml").unlink()
    source = open_source(bag)
    found = contents(source)
    assert len(whole) // 2 < len(found) < len(whole)
    assert found == whole[: len(found)]
    assert source.damage[0].startswith(f"{file}: byte ")


def test_rows_that_a_crash_left_in_the_write_ahead_log_are_read(tmp_path):
    bag = braking_drive(tmp_path / "bag", storage="sqlite3")
    database = sqlite3.connect(bag / "bag.db3")
    database.execute("PRAGMA journal_mode = WAL")
    with database:
        database.execute(
            "INSERT INTO messages (topic_id, timestamp, data) VALUES (1, 1800000000000000000, x'00010000')"
        )
    crashed = shutil.copytree(bag, tmp_path / "crashed")
    database.close()
    before = fingerprint(crashed)
    assert len(contents(open_source(crashed))) == 1201
    assert fingerprint(crashed) == before


def test_a_chunk_that_fails_its_crc_is_reported_and_the_rest_is_read(tmp_path):
    (file,) = keep_all(braking_drive(tmp_path / "bag"), tmp_path).output.glob("*.mcap")
    whole, content = contents(open_source(file)), bytearray(file.read_bytes())
    with file.open("rb") as stream:
        chunk = make_reader(stream).get_summary().chunk_indexes[1]
    content[chunk.chunk_start_offset + chunk.chunk_length - 20] ^= 1
    file.write_bytes(content)
    source = open_source(file)
    found = contents(source)
    assert set(found) < set(whole)
    assert found[-1] == whole[-1]
    assert f"byte {chunk.chunk_start_offset}:" in source.damage[0]


def test_a_missing_or_empty_file_is_reported(data, tmp_path):
    bag = shutil.copytree(data / "bags/v4_mcap_split5", tmp_path / "bag", copy_function=shutil.copyfile)
    bag.chmod(0o755)
    (bag / "wbag_2.mcap").unlink()
    (bag / "wbag_4.mcap").write_bytes(b"")
    missing, empty = open_source(bag).damage
    assert "wbag_2.mcap" in missing
    assert "wbag_4.mcap is empty" in empty


def test_a_cut_off_compressed_file_is_reported_by_its_own_name(tmp_path):
    bag = braking_drive(tmp_path / "bag")
    packed = zstandard.compress((bag / "bag.mcap").read_bytes())
    (tmp_path / "bag.mcap.zstd").write_bytes(packed[: len(packed) * 2 // 3])
    source = open_source(tmp_path / "bag.mcap.zstd")
    assert 0 < len(contents(source)) < 1200
    assert all(line.startswith(str(tmp_path / "bag.mcap.zstd")) for line in source.damage)


@pytest.mark.parametrize(
    "options",
    [{}, {"use_chunking": False}, {"index_types": IndexType.NONE}, {"repeat_channels": False}, {"chunk_size": 100}],
)
def test_any_mcap_layout_is_read_in_time_order_and_an_unknown_type_is_copied(tmp_path, options):
    times = [50, 10, 40, 10, 30, 20]
    with (tmp_path / "a.mcap").open("wb") as file:
        writer = Writer(file, **options)
        writer.start("ros2")
        channel = writer.register_channel("/odd", "cdr", writer.register_schema("odd/msg/Odd", "", b""))
        for number, time in enumerate(times):
            writer.add_message(channel, time, bytes([number]) * 40, time)
        writer.finish()
    expected = sorted(("/odd", time, bytes([number]) * 40) for number, time in enumerate(times))
    assert independent.read_bag(keep_all(tmp_path / "a.mcap", tmp_path).output) == expected


def test_the_plugin_reader_agrees_with_our_own(tmp_path):
    pytest.importorskip("rosbag2_py")
    bag = braking_drive(tmp_path / "bag", storage="sqlite3")
    topics = [entry["topic_metadata"] for entry in metadata.load(bag)["topics_with_message_count"]]
    assert contents(PluginReader(bag / "bag.db3", "sqlite3", topics)) == contents(open_source(bag))


def test_other_storage_goes_to_rosbag2_py(tmp_path):
    bag = braking_drive(tmp_path / "bag")
    (bag / "bag.mcap").unlink()
    (bag / "bag.tape").write_text("tape")
    (bag / "metadata.yaml").write_text((bag / "metadata.yaml").read_text().replace("mcap", "tape"))
    with pytest.raises(InputError, match=r"rosbag2.*'tape'|'tape'.*rosbag2"):
        open_source(bag)


@pytest.mark.parametrize(
    ("name", "complaint"), [("gone", "does not exist"), (".", "is not a bag"), ("a.txt", "is not an MCAP")]
)
def test_what_is_no_recording_is_refused(tmp_path, name, complaint):
    (tmp_path / "a.txt").write_text("hello")
    with pytest.raises(InputError, match=complaint):
        open_source(tmp_path / name)


@pytest.mark.parametrize("cut", [100, 3000, 4096])
def test_a_database_cut_within_a_page_gives_no_altered_message(tmp_path, cut):
    file = braking_drive(tmp_path / "bag", storage="sqlite3") / "bag.db3"
    whole = contents(open_source(file))
    file.write_bytes(file.read_bytes()[:-cut])
    source = open_source(file)
    assert set(contents(source)) <= set(whole)
    assert "cut off" in source.damage[0]


def test_a_stray_copy_in_a_bag_is_not_part_of_it_but_the_next_file_after_a_crash_is(tmp_path):
    bag = keep_all(braking_drive(tmp_path / "bag"), tmp_path).output
    shutil.copy(bag / "out_0.mcap", bag / "recovered.mcap")
    assert len(contents(open_source(bag))) == 1200
    shutil.copy(bag / "out_0.mcap", bag / "out_1.mcap")
    assert len(contents(open_source(bag))) == 2400


def test_a_hole_in_the_numbering_is_reported_without_metadata(tmp_path):
    bag = braking_drive(tmp_path / "bag")
    (tmp_path / "split").mkdir()
    for number in (0, 2):
        shutil.copy(bag / "bag.mcap", tmp_path / f"split/a_{number}.mcap")
    assert open_source(tmp_path / "split").damage == [
        f"{tmp_path}/split/a_1.mcap: byte 0: this file of the bag is missing"
    ]


def test_a_binary_schema_is_copied_as_it_is(tmp_path):
    with (tmp_path / "a.mcap").open("wb") as file:
        writer = Writer(file)
        writer.start()
        writer.add_message(
            writer.register_channel("/a", "protobuf", writer.register_schema("A", "protobuf", b"\xff\x80")), 1, b"", 1
        )
        writer.finish()
    with (keep_all(tmp_path / "a.mcap", tmp_path).output / "out_0.mcap").open("rb") as file:
        assert [schema.data for schema in make_reader(file).get_summary().schemas.values()] == [b"\xff\x80"]
