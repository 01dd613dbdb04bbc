import itertools
import re

import pytest

from support import SECOND, independent, samples, wait_for

pytest.importorskip("rclpy")

from rosgraph_msgs.msg import Clock

from support.faults import Faults
from support.robot import LATCHED, text, texts

TRIGGERS = """
topics: {large: [/large]}
max_backward_time: 100
spool: {segment_time: 0.5}
triggers:
  - {type: drive_event, topic: /now, backward_time: 100, forward_time: 0}
  - {type: regular_interval, period: 600}
  - {type: silence, topic: /large, timeout: 120, backward_time: 1}
"""


def test_pre_roll_crosses_steps_of_the_wall_clock_both_ways(robot):
    faults = Faults(robot.folder, robot.output)
    recorder = robot.record(TRIGGERS, env=faults.env)
    sent, _ = robot.count_up("/large", subscribers=2)
    event = robot.publisher("/now", subscribers=2)
    robot.wait_until_written("/large", 10)
    steps = [100 * 86400, -3600]
    for offset in itertools.accumulate(steps):
        faults.set(step=offset)
        before_the_event = len(sent) + 10
        robot.wait_until_written("/large", before_the_event)
    event.publish(text("now"))
    (clip,) = robot.wait_for_clips(1)
    recorder.stop()
    assert [event["trigger"] for event in independent.events(robot.output)] == ["drive_event"]
    found = sorted(map(int, texts(clip, "/large")))
    assert found == list(range(len(found)))
    assert len(found) >= before_the_event
    logged = re.findall(r"the wall clock stepped by (\S+) s", recorder.output)
    assert list(map(float, logged)) == pytest.approx(steps, abs=0.1)


def test_a_restarted_simulation_is_a_new_run_that_keeps_its_latched_topics(robot):
    robot.publisher("/description", qos=LATCHED, subscribers=0).publish(text("robot"))
    recorder = robot.record("use_sim_time: true" + TRIGGERS, wait=False)
    clock, large = robot.publisher("/clock", Clock, subscribers=2), robot.publisher("/large", subscribers=2)
    event = robot.publisher("/now", subscribers=2)
    wait_for(lambda: robot.counts("/description"), "the latched message")

    def tick(second, count):
        clock.publish(samples.cdr("rosgraph_msgs/Clock", clock=samples.stamp(second * SECOND)))
        robot.wait_until_written("/clock", count)

    for number, (simulation, second) in enumerate([("first", 1), ("first", 5), ("second", 2)], 1):
        tick(second, number)
        large.publish(text(simulation))
    event.publish(text("now"))
    robot.wait_for_events(1)
    recorder.stop()
    (first, second), (clip,) = independent.runs(robot.output), independent.clips(robot.output)
    assert (independent.events(first), clip.parents[1]) == ([], second)
    assert (texts(clip, "/large"), texts(clip, "/description")) == (["second"], ["robot"])
    assert texts(first / "continuous", "/description") == texts(second / "continuous", "/description") == ["robot"]
