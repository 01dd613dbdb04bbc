import os
import signal
import time

import pytest

from support import SECOND, independent, samples

pytest.importorskip("rclpy")

from nav_msgs.msg import Odometry

from support.robot import text

LOST_AT, STOPS_AT = 50, 60


def test_messages_that_dds_holds_back_for_a_repair_keep_their_order_and_their_brake(robot):
    recorder = robot.record("triggers: [{type: hard_brake, window: 0.3, threshold: 20}]")
    odometry, bulk = robot.publisher("/odom", Odometry, subscribers=2), robot.publisher("/bulk")
    readers, sent = [recorder.nodes()[verb] for verb in ("recorder", "trigger")], []

    def drive():
        number = len(sent)
        for pid in readers if number == LOST_AT else ():
            os.kill(pid, signal.SIGSTOP)
        speed = 30.0 * (number < STOPS_AT)
        odometry.publish(
            samples.cdr("nav_msgs/Odometry", pose__pose__position__x=number, twist__twist__linear__x=speed)
        )
        sent.append(time.time_ns())
        if number == LOST_AT + 2:
            bulk.publish(text("x" * 2_000_000))  # overwrites what still waits in Fast DDS's shared memory
            for pid in readers:
                os.kill(pid, signal.SIGCONT)

    stop = robot.in_background(drive, 0.02)
    (event,) = robot.wait_for_events(1)
    stop()
    robot.wait_until_written("/odom", len(sent))
    recorder.stop()
    assert [m.pose.pose.position.x for m in independent.decoded(robot.continuous, "/odom")] == list(range(len(sent)))
    assert event["time"] == pytest.approx(sent[STOPS_AT] + 0.2 * SECOND, abs=0.3 * SECOND)
