import contextlib
import os
import shutil
import signal
from pathlib import Path
from xml.etree import ElementTree

import pytest

from smart_recorder import Error, Reader
from smart_recorder.core import files

pytest.importorskip("rclpy")

from smart_recorder.nodes import transport

from support import wait_for
from support.robot import BEST_EFFORT, text

CONFIG = files.shipped("config")
VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"


@pytest.fixture
def environment(monkeypatch, tmp_path):
    """Empty, on a machine whose socket buffers are large enough."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(transport, "_LEAST_CAPACITY", 1)
    monkeypatch.setattr("os.environ", {})
    return os.environ


def profile_of(node_name):
    """It also checks that commands started later get the user's environment."""
    before = dict(os.environ)
    with transport.chosen_transport(node_name):
        chosen = os.environ.get(VARIABLE)
    assert os.environ == before
    return chosen and Path(chosen).name


def test_udp_is_chosen_only_if_the_socket_buffer_is_large(environment, monkeypatch):
    assert profile_of("recorder") == "fastdds_receive_by_udp.xml"
    monkeypatch.setattr(transport, "_LEAST_CAPACITY", 1 << 40)
    assert profile_of("recorder") is None


@pytest.mark.parametrize("variable", [VARIABLE, "FASTDDS_BUILTIN_TRANSPORTS", "ROS_DISCOVERY_SERVER"])
def test_the_users_own_settings_are_kept(environment, variable):
    environment[variable] = "mine"
    assert profile_of("recorder") == environment.get(VARIABLE)


def test_a_profile_in_the_working_folder_is_kept(environment):
    Path("DEFAULT_FASTRTPS_PROFILES.xml").touch()
    assert profile_of("recorder") is None


def test_only_senders_of_large_messages_take_the_shared_memory_of_our_profile(environment):
    environment[VARIABLE] = shutil.copy(CONFIG / "fastdds_large_messages.xml", "copy.xml")
    assert profile_of("recorder") == "fastdds_receive_by_shared_memory.xml"
    assert profile_of("player") == "copy.xml"
    Path("copy.xml").write_text(Path("copy.xml").read_text().replace("4096", "8192"))
    assert profile_of("recorder") == "copy.xml"


def test_no_profile_adds_a_network_transport_which_would_ignore_localhost_only():
    kinds = {kind.text for path in CONFIG.glob("*.xml") for kind in ElementTree.parse(path).iterfind(".//{*}type")}
    assert kinds == {"SHM"}


@pytest.mark.skipif(not transport.udp_capacity(), reason="net.core.rmem_max is too low")
def test_large_best_effort_messages_wait_for_a_recorder_that_is_held_up(robot):
    recorder = robot.record()
    publisher, pid = robot.publisher("/bulk", qos=BEST_EFFORT), recorder.nodes()["recorder"]
    stop = robot.in_background(lambda: publisher.publish(text("small")), 0.05)
    robot.wait_until_written("/bulk", 1)  # only now is it certain that both ends have matched
    stop()
    os.kill(pid, signal.SIGSTOP)
    for letter in "ab":
        publisher.publish(text(letter * 2_000_000))
    os.kill(pid, signal.SIGCONT)
    wait_for(lambda: large_messages(robot) == 2, "both large messages")


def large_messages(robot):
    with contextlib.suppress(Error, OSError):  # the spool changes while it is read
        return sum(len(m.data) > 2_000_000 for m in Reader(robot.output / "spool", strict=False).messages("/bulk"))
    return 0
