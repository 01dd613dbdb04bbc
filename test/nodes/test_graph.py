import os
import signal
import time

import pytest

from support import COMMAND, SECOND, independent, wait_for

pytest.importorskip("rclpy")

from sensor_msgs.msg import Image
from std_msgs.msg import Int32

from smart_recorder.msg import Interval

from support.bench import write_config
from support.robot import BEST_EFFORT, LATCHED, RELIABLE, Robot, text, texts


def test_publishers_of_every_qos_are_recorded_once_each_whether_side_by_side_or_in_turn(robot):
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

    in_turn = {"reliable": RELIABLE, "best effort": BEST_EFFORT, "latched": LATCHED}
    for count, (name, qos) in enumerate(in_turn.items(), 1):
        publisher = robot.publisher("/restarts", qos=qos)
        publisher.publish(text(name))
        robot.wait_until_written("/restarts", count)
        robot.node.destroy_publisher(publisher)
    recorder.stop()
    expected = [f"{name} {number}" for name in in_turn for number in range(20)]
    assert sorted(texts(robot.continuous, "/mixed")) == sorted(
        ["before the start", *expected, *["the same bytes"] * 20]
    )
    assert texts(robot.continuous, "/restarts") == list(in_turn)


def test_three_latched_publishers_outlive_turnovers_of_the_spool_and_no_rotation_loses_a_message(robot):
    config = "triggers: []\ntopics: {large: [/bulk]}\nspool: {window: 0.05, segment_size: 30kB, max_size: 100kB}"
    recorder = robot.record(config)
    for name in "abc":
        robot.publisher("/latched", qos=LATCHED, subscribers=0).publish(text(name))
    robot.wait_until_written("/latched", 3)
    spool = robot.output / "spool"

    def sequences():
        return sorted(int(path.name.partition("_")[0]) for path in spool.glob("*.hyf"))

    sent, stop = robot.count_up("/count")
    bulk = robot.publisher("/bulk")
    for _ in range(12):  # a segment at a time, so that the restorer need not keep any pace
        newest = sequences()[-1]
        bulk.publish(b"\0\1\0\0" + os.urandom(40_000))
        wait_for(lambda newest=newest: (held := sequences())[-1] > newest and len(held) <= 4, "a rotation, and pruning")
    assert sequences()[0] >= 9
    stop()
    robot.wait_until_written("/count", len(sent))
    robot.event(0.1, 0)
    (clip,) = robot.wait_for_clips(1)
    recorder.stop()
    assert sorted(texts(clip, "/latched")) == ["a", "b", "c"]
    assert [int(value) for value in texts(robot.continuous, "/count")] == list(range(len(sent)))


def test_two_types_on_a_topic_warn_once_and_stop_nothing(robot):
    recorder = robot.record()
    twice = robot.publisher("/twice")
    with Robot(robot.folder) as other:
        other.publisher("/twice", Int32, subscribers=0)
        robot.wait_for_status(lambda s: s.state == s.DEGRADED and "/twice" in s.message, "the warning")
        twice.publish(text("still here"))
        robot.wait_until_written("/twice", 1)
    recorder.stop()
    assert recorder.output.count("/twice has the types") == 1
    assert texts(robot.continuous, "/twice") == ["still here"]


def test_what_never_arrived_is_counted_as_lost(robot):
    recorder = robot.record()
    publisher = robot.publisher("/image", Image, BEST_EFFORT)
    publisher.publish(Image())
    robot.wait_until_written("/image", 1)
    robot.event(90, 150)
    robot.wait_for_events(1)
    os.kill(recorder.nodes()["recorder"], signal.SIGSTOP)
    for _ in range(2000):
        publisher.publish(Image())
    os.kill(recorder.nodes()["recorder"], signal.SIGCONT)
    later = []  # DDS may drop the whole backlog, and only a later message reveals a gap
    stop = robot.in_background(lambda: later.append(publisher.publish(Image())), period=0.1)
    wait_for(lambda: robot.counts("/image").written > 1, "the recorder to receive the topic again")
    stop()
    publisher.publish(Image())
    wait_for(
        lambda: (counts := robot.counts("/image")).written + counts.lost == 2002 + len(later),
        "every message to be accounted for",
    )
    lost = robot.counts("/image").lost
    recorder.stop()
    assert independent.clip_json(*independent.clips(robot.output))["topics"]["/image"]["lost"] == lost > 0


def test_a_trigger_node_that_stood_still_does_not_take_that_for_silence(robot):
    config = write_config(robot.folder, "triggers: [{type: silence, topic: /count, timeout: 1}]")
    trigger = robot.start(*COMMAND, "trigger", "--config", config)
    intervals = robot.listen(Interval, "/smart_recorder/intervals")
    sent, stop = robot.count_up("/count", period=0.005)  # so that some are waiting to be taken when it stops
    wait_for(lambda: len(sent) > 110, "the trigger to see the topic")
    trigger.popen.send_signal(signal.SIGSTOP)
    stopped = time.time_ns()
    wait_for(lambda: sent[-1] > stopped + 3 * SECOND // 2, "the timeout to pass")
    trigger.popen.send_signal(signal.SIGCONT)
    wait_for(lambda: sent[-1] > stopped + 2 * SECOND, "more messages")
    stop()
    wait_for(lambda: intervals, "the true silence")
    assert intervals[0].time.sec * SECOND + intervals[0].time.nanosec >= sent[-1] + SECOND


def test_nonsense_intervals_are_refused_or_bounded_and_close_events_keep_their_pre_roll(robot):
    recorder = robot.record()
    robot.count_up("/count")
    robot.wait_until_written("/count", 60)
    robot.event(-5, -9, trigger="reversed")
    robot.event(0, 1, now=SECOND, trigger="another clock")
    robot.event(0.2, 0, trigger="../../../escape")
    robot.wait_for_clips(1)
    robot.event(10**9, 10**8, trigger="endless")
    events = robot.wait_for_events(2)
    recorder.stop()
    assert [event["trigger"] for event in events] == ["../../../escape", "endless"]
    assert events[1]["end"] - events[1]["begin"] == 300 * SECOND
    short, long = independent.clips(robot.output)
    assert short.name.endswith("Z__________escape")
    assert set(texts(long, "/count")) >= {"0", "59", *texts(short, "/count")}
    assert recorder.output.count("refused the interval") == 2
