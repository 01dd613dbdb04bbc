"""ROS 1 bags and ROS 1 messages, whole and damaged."""

import random
import re
import struct

import pytest
from rosbags.rosbag1 import Reader as TheirReader

from smart_recorder import Reader, decode, post_process
from smart_recorder.bags.formats import open_storage
from smart_recorder.sources import open_source
from smart_recorder.sources.search_path import using_definitions

from support import independent, ros1

PAYLOADS = [ros1.temperature(number) for number in range(200)]
containers = pytest.mark.parametrize("write", [ros1.write_bag, ros1.write_mcap])
compressions = pytest.mark.parametrize("compression", [None, "BZ2", "LZ4"])


def values(path):
    reader = Reader(path, strict=False)
    return [round(decode(message).temperature) for message in reader.messages()], reader.damage


def chunk_positions(path):
    with TheirReader(path) as reader:
        return [chunk.pos for chunk in reader.chunk_infos]


@pytest.mark.parametrize("name", ["bags/ros1_turtlesim_bz2.bag", "small_topics/laser_scan.bag"])
def test_a_real_bag_has_the_messages_that_rosbags_finds(data, name):
    with TheirReader(data / name) as reader:
        expected = [(time, connection.topic, bytes(raw)) for connection, time, raw in reader.messages()]
    source = open_storage(data / name)
    assert sorted((m.time, m.channel.topic, m.data) for m in source.messages()) == sorted(expected)
    assert not source.damage


@containers
def test_either_container_gives_a_ros2_bag_and_names_what_it_lacks(tmp_path, write):
    path = write(tmp_path / "in", PAYLOADS)
    output = post_process(path).output
    assert [message.temperature for message in independent.decoded(output, "/t")] == list(range(200))
    assert ["header.seq" in line for line in open_source(path).not_kept] == [True]


@containers
@pytest.mark.parametrize("definition", ["", "not a definition !", "float32 other\n", "Missing part\n", "Own own\n"])
def test_a_topic_with_an_unusable_definition_is_kept_until_one_is_given(tmp_path, write, definition):
    path = write(tmp_path / "in", PAYLOADS, "acme/msg/Own", definition=definition)
    source = open_source(path)
    assert [(m.channel.definition, m.data) for m in source.messages()] == [("", data) for data in PAYLOADS]
    assert source.not_kept[0].startswith("/t has ")
    (tmp_path / "Own.msg").write_text("Header header\nfloat64 temperature\nfloat64 variance\n")
    with using_definitions(tmp_path):
        assert values(path) == (list(range(200)), [])


@containers
def test_a_standard_type_needs_no_definition(tmp_path, write):
    assert values(write(tmp_path / "in", PAYLOADS, definition="")) == (list(range(200)), [])


def test_a_type_unlike_its_ros2_namesake_keeps_its_own_fields(tmp_path):
    data = PAYLOADS[0][:-16] + struct.pack("<B4f", 0, 1, 0, 9, 2.5)
    path = ros1.write_bag(tmp_path / "in", [data], "sensor_msgs/msg/Range")
    assert independent.decoded(post_process(path).output, "/t")[0].range == 2.5
    assert any("ROS 1 fields of sensor_msgs/msg/Range" in line for line in open_source(path).not_kept)


def test_caller_ids_are_named_as_not_kept(data):
    assert any("caller ids" in line for line in open_source(data / "small_topics/laser_scan.bag").not_kept)


def test_a_damaged_array_length_is_refused_at_once(tmp_path):
    source = open_source(ros1.write_bag(tmp_path / "in", [bytes(4), b"\xff" * 4], "geometry_msgs/msg/Polygon"))
    assert len(list(source.messages())) == len(source.damage) == 1


@compressions
@pytest.mark.parametrize("offset", [0, 200])
@pytest.mark.parametrize("has_index", [True, False])
def test_damage_costs_at_most_its_chunk(tmp_path, compression, offset, has_index):
    path = ros1.write_bag(tmp_path / "in.bag", PAYLOADS, compression=compression)
    data, position = bytearray(path.read_bytes()), chunk_positions(path)[2] + offset
    data[position : position + 100] = b"\xee" * 100
    path.write_bytes(data if has_index else data[:-30])
    found, damage = values(path)
    assert damage
    assert 200 - (25 if compression else 3) <= len(found) < 200
    assert found[-100:] == list(range(100, 200))


@compressions
def test_an_active_bag_gives_its_unfinished_chunk(tmp_path, compression):
    path = ros1.write_bag(tmp_path / "in.bag.active", PAYLOADS, compression=compression)
    last, data = chunk_positions(path)[-1], path.read_bytes()
    start = last + 8 + int.from_bytes(data[last : last + 4], "little")
    body = data[start : start + int.from_bytes(data[start - 4 : start], "little")]
    head = re.sub(rb"(?s)size=....", b"size=\0\0\0\0", data[last : start - 4]) + bytes(4)
    path.write_bytes(re.sub(rb"(?s)index_pos=.{8}", b"index_pos=" + bytes(8), data[:last]) + head + body)
    found, damage = values(tmp_path)
    assert found == list(range(200))
    assert any("index is missing" in line for line in damage)


@compressions
def test_a_cut_anywhere_gives_the_start_and_is_reported(tmp_path, compression):
    path = ros1.write_bag(tmp_path / "in.bag", PAYLOADS, compression=compression)
    data, second = path.read_bytes(), chunk_positions(path)[1]
    counts = []
    for size in sorted(random.Random(1).sample(range(second, len(data)), 10)):
        path.write_bytes(data[:size])
        found, damage = values(path)
        assert damage
        assert found == list(range(len(found)))
        counts.append(len(found))
    assert counts == sorted(counts)
    assert counts[-1] > 150
