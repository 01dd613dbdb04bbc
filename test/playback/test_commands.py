import pytest

from smart_recorder.core.units import FOREVER
from smart_recorder.playback.playlist import Playlist
from smart_recorder.sources import open_source

from support import samples
from support.bags import write_bag

COMMANDS = {
    "/drive": "geometry_msgs/Twist",
    "/r1/cmd_vel_nav": "geometry_msgs/TwistStamped",
    "/goal_pose": "geometry_msgs/PoseStamped",
}
SENSED = {"/odom": "nav_msgs/Odometry", "/vehicle/twist": "geometry_msgs/TwistStamped"}


@pytest.mark.parametrize(("topics", "named"), [(None, []), (("*",), []), (("*", "/drive"), ["/drive"])])
def test_a_command_is_played_only_if_it_is_named_in_full(tmp_path, topics, named):
    messages = [samples.message(samples.channel(*pair), 0) for pair in (COMMANDS | SENSED).items()]
    playlist = Playlist(open_source(write_bag(tmp_path / "bag", messages)), topics, [], -FOREVER, FOREVER)
    assert {message.channel.topic for message in playlist.messages(playlist.start)} == {*SENSED, *named}
    assert len(playlist.omissions()) == len(COMMANDS) - len(named)
