"""Reads our output with other people's code: rosbags for the folder, and the mcap library for the CRCs."""

import json
from collections import defaultdict

from mcap.stream_reader import StreamReader
from rosbags.rosbag2 import Reader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore


def read_bag(path):
    """(topic, time, bytes) of every message."""
    for file in path.glob("*.mcap"):
        with file.open("rb") as stream:
            for _ in StreamReader(stream, validate_crcs=True).records:
                pass
    with Reader(path) as reader:
        messages = [(connection.topic, time, bytes(data)) for connection, time, data in reader.messages()]
        assert len(messages) == reader.message_count
    return messages


def payloads(path):
    by_topic = defaultdict(list)
    for topic, _, data in read_bag(path):
        by_topic[topic].append(data)
    return by_topic


def decoded(path, topic):
    """Using only the definition stored in the bag."""
    with Reader(path) as reader:
        (connection,) = (connection for connection in reader.connections if connection.topic == topic)
        store = get_typestore(Stores.EMPTY)
        store.register(get_types_from_msg(connection.msgdef.data, connection.msgtype))
        return [store.deserialize_cdr(data, connection.msgtype) for _, _, data in reader.messages([connection])]


def runs(output):
    return sorted(path.parent for path in output.glob("*/events.jsonl"))


def events(folder):
    """Of a run, a merged bag, or all the runs in an output folder."""
    files = sorted([*folder.glob("events.jsonl"), *folder.glob("*/events.jsonl")])
    return [json.loads(line) for file in files for line in file.read_text().splitlines(True) if line.endswith("\n")]


def clips(folder):
    return sorted([*folder.glob("clips/*"), *folder.glob("[0-9]*/clips/*")])


def clip_json(clip):
    return json.loads((clip / "clip.json").read_text())
