"""Topics whose types the recorder's processes cannot import."""

import os
import struct

import pytest
from rosbags.rosbag2 import Reader

from support import independent, wait_for

pytest.importorskip("rclpy")
pytest.importorskip("type_description_interfaces")

from lifecycle_msgs.srv import GetState_Event, GetState_Response
from nav_msgs.msg import Odometry
from rclpy.parameter import Parameter
from sensor_msgs.msg import BatteryState
from std_msgs.msg import String
from type_description_interfaces.msg import Field, FieldType
from type_description_interfaces.srv import GetTypeDescription

from smart_recorder.core.model import Channel
from smart_recorder.messages.definitions import MessageType
from smart_recorder.nodes.subscriptions.receiver import type_support
from smart_recorder.nodes.subscriptions.stand_in import cyclone_shares_memory, hash_of, stand_in

from support.robot import LATCHED, RELIABLE

OTHER_HASH = "RIHS01_" + "ab" * 32


def hiding(folder, *packages):
    for package in packages:
        (folder / f"{package}.py").write_text("raise ImportError")
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}


def connections(bag):
    with Reader(bag) as reader:
        return {connection.topic: connection for connection in reader.connections}


def number(value):
    return b"\0\1\0\0" + struct.pack("<d", value)


class Driver:
    """A node whose types exist nowhere else, each with one float64 `level`. It describes them only when told to."""

    def __init__(self, robot, name="driver"):
        self.node = robot.other_node(name, [Parameter("start_type_description_service", value=False)])

    def publisher(self, topic, type_name, type_hash, subscribers=1):
        class Meta(type(String)):
            _TYPE_SUPPORT = stand_in(type_name, type_hash)

        type_support(String)
        publisher = self.node.create_publisher(Meta("Level", (), {}), topic, RELIABLE)
        wait_for(lambda: publisher.get_subscription_count() >= subscribers, f"subscribers on {topic}")
        return publisher

    def start_describing(self):
        def describe(request, response):
            response.successful = True
            described = response.type_description.type_description
            described.type_name = request.type_name
            described.fields = [Field(name="level", type=FieldType(type_id=FieldType.FIELD_TYPE_DOUBLE))]
            return response

        self.node.create_service(GetTypeDescription, "~/get_type_description", describe)


def test_they_are_recorded_with_their_definitions_and_hashes_and_triggers_know_their_constants(robot):
    odometry = Odometry(child_frame_id="before the start")
    odometry.pose.covariance[35] = 2.5
    robot.publisher("/odometry", Odometry, LATCHED, subscribers=0).publish(odometry)
    when = "msg.power_supply_health == POWER_SUPPLY_HEALTH_DEAD"
    config = f"triggers: [{{type: condition, name: dead, topic: /battery, when: '{when}', forward_time: 0.1}}]"
    recorder = robot.record(config, env=hiding(robot.folder, "nav_msgs", "sensor_msgs", "lifecycle_msgs"))
    calls = robot.publisher("/calls", GetState_Event)
    calls.publish(GetState_Event(response=[GetState_Response()]))
    driver = Driver(robot)
    driver.start_describing()
    driver.publisher("/other_version", "std_msgs/msg/Int8", OTHER_HASH).publish(number(1.5))
    for topic in ("/odometry", "/calls", "/other_version"):
        robot.wait_until_written(topic, 1)
    battery = robot.publisher("/battery", BatteryState, subscribers=2)
    battery.publish(BatteryState(power_supply_health=BatteryState.POWER_SUPPLY_HEALTH_DEAD, cell_voltage=[1, 2]))
    assert [event["trigger"] for event in robot.wait_for_events(1)] == ["dead"]
    robot.wait_until_written("/battery", 1)
    recorder.stop()

    assert "definition" not in recorder.output
    (clip,) = independent.clips(robot.output)
    for bag in (clip, robot.continuous):
        (stored,) = independent.decoded(bag, "/odometry")
        assert (stored.child_frame_id, stored.pose.covariance[35]) == ("before the start", 2.5)
        assert [list(message.cell_voltage) for message in independent.decoded(bag, "/battery")] == [[1, 2]]
        assert [message.level for message in independent.decoded(bag, "/other_version")] == [1.5]
        assert connections(bag)["/odometry"].digest == hash_of(type_support(Odometry)) != ""
        assert connections(bag)["/other_version"].digest == OTHER_HASH
    stored = connections(robot.continuous)["/calls"]
    layout = MessageType(Channel("/calls", "lifecycle_msgs/srv/GetState_Event", stored.msgdef.data, "ros2msg"))
    call = layout.decode(*independent.payloads(robot.continuous)["/calls"])
    assert (len(call.request), len(call.response)) == (0, 1)


def test_without_a_definition_the_bytes_are_recorded_and_that_is_said_until_one_comes(robot):
    config = "triggers: [{type: condition, name: high, topic: /level, when: 'msg.level > 2', forward_time: 0}]"
    recorder = robot.record(config)
    driver = Driver(robot)
    level = driver.publisher("/level", "robot_msgs/action/Fill_FeedbackMessage", OTHER_HASH, subscribers=2)
    level.publish(number(1))
    short_lived = driver.publisher("/gone", "robot_msgs/msg/Gone", "RIHS01_" + "cd" * 32)
    short_lived.publish(number(7))
    short_lived.wait_for_all_acked()
    driver.node.destroy_publisher(short_lived)
    driver.publisher("/humble", "robot_msgs/msg/Old", "").publish(number(8))
    for topic in ("/level", "/gone", "/humble"):
        robot.wait_until_written(topic, 1)
    robot.wait_for_status(lambda s: s.state == s.DEGRADED and "/level is taken without" in s.message, "the warning")
    robot.event(30, 0, trigger="by hand")
    (clip,) = robot.wait_for_clips(1)
    assert not independent.clip_json(clip)["complete"]
    for topic in ("/level", "/gone", "/humble"):
        assert f"{topic} is taken without a definition" in (clip / "clip.json").read_text()
    assert [independent.payloads(clip)[topic] for topic in ("/level", "/gone", "/humble")] == [
        [number(1)],
        [number(7)],
        [number(8)],
    ]

    driver.start_describing()
    stop = robot.in_background(lambda: level.publish(number(3)), period=0.05)
    assert robot.wait_for_events(2)[1]["trigger"] == "high"
    stop()
    Driver(robot, "mute").publisher("/at_the_stop", "robot_msgs/msg/Last", "RIHS01_" + "ef" * 32).publish(number(9))
    recorder.stop()
    assert independent.payloads(robot.continuous)["/at_the_stop"] == [number(9)]


@pytest.mark.parametrize(
    ("settings", "is_on"),
    [
        ("<General/>", False),
        ("<SharedMemory><Enable>true</Enable></SharedMemory>", True),
        ("<SharedMemory>\n<Enable>false</Enable></SharedMemory>", False),
        ("<!-- <SharedMemory><Enable>true</Enable></SharedMemory> -->", False),
    ],
)
def test_cyclones_shared_memory_is_noticed_inline_and_in_a_file(settings, is_on, tmp_path):
    (tmp_path / "cyclone.xml").write_text(settings)
    assert cyclone_shares_memory(settings) == cyclone_shares_memory(f"file://{tmp_path}/cyclone.xml") == is_on
