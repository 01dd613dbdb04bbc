"""Converting many ROS 1 messages at once gives what rosbags makes of each."""

import random

import numpy as np
from rosbags.typesys import Stores, get_typestore

from smart_recorder.core.batch import Batch
from smart_recorder.core.model import Channel, Message
from smart_recorder.messages.ros1_batches import BatchConversion
from smart_recorder.messages.ros1_conversion import Conversion

STORE, TYPE = get_typestore(Stores.ROS1_NOETIC), "sensor_msgs/msg/JointState"


def joint_state(rng):
    """Many have one size, and yet their strings and arrays end at other places."""
    stamp = STORE.types["builtin_interfaces/msg/Time"](rng.randrange(2**31), rng.randrange(10**9))
    header = STORE.types["std_msgs/msg/Header"](rng.randrange(2**32), stamp, "base")
    names = rng.choice([["a", "bcdef"], ["abcde", "f"], ["abcdefghij"]])
    arrays = [np.array([rng.random() for _ in range(count)]) for count in rng.choice([(40, 0, 1), (1, 40, 0)])]
    return bytes(STORE.serialize_ros1(STORE.types[TYPE](header, names, *arrays), TYPE))


def test_messages_of_one_size_and_several_shapes_and_a_misfit_among_them():
    rng, conversion = random.Random(0), Conversion(TYPE, STORE.generate_msgdef(TYPE)[0])
    payloads = [joint_state(rng) for _ in range(200)]
    payloads[50] = payloads[50][:12] + b"\xff" * 4 + payloads[50][16:]
    expected = list(map(conversion.convert, payloads))
    singly = []
    conversion.convert = lambda data, convert=conversion.convert: singly.append(data) or convert(data)

    batch = BatchConversion(conversion).convert(Batch.of(Message(Channel("/j", TYPE), 0, d, 0) for d in payloads))

    assert np.flatnonzero(batch.rows["block"] < 0).tolist() == [50]
    assert batch[batch.rows["block"] >= 0].payloads() == expected[:50] + expected[51:]
    assert len(singly) < 120
