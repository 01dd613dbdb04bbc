"""Both ways from CDR to Arrow, against rosbags, on random types and messages."""

import random

import numpy as np
import pytest
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

pytest.importorskip("pyarrow")

from smart_recorder.core.model import Channel
from smart_recorder.messages.definitions import SEPARATOR, MessageType
from smart_recorder.tables.cdr import decode_columns
from smart_recorder.tables.objects import to_array
from smart_recorder.tables.shapes import shape_of

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
PRIMITIVES = [*INTEGERS, "bool", "float32", "float64", "string", "string"]
ROOT = "random_msgs/msg/T0"


class RandomType:
    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        suffixes = ["", "", "", "[1]", "[3]", "[]", "[<=4]"]
        self.fields = {}
        for number in range(4):
            nested = [f"random_msgs/T{later}" for later in range(number + 1, 4)]
            self.fields[f"random_msgs/T{number}"] = [
                (rng.choice(nested if nested and rng.random() < 0.4 else PRIMITIVES), rng.choice(suffixes))
                for _ in range(rng.randint(1, 5) + 3 * (number == 0))
            ]
        definition = SEPARATOR.join(
            f"MSG: {name}\n" + "".join(f"{kind}{suffix} f{index}\n" for index, (kind, suffix) in enumerate(fields))
            for name, fields in self.fields.items()
        ).partition("\n")[2]
        self.store = get_typestore(Stores.EMPTY)
        self.store.register(get_types_from_msg(definition, ROOT))
        self.type = MessageType(Channel("/t", ROOT, definition, "ros2msg"))
        self.shape, _ = shape_of("/t", self.type)

    def value(self, kind, suffix=""):
        rng = self.random
        if suffix:
            count = int(suffix[1]) if suffix[1].isdigit() else rng.randint(0, 4)
            items = [self.value(kind) for _ in range(count)]
            return items if kind == "string" or kind in self.fields else np.array(items, kind)
        if kind in self.fields:
            return self.store.types[kind.replace("/", "/msg/")](*(self.value(*field) for field in self.fields[kind]))
        if kind in INTEGERS:
            return rng.randint(np.iinfo(kind).min, np.iinfo(kind).max)
        if kind == "string":
            return "".join(rng.choices("abé漢", k=rng.randint(0, 5)))
        return rng.random() < 0.5 if kind == "bool" else rng.gauss(0, 1e6)

    def payloads(self, count, little_endian):
        messages = (self.value("random_msgs/T0") for _ in range(count))
        return [bytes(self.store.serialize_cdr(m, ROOT, little_endian=little_endian)) for m in messages]

    def decode(self, payloads):
        return [self.store.deserialize_cdr(data, ROOT) for data in payloads]


def plain(value):
    if isinstance(value, np.ndarray):
        return value.tobytes() if value.dtype == np.uint8 else value.tolist()
    if isinstance(value, list):
        return list(map(plain, value))
    if hasattr(value, "__msgtype__"):
        return {name: plain(field) for name, field in vars(value).items() if name != "__msgtype__"}
    return value


@pytest.fixture(scope="module", params=range(20))
def kind(request):
    return RandomType(request.param)


@pytest.mark.parametrize(("count", "little_endian"), [(1, True), (8, True), (4, False)])
def test_columns_hold_what_rosbags_decodes(kind, count, little_endian):
    payloads = kind.payloads(count, little_endian)
    objects = kind.decode(payloads)
    padded = [data + b"\xff" * (-len(data) % 4) for data in payloads]
    one_by_one = to_array(kind.shape, list(map(kind.type.decode, payloads)))
    for array in decode_columns(kind.shape, payloads), decode_columns(kind.shape, padded), one_by_one:
        array.validate(full=True)
        assert array.type == kind.shape.arrow
        assert array.to_pylist() == plain(objects)


def test_a_damaged_message_is_refused_or_read_as_it_is_alone(kind):
    payloads, refused = kind.payloads(3, little_endian=True), 0
    for _ in range(20):
        index = kind.random.randrange(3)
        data = bytearray(payloads[index])
        place = kind.random.randrange(len(data))
        if kind.random.random() < 0.3:
            del data[place:]
        else:
            data[place] = kind.random.choice([0, 1, 7, 255])
        damaged = [*payloads[:index], bytes(data), *payloads[index + 1 :]]
        try:
            array = decode_columns(kind.shape, damaged)
        except ValueError:
            refused += 1
        else:
            assert repr(array.to_pylist()) == repr(plain(list(map(kind.type.decode, damaged))))  # NaN equals nothing
    assert refused
