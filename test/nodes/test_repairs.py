import os
import signal
import time

import pytest

from support import SECOND, independent, samples

pytest.importorskip("rclpy")

from nav_msgs.msg import Odometry

from support.robot import text

LOST_AT, STOPS_AT = 20, 30
FIRES_AT = STOPS_AT + 6  # the seventh of ten samples at rest takes 21 m/s off their mean


def test_messages_that_dds_holds_back_for_a_repair_keep_their_order_and_their_brake(robot):
    by_shared_memory = {"FASTDDS_BUILTIN_TRANSPORTS": "DEFAULT"}
    recorder = robot.record("triggers: [{type: hard_brake, window_samples: 10, threshold: 20}]", env=by_shared_memory)
    odometry, bulk = robot.publisher("/odom", Odometry, subscribers=2), robot.publisher("/bulk")
    readers, sent = [recorder.nodes()[verb] for verb in ("recorder", "trigger")], []

    def drive():
        number = len(sent)
        for pid in readers if number == LOST_AT else ():
            os.kill(pid, signal.SIGSTOP)
        speed = 30.0 * (number < STOPS_AT)
        sent.append(time.time_ns())
        odometry.publish(
            samples.cdr("nav_msgs/Odometry", pose__pose__position__x=number, twist__twist__linear__x=speed)
        )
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
    # The release comes with a heartbeat, seconds later. The event has the time at which its sample was sent.
    assert 0 <= event["time"] - sent[FIRES_AT] < 0.5 * SECOND
