import os
from pathlib import Path

import pytest

from smart_recorder.core.topics import PAUSE_RULES_TOPIC
from smart_recorder.nodes.presence import is_recorder_present

from support import COMMAND, independent, run, wait_for

pytest.importorskip("rclpy")

import namespaces
from diagnostic_msgs.msg import DiagnosticStatus
from link_cost import measure
from rclpy.utilities import get_rmw_implementation_identifier
from sensor_msgs.msg import Image
from std_msgs.msg import String

from support.bench import write_config
from support.launchers import LAUNCHERS
from support.robot import BEST_EFFORT, LATCHED, text
from support.udp import free_port, send

IS_FAST_DDS = "fastrtps" in get_rmw_implementation_identifier()
needs_namespaces = pytest.mark.skipif(
    not (IS_FAST_DDS and namespaces.are_available()),
    reason="needs network namespaces, and Fast DDS, by whose profile the two ends find each other",
)


def test_udp_packets_are_a_large_topic_like_any_other(robot):
    port, cpu = free_port(), min(os.sched_getaffinity(0))
    recorder = robot.record(
        f"udp: [{{port: {port}, address: 127.0.0.1, topic: /udp/lidar, cpus: {cpu}}}]\ncpus: {{recorder: {cpu}}}"
    )
    main = recorder.nodes()["recorder"]
    (thread,) = (task for task in Path(f"/proc/{main}/task").iterdir() if "udp_capture" in (task / "comm").read_text())
    assert os.sched_getaffinity(main) == os.sched_getaffinity(int(thread.name)) == {cpu}
    payloads = [number.to_bytes(4, "big") * 300 for number in range(2000)]
    robot.event(90, 150)
    send(port, payloads, pause=0.0001)
    robot.wait_for_events(1)
    assert (
        f"cannot listen on UDP 127.0.0.1:{port}"
        in run("record", "--config", robot.folder / "config.yaml", "-o", robot.folder / "b").stderr
    )
    recorder.stop()
    batches = independent.decoded(*independent.clips(robot.output), "/udp/lidar")
    assert b"".join(batch.data.tobytes() for batch in batches) == b"".join(payloads)
    assert "/udp/lidar" not in independent.payloads(robot.continuous)


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_late_receiver_gets_the_latched_topics_and_each_topic_keeps_its_qos(robot, launcher):
    def link(role, name, value):
        if launcher == "record":
            return robot.start(*COMMAND, "link", role, f"--{name}", value)
        return robot.start("ros2", "launch", "smart_recorder", "link.launch.py", f"role:={role}", f"{name}:={value}")

    sender = link("send", "topics", "/latched,/fast")
    robot.publisher("/latched", qos=LATCHED).publish(text("old"))
    fast = robot.publisher("/fast", qos=BEST_EFFORT)
    robot.in_background(lambda: fast.publish(text("new")), 0.05)
    receiver = link("receive", "prefix", "/far")
    arrived, reports = (
        robot.listen(String, "/far/fast", BEST_EFFORT),
        robot.listen(DiagnosticStatus, "/smart_recorder/link_status"),
    )
    wait_for(lambda: len(arrived) > 20 and reports, "the link")
    latched = robot.listen(String, "/far/latched", LATCHED)
    wait_for(lambda: latched, "the latched message")
    assert robot.node.get_publishers_info_by_topic("/far/fast")[0].qos_profile.reliability == BEST_EFFORT.reliability
    assert {item.key: item.value for item in reports[-1].values}["missed_windows"] == "0"
    sender.stop(), receiver.stop()
    assert [message.data for message in latched] == ["old"]


@pytest.mark.parametrize("prefix", ["", "/link"])
def test_nothing_is_fed_back(robot, prefix):
    remap = [] if prefix else ["--ros-args", "-r", "/link/count:=/count"]
    ends = robot.start(*COMMAND, "link", "send"), robot.start(*COMMAND, "link", "receive", *remap)
    sent, _ = robot.count_up("/count", 0.05)
    arrived = robot.listen(String, f"{prefix}/count")

    def forwarded():
        values = [message.data for message in arrived]
        return len(values) if prefix else len(values) - len(set(values))

    wait_for(lambda: forwarded() >= 30, "time for an echo to go round several times")
    for end in ends:
        end.stop()
    values = [message.data for message in arrived]
    assert max(map(values.count, values)) == (1 if prefix else 2)
    assert not any(topic.startswith("/link/link") for topic, _ in robot.node.get_topic_names_and_types())
    assert len(set(values)) <= len(sent)


def test_the_link_obeys_the_recorders_pause(robot):
    assert not is_recorder_present(PAUSE_RULES_TOPIC)
    robot.record("triggers: []")
    assert is_recorder_present(PAUSE_RULES_TOPIC)  # so that slow discovery cannot hide it from the sender
    assert run("pause", "--topics", "/cam").returncode == 0
    robot.start(*COMMAND, "link", "send", env={"ROS_HOME": str(robot.folder / "elsewhere")})
    robot.start(*COMMAND, "link", "receive")
    arrived = {topic: robot.listen(String, f"/link{topic}") for topic in ("/cam", "/odometer")}
    for topic in arrived:
        robot.count_up(topic, 0.05)
    wait_for(lambda: len(arrived["/odometer"]) > 10, "the link")
    assert not arrived["/cam"]
    assert run("resume").returncode == 0
    wait_for(lambda: arrived["/cam"], "the resumed topic")


@needs_namespaces
def test_between_namespaces_one_percent_of_loss_costs_few_windows(domain, data):
    """With the IMU alone, since the share of a lidar's windows that is coded in time measures the machine."""
    with namespaces.Wire(loss=0.01) as wire:
        result = measure(wire, codec="best", lidar=False, seconds=4, settling=1)
    assert (result.delivered > 0.75, result.altered) == (True, 0)
    assert result.packets < 400 / 4  # plain DDS sends at least one for each message


@needs_namespaces
def test_a_slow_link_still_delivers_whole_windows(domain, data):
    with namespaces.Wire(rate=400_000) as wire:
        result = measure(wire, codec="best", lidar=True, seconds=8, settling=5)
    assert (0 < result.delivered < 0.7, result.altered) == (True, 0)


def test_doctor_names_each_fix_and_changes_nothing(robot):
    triggers = "triggers: [{type: hard_brake, topic: /speed}, {type: silence, topic: /image}]"
    config = write_config(robot.folder, f"{triggers}\nspool: {{max_size: 10MB}}\noutput: {{min_free: 900TB}}")
    publisher, noise = robot.publisher("/image", Image, subscribers=0), Image(data=os.urandom(600_000))
    robot.in_background(lambda: publisher.publish(noise), 0.1)
    by_shared_memory = os.environ | {"FASTDDS_BUILTIN_TRANSPORTS": "DEFAULT"}
    result = run("doctor", "--config", config, "-o", robot.output, "--seconds", 2, env=by_shared_memory)
    assert (result.returncode, robot.output.exists()) == (1, False)
    for line in (
        "FIX  triggers: hard_brake watches /speed, which nobody publishes",
        "ok   triggers: silence watches /image",
        "_DEFAULT_PROFILES_FILE=" if IS_FAST_DDS else "ok   DDS profile:",
        "FIX  pre-roll: spool.max_size holds",
        "FIX  disk room:",
        "disk speed:",
    ):
        assert line in result.stdout
