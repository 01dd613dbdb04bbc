import pytest

from support import wait_for

pytest.importorskip("rclpy")

from support.robot import BEST_EFFORT, LATCHED, RELIABLE, text, texts


def test_publishers_of_every_qos_on_one_topic_are_recorded_once_each(robot):
    latched = robot.publisher("/mixed", qos=LATCHED, subscribers=0)
    latched.publish(text("before the start"))
    recorder = robot.record()
    robot.wait_until_written("/mixed", 1)
    reliable = robot.publisher("/mixed", qos=RELIABLE)
    best_effort = robot.publisher("/mixed", qos=BEST_EFFORT)
    wait_for(lambda: latched.get_subscription_count() == 3, "a subscription for each offer")
    for number in range(20):
        for name, publisher in (("latched", latched), ("reliable", reliable), ("best effort", best_effort)):
            publisher.publish(text(f"{name} {number}"))
        reliable.publish(text("the same bytes"))
    robot.wait_until_written("/mixed", 81)
    recorder.stop()
    expected = [f"{name} {number}" for name in ("latched", "reliable", "best effort") for number in range(20)]
    assert sorted(texts(robot.continuous, "/mixed")) == sorted(
        ["before the start", *expected, *["the same bytes"] * 20]
    )
