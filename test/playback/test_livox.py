"""Livox's CustomMsg is a cloud like any other."""

import struct

import pytest

from smart_recorder import Reader, frames, points
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.units import FOREVER
from smart_recorder.playback.playlist import Playlist
from smart_recorder.playback.rviz_view import Scene
from smart_recorder.previews.views import Views
from smart_recorder.sources import open_source

from support import samples
from support.bags import write_bag

DEFINITION = f"""\
std_msgs/Header header
uint64 timebase
uint32 point_num
uint8 lidar_id
uint8[3] rsvd
CustomPoint[] points
{"=" * 80}
MSG: livox_ros_driver2/CustomPoint
uint32 offset_time
float32 x
float32 y
float32 z
uint8 reflectivity
uint8 tag
uint8 line
{"=" * 80}
MSG: std_msgs/Header
builtin_interfaces/Time stamp
string frame_id
{"=" * 80}
MSG: builtin_interfaces/Time
int32 sec
uint32 nanosec
"""
POINTS = [(1.0, 2.0, 3.0, 40, 16, 1, 500), (4.0, 5.0, 6.0, 70, 0, 2, 900)]


@pytest.fixture
def bag(tmp_path):
    head = struct.pack("<iII4sQI4xI", 7, 8, 4, b"top", 0, len(POINTS), len(POINTS))
    body = b"\0".join(struct.pack("<I3f3B", point[-1], *point[:-1]) for point in POINTS)
    channel = Channel("/livox/lidar", "livox_ros_driver2/msg/CustomMsg", DEFINITION, "ros2msg")
    return write_bag(tmp_path / "bag", [Message(channel, samples.at(0), b"\0\1\0\0" + head + body, 0)])


def test_points_and_frames_give_its_values(bag):
    assert points(next(Reader(bag).messages())).tolist() == POINTS
    assert next(frames(bag)).points[["x", "y", "z", "intensity"]].tolist() == [point[:4] for point in POINTS]


def test_a_preview_draws_it(bag):
    assert Views(open_source(bag)).picture_at(samples.at(0))[0] == "/livox/lidar"


def test_it_is_also_played_as_a_cloud_that_rviz_shows(bag):
    playlist = Playlist(open_source(bag), None, [], -FOREVER, FOREVER)
    _, played = playlist.messages(playlist.start)
    cloud = samples.STORE.deserialize_cdr(played.data, "sensor_msgs/msg/PointCloud2")
    assert (cloud.header.stamp.sec, cloud.width, points(played).tolist()) == (7, 2, POINTS)
    assert (Scene(playlist).fixed_frame, "Value: /livox/lidar_points" in Scene(playlist).view()) == ("top", True)
