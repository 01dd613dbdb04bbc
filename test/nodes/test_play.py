import itertools
import os
import statistics
import time

import pytest

from smart_recorder.convert.packing import pack
from smart_recorder.core.model import Channel, Message

from support import COMMAND, SECOND, samples, scenes, wait_for

pytest.importorskip("rclpy")

from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import String
from std_srvs.srv import SetBool
from visualization_msgs.msg import MarkerArray

from smart_recorder.hyperframe.archive import ArchiveWriter
from smart_recorder.srv import Seek

from support.bags import write_bag
from support.bench import INTERVALS
from support.launchers import LAUNCHERS
from support.robot import LATCHED, text
from support.video_streams import video_payload

COUNT, STATE = samples.channel("/count"), samples.channel("/state", qos=(samples.LATCHED,))


@pytest.fixture
def recording(tmp_path):
    """A count at 10 Hz for 10 s, a latched state that changes at 1 and 5 s, and an event from 8 s."""
    messages = [Message(COUNT, samples.at(n / 10), text(f"{n:03d}"), 0) for n in range(100)]
    messages += [samples.message(STATE, second, data=f"since {second}") for second in (1, 5)]
    messages.append(Message(INTERVALS, samples.at(9), samples.interval(*map(samples.at, (9, 8, 10))), 0))
    writer = ArchiveWriter(tmp_path / "recording")
    for message in sorted(
        [*messages, Message(Channel("/odd", "odd/msg/Odd"), samples.at(2), b"", 0)], key=lambda m: m.time
    ):
        writer.write(message)
    writer.close()
    return tmp_path / "recording"


def test_video_is_published_from_its_key_frame_while_the_clock_stands_still(robot, tmp_path):
    units = [b"\0\0\1\x41\x9a" if n % 50 else b"\0\0\1\x65\x88" for n in range(100)]
    frames = [video_payload("image", "h264", unit + b"xyz", samples.at(n / 10)) for n, unit in enumerate(units)]
    channel = samples.channel("/video", "sensor_msgs/CompressedImage")
    bag = write_bag(tmp_path / "bag", [Message(channel, samples.at(n / 10), data, 0) for n, data in enumerate(frames)])
    receiver, taken = robot.receiver("/video", CompressedImage, depth=1000), []
    clocks = robot.listen(Clock, "/clock")
    player = robot.start(*COMMAND, "play", bag, "--start", 9.5, "--paused")
    wait_for(lambda: clocks, "the player to find us")
    assert call(robot, SetBool, "pause", data=False).success
    wait_for(lambda: taken.extend(receiver.take().messages) or len(taken) == 50, "every frame")
    assert player.popen.wait(30) == 0
    assert [message.data for message in taken] == frames[50:]
    assert min(clock.clock.sec * SECOND + clock.clock.nanosec for clock in clocks) == samples.at(9.5)
    assert "codec headers were not recorded" in player.output


def test_nothing_is_played_beside_a_robot_that_publishes_a_played_topic(robot, recording):
    robot.node.create_publisher(String, "/state", 1)
    counts, clocks = robot.listen(String, "/count"), robot.listen(Clock, "/clock")
    player = robot.start(*COMMAND, "play", recording, "--delay", 0)
    assert player.popen.wait(30) == 2
    assert "another node publishes /state" in player.output
    assert (counts, clocks) == ([], [])


def call(robot, kind, name, **request):
    client = robot.node.create_client(kind, f"/smart_recorder/player/{name}")
    assert client.wait_for_service(30)
    return client.call(kind.Request(**request))


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_bytes_order_and_timing_are_those_of_the_recording(robot, recording, launcher):
    receiver, taken = robot.receiver("/count", depth=1000), []
    states, clocks = robot.listen(String, "/state"), robot.listen(Clock, "/clock")
    if launcher == "record":
        player = robot.start(*COMMAND, "play", recording, "--rate", 2, "--start", 4, "--paused")
    else:
        arguments = f"path:={recording}", "rate:=2", "start:=4", "paused:=true"
        player = robot.start("ros2", "launch", "smart_recorder", "play.launch.py", *arguments)
    wait_for(lambda: clocks, "the player to find us")  # under load, discovery can outlast --delay
    resumed = time.time_ns()
    assert call(robot, SetBool, "pause", data=False).success
    wait_for(lambda: taken.extend(receiver.take().messages) or len(taken) == 60, "every message")
    assert "/smart_recorder/intervals" not in dict(robot.node.get_topic_names_and_types())
    assert player.popen.wait(30) == 0
    assert [message.data for message in taken] == [text(f"{n:03d}") for n in range(40, 100)]
    # A busy machine delays some messages, but makes none early and leaves the usual gap as it is.
    seconds = [(message.publish_time - resumed) / SECOND for message in taken]
    assert all(second >= n / 20 for n, second in enumerate(seconds))
    assert statistics.median(b - a for a, b in itertools.pairwise(seconds)) == pytest.approx(1 / 20, rel=0.25)
    wait_for(lambda: len(states) >= 2 and clocks[-1].clock.sec * SECOND >= samples.at(9), "the other topics")
    assert [state.data for state in states] == ["since 1", "since 5"]
    times = [clock.clock.sec * SECOND + clock.clock.nanosec for clock in clocks]
    assert (times == sorted(times), times[0]) == (True, samples.at(4))
    assert player.output.count("odd/msg/Odd is not installed") == 1


