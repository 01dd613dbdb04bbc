"""What is published has to fit the installed type."""

from dataclasses import replace

from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Range

from smart_recorder.nodes.publishers import Publishers

from support import samples, wait_for

RANGE = samples.channel("/sonar", "sensor_msgs/Range")


def test_bytes_of_another_layout_are_not_published(robot):
    publishers, received = Publishers(robot.node), []
    assert not publishers.publisher(replace(RANGE, definition=RANGE.definition.replace("float32 variance\n", "")))
    robot.node.create_subscription(Range, "/sonar", received.append, 10, raw=True)
    publisher = publishers.publisher(replace(RANGE, definition=""))
    wait_for(lambda: publishers.by_topic[RANGE.topic, RANGE.type].get_subscription_count(), "the subscriber")
    good = samples.cdr(RANGE.type, range=2.0)
    publisher.publish(good + b"\x01" * 16)
    publisher.publish(samples.cdr(RANGE.type, range=3.0))
    wait_for(lambda: received, "a message")
    assert deserialize_message(received[0], Range).range == 3.0
