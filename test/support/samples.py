"""Generated messages, serialized by rosbags."""

import numpy as np
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from smart_recorder.core.model import Channel, Message, Qos
from smart_recorder.messages.definitions import with_definition

from support import ROOT, SECOND

START = 1_700_000_000 * SECOND
LATCHED = Qos(depth=1, durability=1)
STORE = get_typestore(Stores.ROS2_JAZZY)
for definition in (ROOT / "msg").glob("*.msg"):
    STORE.register(get_types_from_msg(definition.read_text(), f"smart_recorder/msg/{definition.stem}"))


def full(name):
    return name if "/msg/" in name else name.replace("/", "/msg/")


def new(type_name, /, **values):
    """A message with zeros for all that is not given. `a__b=1` sets a nested field."""
    fields = {}
    for name, (kind, detail) in STORE.fielddefs[full(type_name)][1]:
        nested = {key.partition("__")[2]: value for key, value in values.items() if key.startswith(f"{name}__")}
        if name in values:
            fields[name] = values[name]
        elif kind.name == "NAME":
            fields[name] = new(detail, **nested)
        elif kind.name == "BASE":
            fields[name] = "" if detail[0] == "string" else 0
        else:
            (item_kind, item), length = detail
            is_number = item_kind.name == "BASE" and item[0] != "string"
            fields[name] = np.zeros(length if kind.name == "ARRAY" else 0, item[0]) if is_number else []
    return STORE.types[full(type_name)](**fields)


def cdr(type_name, /, little_endian=True, **values):
    return bytes(STORE.serialize_cdr(new(type_name, **values), full(type_name), little_endian=little_endian))


def stamp(time):
    return new("builtin_interfaces/Time", sec=time // SECOND, nanosec=time % SECOND)


def channel(topic, type_name="std_msgs/String", **options):
    return with_definition(Channel(topic, full(type_name), **options))


def at(seconds):
    return START + round(seconds * SECOND)


def message(on, seconds, **values):
    return Message(on, at(seconds), cdr(on.type, **values), at(seconds) - 1000)


def interval(time, begin, end, trigger="test", **values):
    return cdr(
        "smart_recorder/Interval", trigger=trigger, time=stamp(time), begin=stamp(begin), end=stamp(end), **values
    )


def goal_statuses(*states):
    """For a GoalStatusArray. Every byte of a goal's id is its position."""
    return [
        new("action_msgs/GoalStatus", goal_info__goal_id__uuid=np.full(16, number, np.uint8), status=state)
        for number, state in enumerate(states)
    ]


DATATYPES = {"i1": 1, "u1": 2, "i2": 3, "u2": 4, "i4": 5, "u4": 6, "f4": 7, "f8": 8}


def cloud(points, height=1, **values):
    fields = [
        new("sensor_msgs/PointField", name=name, offset=offset, datatype=DATATYPES[kind.str[1:]], count=1)
        for name, (kind, offset) in points.dtype.fields.items()
    ]
    width = len(points) // height
    layout = {"height": height, "width": width, "point_step": points.itemsize, "row_step": width * points.itemsize}
    return cdr("sensor_msgs/PointCloud2", **{"fields": fields, "data": points.view(np.uint8), **layout, **values})


def image(pixels, encoding, **values):
    layout = {"height": pixels.shape[0], "width": pixels.shape[1], "step": pixels[0].nbytes, "encoding": encoding}
    return cdr("sensor_msgs/Image", **{"data": pixels.reshape(-1).view(np.uint8), **layout, **values})


def wavy_points(count, seed=0):
    random = np.random.default_rng(seed)
    points = np.zeros(count, [("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("ring", "<u2")])
    for name in "xyz":
        points[name] = np.cumsum(random.normal(0, 0.01, count)) + 5
    points["ring"] = np.arange(count) % 16
    return points
