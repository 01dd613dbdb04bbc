import pytest

from smart_recorder import post_process

from support import SECOND, independent

pytest.importorskip("rclpy")

CONFIG = """
triggers:
  - {type: hard_brake, backward_time: 1, forward_time: 0}
  - {type: condition, name: slow, topic: /odom, when: msg.twist.twist.linear.x < 12, hold: 1.2, forward_time: 0}
  - {type: condition, name: braking, topic: /imu, when: msg.linear_acceleration.x < -2, hold: 0.8, forward_time: 0}
"""


def test_a_drive_gives_the_same_events_live_and_offline(robot, make_drive):
    drive = make_drive("--start", 320.5, "--duration", 6, "--no-camera")
    recorder = robot.record(CONFIG)
    robot.replay(drive, watched=["/odom", "/imu"])
    recorder.stop()
    live, config = independent.events(robot.output), robot.folder / "config.yaml"
    assert {event["trigger"] for event in live} == {"hard_brake", "slow", "braking"}

    again = post_process(robot.output / "spool", config=config, dry_run=True).events
    assert [(e.trigger, e.time) for e in again] == [
        (e["trigger"], pytest.approx(e["time"], abs=0.2 * SECOND)) for e in live
    ]

    # The replay's own delays are not the recorder's, so moments are compared by the stamps that arrived at them.
    arrivals = [time for topic, time, _ in independent.read_bag(robot.continuous) if topic == "/imu"]
    offline = post_process(drive, config=config, dry_run=True)
    margin = 0.2 + robot.replay_lag  # a late burst shifts samples between a trigger's windows
    assert [(e.trigger, (e.time - offline.start) / SECOND) for e in offline.events] == [
        (e["trigger"], pytest.approx(sum(time <= e["time"] for time in arrivals) / 100, abs=margin)) for e in live
    ]
