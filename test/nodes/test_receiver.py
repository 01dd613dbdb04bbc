"""The native receive loop, over real DDS. test/native runs these again under ASan and UBSan."""

import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import SECOND, wait_for

pytest.importorskip("rclpy")
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import String

from smart_recorder.nodes.subscriptions.receiver import type_support

from support.robot import BEST_EFFORT, text


def collect(receiver, count):
    """The messages, and how many were counted as lost."""
    intakes = []
    wait_for(lambda: intakes.append(receiver.take()) or sum(len(i.messages) for i in intakes) >= count, "the messages")
    return [m for i in intakes for m in i.messages], sum(lost.messages for i in intakes for lost in i.lost)


def padded(value):
    return text(value) + bytes(-len(text(value)) % 4)  # or DDS would add this on the wire


def test_bytes_of_any_size_come_back_with_the_time_of_their_arrival_and_not_of_the_take(robot):
    receiver, publisher = robot.receiver("/chatter", depth=100), robot.publisher("/chatter")
    source, sent = random.Random(0), []
    for size in (0, 3, 16_370, 16_375, 16_376, 16_380, 200_000, 5, 70_000, 7):
        sent.append(padded(source.randbytes(size).hex()[:size]))
        publisher.publish(sent[-1])
    assert publisher.wait_for_all_acked()
    acknowledged = time.time_ns()
    wait_for(lambda: time.time_ns() > acknowledged + SECOND // 5, "some time to pass")
    taken_at = time.time_ns()
    messages, lost = collect(receiver, len(sent))
    assert ([message.data for message in messages], lost) == (sent, 0)
    assert all(message.publish_time <= message.time < taken_at for message in messages)
    assert all(earlier.time <= later.time for earlier, later in itertools.pairwise(messages))


@pytest.mark.parametrize("publishers", [1, 2])
def test_what_overflows_the_history_is_counted_as_lost(robot, publishers):
    receiver, sources = robot.receiver("/chatter", depth=8), [robot.publisher("/chatter") for _ in range(publishers)]
    for burst in range(2):  # in the first, no sequence number has been seen yet
        for number in range(100):
            sources[number % publishers].publish(padded(number))
        assert all(source.wait_for_all_acked() for source in sources)
        assert receiver.wait(30).should_take
        messages, lost = collect(receiver, 8)
        assert ([m.data for m in messages], lost) == ([padded(n) for n in range(92, 100)], 92), burst


def test_a_publisher_that_leaves_is_no_loss(robot):
    receiver, publisher = robot.receiver("/chatter", depth=8), robot.publisher("/chatter")
    publisher.publish(padded("last"))
    assert publisher.wait_for_all_acked()
    robot.node.destroy_publisher(publisher)
    wait_for(lambda: not robot.node.count_publishers("/chatter"), "it to leave")
    messages, lost = collect(receiver, 1)
    assert (len(messages), lost) == (1, 0)


def test_a_message_that_several_subscriptions_match_comes_once_and_equal_payloads_all_come(robot):
    receiver = robot.receiver("/chatter", depth=100, reliability=2)
    latched = robot.publisher("/chatter", qos=QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL))
    latched.publish(padded("early"))
    assert len(collect(receiver, 1)[0]) == 1
    receiver.subscribe("/chatter", type_support(String), reliability=1, durability=1, depth=100)
    wait_for(lambda: latched.get_subscription_count() == 2, "the second subscription")
    hasty = robot.publisher("/chatter", qos=BEST_EFFORT)
    for publisher in (latched, hasty) * 3:
        publisher.publish(padded("same"))
    assert latched.wait_for_all_acked()
    messages, lost = collect(receiver, 6)
    assert ([message.data for message in (*messages, *receiver.take().messages)], lost) == ([padded("same")] * 6, 0)


def test_waiting_ends_at_a_change_of_the_graph_or_on_request_at_a_message(robot):
    receiver = robot.receiver("/chatter", depth=100)
    wait_for(lambda: not receiver.wait(0.1, for_graph=True).has_graph_changed, "a quiet graph")
    publisher = robot.publisher("/chatter")
    assert receiver.wait(30, for_graph=True).has_graph_changed
    publisher.publish(padded(1))
    assert receiver.wait(30, for_any_message=True).should_take
    assert not receiver.wait(0.01).should_take


def test_subscriptions_can_come_and_go_while_messages_arrive(robot):
    receiver = robot.receiver("/chatter", depth=4)
    _, stop = robot.count_up("/chatter", period=0.001, padding="x" * 20_000)
    for reliability in (1, 2) * 10:
        receiver.unsubscribe("/chatter", reliability=reliability, durability=2)
        receiver.subscribe("/chatter", type_support(String), reliability=reliability, durability=2, depth=4)
        assert all(message.data.count(b"x") >= 20_000 for message in collect(receiver, 1)[0])
    stop()


def test_misuse_raises_and_does_not_crash(robot):
    receiver = robot.receiver("/chatter", depth=1)
    with pytest.raises(ValueError, match="depth is 0"):
        receiver.subscribe("/chatter", type_support(String), reliability=1, durability=1, depth=0)
    with pytest.raises(ValueError, match="PyCapsule"):
        receiver.subscribe("/chatter", String, reliability=1, durability=1, depth=1)
    with pytest.raises(RuntimeError, match="name"):
        robot.receiver("/not a topic", depth=1)
    receiver.close()
    with pytest.raises(RuntimeError, match="closed"):
        receiver.take()


def test_a_heartbeat_is_taken_but_does_not_end_a_wait_for_any_message(robot):
    receiver, publisher = robot.receiver("/chatter", depth=100), robot.publisher("/chatter")
    for is_heartbeat in True, False:
        receiver.set_heartbeat("/chatter", is_heartbeat)
        publisher.publish(padded("beat"))
        assert publisher.wait_for_all_acked()
        assert receiver.wait(0.1 if is_heartbeat else 10, for_any_message=True).should_take != is_heartbeat
        assert [message.data for message in collect(receiver, 1)[0]] == [padded("beat")]


def test_a_history_that_overflows_while_it_is_taken_counts_each_loss_once(robot):
    receiver, publisher = robot.receiver("/chatter", depth=4), robot.publisher("/chatter")
    sent = 20_000
    with ThreadPoolExecutor(1) as pool:
        flood = pool.submit(lambda: [publisher.publish(padded(number)) for number in range(sent)])
        intakes = []
        while not flood.done():
            intakes.append(receiver.take())
    flood.result()
    assert publisher.wait_for_all_acked()
    intakes.append(receiver.take())
    assert sum(len(i.messages) + sum(lost.messages for lost in i.lost) for i in intakes) == sent
