"""What is published has to fit the installed type."""

from dataclasses import replace

from geometry_msgs.msg import Vector3
from rclpy.serialization import deserialize_message

from smart_recorder.nodes.publishers import Publishers

from support import samples, wait_for

WIND = samples.channel("/wind", "geometry_msgs/Vector3")


def test_bytes_of_another_layout_are_not_published(robot):
    publishers, received = Publishers(robot.node), []
    assert not publishers.publisher(replace(WIND, definition=WIND.definition.replace("float64 z\n", "")))
    robot.node.create_subscription(Vector3, "/wind", received.append, 10, raw=True)
    publisher = publishers.publisher(replace(WIND, definition=""))
    wait_for(lambda: publishers.by_topic[WIND.topic, WIND.type].get_subscription_count(), "the subscriber")
    good = samples.cdr(WIND.type, z=2.0)
    publisher.publish(good + b"\x01" * 16)
    publisher.publish(samples.cdr(WIND.type, z=3.0))
    wait_for(lambda: received, "a message")
    assert deserialize_message(received[0], Vector3).z == 3.0
