"""Bags that store no definitions."""

import sqlite3
import struct
from contextlib import closing

import pytest
from rosbags.typesys import Stores, get_typestore

from smart_recorder import Channel, InputError, decode, post_process
from smart_recorder.messages.definitions import MessageType
from smart_recorder.messages.layouts import same_layout
from smart_recorder.sources import open_source
from smart_recorder.sources.search_path import using_definitions

from support import independent, run, samples

CDR = b"\0\1\0\0"
SPEED = CDR + struct.pack("<4d", 1, 2, 3, 7.5)
TEXT = "geometry_msgs/Vector3 direction  # unit\nfloat64 speed\n"
IDL = """#include "geometry_msgs/msg/Vector3.idl"
module acme { module msg { struct Speed { geometry_msgs::msg::Vector3 direction; double speed; }; }; };"""
RANGE = "sensor_msgs/msg/Range"


def humble_bag(path, type_name, payloads):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE topics(id INTEGER PRIMARY KEY, name, type, serialization_format)")
        database.execute("CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id, timestamp, data)")
        database.execute("INSERT INTO topics VALUES (1, '/t', ?, 'cdr')", (type_name,))
        rows = [(samples.at(second), data) for second, data in enumerate(payloads)]
        database.executemany("INSERT INTO messages VALUES (NULL, 1, ?, ?)", rows)
    return path


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def first(path, definitions=None):
    with using_definitions(definitions):
        return next(open_source(path).messages())


@pytest.mark.parametrize(
    "files",
    [
        {"Speed.msg": "\ufeff" + TEXT.replace("\n", "\r\n")},
        {"acme/msg/Speed.idl": IDL},
        {"install/acme/share/acme/msg/Speed.msg": "Way way\nfloat64 speed", "acme/msg/Way.msg": "float64[3] v"},
        {"src/checkout/msg/Speed.msg": TEXT, "src/checkout/package.xml": "<package><name>acme</name></package>"},
        {"a/acme/msg/Speed.msg": "float64 speed", "b/acme/msg/Speed.msg": TEXT, "0/msg/Speed.msg": "float64[4] x"},
    ],
)
def test_a_definition_is_found_in_a_folder_of_any_usual_shape(tmp_path, files):
    path = humble_bag(tmp_path / "a.db3", "acme/msg/Speed", [SPEED])
    assert decode(first(path, put(tmp_path / "types", files))).speed == 7.5


def test_actions_and_services_are_found_in_the_ament_path(tmp_path, monkeypatch):
    files = {"share/acme/action/Go.action": f"int8 a\n---\n---\n{TEXT}", "share/acme/srv/Ask.srv": f"---\n{TEXT}"}
    monkeypatch.setenv("AMENT_PREFIX_PATH", f"{tmp_path}/none:{put(tmp_path, files)}")
    feedback = humble_bag(tmp_path / "a.db3", "acme/action/Go_FeedbackMessage", [CDR + bytes(16) + SPEED[4:]])
    assert decode(first(feedback)).feedback.speed == 7.5
    event = CDR + bytes(40) + struct.pack("<II", 0, 1) + SPEED[4:]
    assert decode(first(humble_bag(tmp_path / "b.db3", "acme/srv/Ask_Event", [event]))).response[0].speed == 7.5


@pytest.mark.parametrize("text", ["float64 speed", TEXT + "float64 more", "Missing part", "?"])
def test_a_definition_that_does_not_fit_is_not_used_and_that_is_said(tmp_path, text):
    with using_definitions(put(tmp_path, {"Speed.msg": text})):
        source = open_source(humble_bag(tmp_path / "a.db3", "acme/msg/Speed", [SPEED]))
    assert [(m.channel.definition, m.data) for m in source.messages()] == [("", SPEED)]
    assert source.not_kept[0].startswith("/t has no definition of acme/msg/Speed")


def test_a_late_message_of_another_layout_rules_a_definition_out(tmp_path):
    path = humble_bag(tmp_path / "a.db3", "acme/msg/Speed", [SPEED] * 500 + [SPEED[:-8]])
    assert not first(path, put(tmp_path, {"Speed.msg": TEXT})).channel.definition


@pytest.mark.parametrize("distro", ["ROS2_HUMBLE", "ROS2_JAZZY"])
def test_a_standard_type_gets_the_fields_of_the_distro_that_wrote_it(tmp_path, distro):
    names = [name for name, _ in get_typestore(Stores[distro]).fielddefs[RANGE][1]]
    data = samples.cdr(RANGE, range=2.0)[: None if "variance" in names else -4]
    (message,) = independent.decoded(post_process(humble_bag(tmp_path / "a.db3", RANGE, [data])).output, "/t")
    assert (message.range, hasattr(message, "variance")) == (2.0, "variance" in names)


def test_the_flag_reaches_jobs_and_hyperframes(tmp_path):
    path, types = humble_bag(tmp_path / "a.db3", "acme/msg/Speed", [SPEED]), put(tmp_path / "t", {"Speed.msg": TEXT})
    run("post_process", path, "-o", tmp_path / "cut", "--jobs", "1", "--definitions", types)
    run("pack", path, "-o", tmp_path / "packed")
    run("unpack", tmp_path / "packed", "-o", tmp_path / "back", "--definitions", types)
    for output in ("cut/a.db3", "back"):
        assert independent.decoded(tmp_path / output, "/t")[0].speed == 7.5
    with pytest.raises(InputError, match="is not one"):
        first(path, tmp_path / "typo")


@pytest.mark.parametrize(
    ("text", "is_same"),
    [
        ("uint8 A=1\nfloat32 x\nfloat32 y\nstring<=9[<=2] renamed", True),
        ("float32 y\nfloat32 x\nstring[] z", False),
        ("float32 x\nint32 y\nstring[] z", False),
        ("float32 x\nfloat32 y\nstring[2] z", False),
        ("float32 x\nfloat32 y", False),
    ],
)
def test_layouts_are_the_same_if_the_bytes_mean_the_same(text, is_same):
    one, other = (
        MessageType(Channel("/t", "a/msg/B", t, "ros2msg")) for t in ("float32 x\nfloat32 y\nstring[] z", text)
    )
    assert same_layout(one, other) == is_same
