from smart_recorder.clips.latched import LatchedStore, is_carried
from smart_recorder.core.model import Message

from support import samples


def kept(channel, payloads):
    store = LatchedStore()
    for order, data in enumerate(payloads):
        store.add(Message(channel, order, data, 0, order))
    return [message.data for message in store.copies(99)]


def latched(topic="/topic", publishers=1, type_name="std_msgs/String"):
    return samples.channel(topic, type_name, qos=(samples.LATCHED,) * publishers)


def test_one_publisher_carries_its_newest_message():
    assert kept(latched(), [b"a", b"b"]) == [b"b"]


def test_several_publishers_carry_their_distinct_payloads():
    assert kept(latched(publishers=3), [b"a", b"b", b"c", b"a"]) == [b"b", b"c", b"a"]


def test_the_oldest_payloads_go_at_the_limits():
    assert kept(latched(publishers=2), [bytes([n]) for n in range(150)]) == [bytes([n]) for n in range(50, 150)]
    assert [data[0] for data in kept(latched(publishers=2), [bytes([n]) * 30_000_000 for n in range(3)])] == [1, 2]


def test_tf_static_carries_the_newest_message_for_each_child():
    def transforms(x, *children):
        items = [
            samples.new("geometry_msgs/TransformStamped", child_frame_id=c, transform__translation__x=x)
            for c in children
        ]
        return samples.cdr("tf2_msgs/TFMessage", transforms=items)

    payloads = [transforms(1, "a", "b"), transforms(2, "c"), transforms(3, "a"), transforms(4, "c")]
    assert kept(latched("/tf_static", type_name="tf2_msgs/TFMessage"), payloads) == [payloads[n] for n in (0, 2, 3)]


def test_logs_are_not_carried():
    assert [is_carried(latched(topic)) for topic in ("/map", "/rosout", "/smart_recorder/intervals")] == [
        True,
        False,
        False,
    ]
