"""A camera goes through the recorder as video, and comes out of `play` as images."""

import pytest

from support import COMMAND, independent, run, wait_for

pytest.importorskip("rclpy")
pytest.importorskip("av")

from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image
from std_srvs.srv import SetBool

from support import samples
from support.cameras import RAW, assert_shows, raw, watch


def test_a_live_clip_holds_video_that_plays_as_images(robot):
    recorder = robot.record("output: {video: {topics: [/cam/*]}}")
    camera = robot.publisher(RAW.topic, Image)
    for tick in range(8):
        camera.publish(raw(tick).data)
    robot.wait_until_written(RAW.topic, 8)
    assert run("mark", "look").returncode == 0
    recorder.stop()
    robot.node.destroy_publisher(camera)  # nothing is played beside a live camera
    (clip,) = independent.clips(robot.output)
    assert_shows(watch(clip), range(8))

    images, clocks = robot.listen(Image, RAW.topic, raw=True), robot.listen(Clock, "/clock")
    player = robot.start(*COMMAND, "play", clip, "--paused", "--rate", 10, "--delay", 0, "--topics", "/cam/*")
    wait_for(lambda: clocks and robot.node.count_publishers(RAW.topic) == 1, "the player")
    client = robot.node.create_client(SetBool, "/smart_recorder/player/pause")
    assert client.wait_for_service(30)
    assert client.call(SetBool.Request(data=False)).success
    wait_for(lambda: len(images) == 8, "every image")
    assert player.popen.wait(30) == 0
    pictures = [samples.STORE.deserialize_cdr(data, RAW.type).data.reshape(48, 64, 3) for data in images]
    assert_shows(dict(enumerate(pictures)), range(8))
