import pytest

pytest.importorskip("rclpy")

from nav_msgs.msg import Odometry

from smart_recorder import load_config
from smart_recorder.msg import Interval

from support import run_process, samples, wait_for


def test_with_no_config_it_says_that_no_trigger_can_fire_until_it_finds_the_odometry(robot):
    robot.listen(Odometry, "/odom")  # a subscriber alone is no odometry
    intervals = robot.listen(Interval, "/smart_recorder/intervals")
    robot.record()
    robot.wait_for_status(lambda status: "no trigger can fire" in status.message, "the note")

    publisher = robot.publisher("/odometry/filtered", Odometry, subscribers=2)  # the recorder and the trigger node
    speeds = iter([20.0] * 125)

    def publish():
        publisher.publish(samples.cdr("nav_msgs/Odometry", twist__twist__linear__x=next(speeds, 0.0)))

    robot.in_background(publish, 0.02)
    assert wait_for(lambda: intervals, "the brake")[0].trigger == "hard_brake"
    assert "no trigger" not in robot.statuses[-1].message


def test_init_listens_to_the_robot(robot):
    publisher = robot.publisher("/wheels", Odometry, subscribers=0)
    robot.in_background(lambda: publisher.publish(Odometry()), 0.05)
    result = run_process("init", "-o", robot.folder / "robot.yaml", "--seconds", 1)
    assert result.returncode == 0, result.stderr
    config = load_config(robot.folder / "robot.yaml")
    assert "/wheels" in config.topics.small
    assert [(trigger.name, trigger.topic) for _, trigger in config.triggers] == [("hard_brake", "/wheels")]