def test_pause_seek_jump_and_loop(robot, recording):
    counts, states = robot.listen(String, "/count"), robot.listen(String, "/state")
    player = robot.start(*COMMAND, "play", recording, "--paused", "--loop", "--rate", 3, "--topics", "count", "state")
    assert not call(robot, Seek, "seek", time=99.0).success
    assert call(robot, Seek, "seek", event=1).success
    assert counts == []
    call(robot, SetBool, "pause", data=False)
    wait_for(lambda: len(counts) > 21 and len(states) > 1, "the loop")
    assert call(robot, SetBool, "pause", data=True).success
    assert [int(message.data) for message in counts[:22]] == [*range(80, 100), 0, 1]
    assert [state.data for state in states[:2]] == ["since 5", "since 1"]
    player.stop()


def test_rviz_is_started_on_the_view_and_finds_a_marker_at_each_event(robot):
    """A script stands in for rviz2, and notes how it was called."""
    pack(scenes.drive(robot.folder / "bag"), robot.folder / "clip", "best")
    event = '{"id": "a", "trigger": "bump", "description": "", "time": %d, "begin": 0, "end": 0}' % samples.at(0.5)  # noqa: UP031
    (robot.folder / "clip/events.jsonl").write_text(event + "\n")
    (robot.folder / "rviz2").write_text(
        '#!/bin/sh\ncp "$2" view.rviz\necho "$@" > draft\nmv draft arguments\nexec sleep 100\n'
    )
    (robot.folder / "rviz2").chmod(0o755)
    markers = robot.listen(MarkerArray, "/smart_recorder/event_markers", LATCHED)
    player = robot.start(
        *COMMAND, "play", robot.folder / "clip", "--rviz", env={"PATH": f"{robot.folder}:{os.environ['PATH']}"}
    )
    wait_for(lambda: len(markers) > 1 and (robot.folder / "arguments").exists(), "repeated markers, and the viewer")
    player.stop()
    assert "use_sim_time:=true" in (robot.folder / "arguments").read_text()
    assert "Fixed Frame: map" in (robot.folder / "view.rviz").read_text()
    marker = markers[0].markers[1]
    assert (marker.text, marker.header.frame_id, marker.pose.position.x) == (
        "1:bump",
        "map",
        pytest.approx(1, abs=0.01),
    )


def test_a_recorded_clock_is_played_in_place_of_the_recording_time(robot):
    clock = samples.channel("/clock", "rosgraph_msgs/Clock")
    writer = ArchiveWriter(robot.folder / "simulation")
    writer.write(Message(Channel("/json", "Any", serialization="json"), samples.at(0), b"{}", 0))
    for tick in range(10):
        writer.write(samples.message(clock, tick / 10, clock=samples.stamp((100 + tick) * SECOND)))
        writer.write(samples.message(COUNT, tick / 10))
    writer.close()
    clocks = robot.listen(Clock, "/clock")
    player = robot.start(*COMMAND, "play", robot.folder / "simulation", "--start", 0.45, "--paused", "--delay", 0)
    wait_for(lambda: clocks, "the clock while it is paused")
    assert call(robot, SetBool, "pause", data=False).success
    assert player.popen.wait(30) == 0
    wait_for(lambda: clocks[-1].clock.sec == 109, "the last reading")
    assert [second for second, _ in itertools.groupby(message.clock.sec for message in clocks)] == [*range(104, 110)]
    assert "/json is left out: it is serialized as json" in player.output
