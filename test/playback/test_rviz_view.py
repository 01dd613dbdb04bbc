import numpy as np
import pytest
import yaml

from smart_recorder.core.units import FOREVER
from smart_recorder.playback.playlist import Playlist
from smart_recorder.playback.rviz_view import Scene
from smart_recorder.sources import open_source

from support import run, samples, scenes
from support.bags import write_bag


def scene_of(bag, topics=None):
    return Scene(Playlist(open_source(bag), topics, [], -FOREVER, FOREVER))


def shown(view):
    displays = yaml.safe_load(view)["Visualization Manager"]["Displays"]
    return {(display["Class"].split("/")[1], display.get("Topic", {}).get("Value")) for display in displays}


@pytest.mark.parametrize(
    ("without", "fixed_frame"), [([], "map"), (["/tf"], "base_link"), (["/tf", "/tf_static"], "lidar")]
)
def test_the_view_fits_the_recording(tmp_path, without, fixed_frame):
    assert run("play", scenes.drive(tmp_path / "bag", without), "--save-view", tmp_path / "a.rviz").returncode == 0
    view = (tmp_path / "a.rviz").read_text()
    assert yaml.safe_load(view)["Visualization Manager"]["Global Options"]["Fixed Frame"] == fixed_frame
    assert shown(view) == {
        ("Grid", None),
        ("TF", None),
        ("PointCloud2", "/points"),
        ("PointCloud2", "/radar/points"),
        ("Image", "/front/image_raw"),
        ("MarkerArray", "/smart_recorder/event_markers"),
    }


def test_the_fixed_frame_is_one_that_the_played_tf_reaches(tmp_path):
    """Odometry names `odom`, but rviz knows only of a wheel."""
    messages = list(open_source(scenes.drive(tmp_path / "full", ["/tf"])).messages())
    wheel = samples.message(scenes.TF, 2, transforms=[scenes.transform(2, "base_link", "wheel")])
    assert scene_of(write_bag(tmp_path / "bag", [*messages, wheel])).fixed_frame == "base_link"
    assert scene_of(scenes.drive(tmp_path / "all"), ("/points", "/odom")).fixed_frame == "lidar"


def test_an_event_has_a_place_only_near_the_times_that_tf_covers(tmp_path):
    scene = scene_of(scenes.drive(tmp_path / "bag"))
    assert [scene.place_at(samples.at(time)) for time in (0.5, 1.05, 9)] == [
        pytest.approx((1, 0, 0)),
        pytest.approx((1.9, 0, 0)),
        None,
    ]


def test_the_camera_is_as_far_away_as_the_walls(tmp_path):
    scan = samples.channel("/scan", "sensor_msgs/LaserScan")
    ranges = np.array([4, 4, 4, np.inf, np.nan], np.float32)
    assert scene_of(write_bag(tmp_path / "bag", [samples.message(scan, 0, ranges=ranges)])).reach == 4


def test_a_compressed_image_is_shown_only_if_rviz_can_decode_it(tmp_path, monkeypatch):
    cameras = [samples.channel(topic, "sensor_msgs/CompressedImage") for topic in ("/image/compressed", "/jpeg")]
    scene = scene_of(write_bag(tmp_path / "bag", [samples.message(camera, 0) for camera in cameras]))
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path))
    before = shown(scene.view())
    (tmp_path / "share/compressed_image_transport").mkdir(parents=True)
    assert shown(scene.view()) - before == {("Image", "/image/compressed")}
    assert "Image" not in dict(before)
