import time

import pytest

from support import samples, wait_for

pytest.importorskip("rclpy")

from std_msgs.msg import String

from smart_recorder.core.model import Channel
from smart_recorder.messages.definitions import MessageType
from smart_recorder.nodes.definitions import definition
from smart_recorder.nodes.raw_subscription import RawSubscription


def test_rclpys_private_interface_gives_bytes_times_and_sequence_numbers(robot):
    subscription = RawSubscription(robot.node, "/chatter", String, reliability=1, durability=2, depth=10)
    publisher, taken, before = robot.publisher("/chatter"), [], time.time_ns()
    payloads = [samples.cdr("std_msgs/String", data=word) for word in ("one", "two")]
    for payload in payloads:
        publisher.publish(payload)
    wait_for(lambda: taken.extend(subscription.take()) or len(taken) == 2, "both messages")
    assert [(data, sequence) for data, _, _, sequence in taken] == [(payloads[0], 1), (payloads[1], 2)]
    assert all(before <= sent <= received <= time.time_ns() for _, received, sent, _ in taken)
    assert subscription.take_lost() == 0


@pytest.mark.parametrize(
    ("type_name", "fields"),
    [
        ("sensor_msgs/msg/PointCloud2", ["header", "height"]),
        ("smart_recorder/msg/StaticInfo", ["header", "vehicle"]),
        ("smart_recorder/srv/Mark_Event", ["info", "request"]),
    ],
)
def test_a_definition_holds_every_type_that_it_uses(type_name, fields):
    layout = MessageType(Channel("/topic", type_name, definition(type_name), "ros2msg"))
    assert list(layout.fields(layout.name))[:2] == fields
