"""Type supports for types that are not installed, over real DDS. test/native runs these again under ASan and UBSan."""

import contextlib

import pytest

from support import samples, wait_for

pytest.importorskip("rclpy")
from sensor_msgs.msg import Imu

from smart_recorder import _stand_in
from smart_recorder.core.model import RELIABLE, VOLATILE, Channel
from smart_recorder.nodes.subscriptions.receiver import Receiver, type_support
from smart_recorder.nodes.subscriptions.stand_in import hash_of, stand_in


def test_a_stand_in_takes_the_bytes_of_the_real_type(robot):
    real_hash = hash_of(type_support(Imu))
    support = stand_in("sensor_msgs/msg/Imu", real_hash)
    assert hash_of(support) == real_hash
    with contextlib.closing(Receiver(robot.node)) as receiver, type(robot)(robot.folder) as driver:
        receiver.set_channel(Channel("/imu", "sensor_msgs/msg/Imu"))
        receiver.subscribe("/imu", support, reliability=RELIABLE, durability=VOLATILE, depth=10)
        sent = samples.cdr("sensor_msgs/Imu")
        driver.publisher("/imu", Imu).publish(sent)
        (message,) = wait_for(lambda: receiver.take().messages, "the message")
    assert message.data == sent


def test_misuse_raises_and_does_not_crash():
    with pytest.raises(ValueError, match="a hash has 32 bytes, not 5"):
        _stand_in.create(type_support(Imu), "a", "msg", "B", 1, b"short", True)
    with pytest.raises(ValueError, match="PyCapsule"):
        _stand_in.hash_of("no type support")
