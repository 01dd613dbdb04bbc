import pytest

from support import independent, samples, wait_for
from support.bench import write_config

pytest.importorskip("rclpy")

from action_msgs.msg import GoalStatusArray
from rcl_interfaces.msg import Log

from smart_recorder import post_process

from support.robot import LATCHED, text

TRIGGERS = """
triggers:
  - {type: condition, name: aborted, topic: /go/_action/status, for_each: msg.status_list, key: item.goal_info.goal_id,
     when: item.status == STATUS_ABORTED, forward_time: 0}
  - {type: condition, name: both, inputs: {a: /cam/a, b: /b}, when: a.data == b.data, forward_time: 0}
  - {type: silence, topic: /cam/*, timeout: 0.2, forward_time: 0}
  - {type: condition, name: logged, topic: /rosout, when: "matches(msg.msg, 'abort|recording')", forward_time: 0}
"""


def test_conditions_give_the_same_events_live_and_offline(robot):
    def goals(*states):
        status.publish(samples.cdr("action_msgs/GoalStatusArray", status_list=samples.goal_statuses(*states)))

    status = robot.publisher("/go/_action/status", GoalStatusArray, LATCHED, subscribers=0)
    goals(6)
    lines = robot.listen(Log, "/rosout")
    recorder = robot.record(TRIGGERS)
    a, b = robot.publisher("/cam/a", subscribers=2), robot.publisher("/b", subscribers=2)
    wait_for(lambda: status.get_subscription_count() >= 2, "the recorder and the trigger")
    robot.wait_until_written("/go/_action/status", 1)
    a.publish(text("same"))
    b.publish(text("same"))
    goals(6, 6)
    robot.wait_for_events(1)
    robot.wait_until_written("/b", 1)
    goals(6, 6, 2)
    robot.wait_until_written("/go/_action/status", 3)
    recorder.stop()  # the other triggers may still wait for late messages, and must give their events now
    assert any("abort" in line.msg or "recording" in line.msg for line in lines)
    live = sorted((event["trigger"], event["description"]) for event in independent.events(robot.output))
    assert live == [
        ("aborted", "01" * 16 + ": item.status == STATUS_ABORTED"),
        ("both", "a.data == b.data"),
        ("silence", "no message on /cam/a for 0.2 s"),
    ]
    offline = post_process(robot.continuous, config=write_config(robot.folder, TRIGGERS), dry_run=True).events
    assert sorted((event.trigger, event.description) for event in offline) == live
