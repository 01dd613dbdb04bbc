"""Bags that store no definitions."""

import contextlib
import json
import sqlite3
import struct
from contextlib import closing

import pytest
from mcap.writer import Writer as McapWriter
from rosbags.typesys import Stores, get_typestore

from smart_recorder import Channel, InputError, Message, Reader, decode, post_process
from smart_recorder.bags.writer import BagWriter
from smart_recorder.clips.sinks import fill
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


def stored_under(path, type_name, definition, payloads):
    """An MCAP file with one topic, /t, whatever its definition is worth."""
    with path.open("wb") as file:
        writer = McapWriter(file)
        writer.start("ros2")
        channel = writer.register_channel(
            "/t", "cdr", writer.register_schema(type_name, "ros2msg", definition.encode())
        )
        for second, data in enumerate(payloads):
            writer.add_message(channel, samples.at(second), data, samples.at(second))
        writer.finish()
    return path


def test_humbles_bytes_are_not_copied_under_the_definition_that_a_newer_converter_stored(tmp_path):
    humbles = CDR + struct.pack("<iII4s4f", 1, 2, 1, b"", 0.5, 0.1, 9, 2.5)
    jazzys = get_typestore(Stores.ROS2_JAZZY).generate_msgdef(RANGE, ros_version=2)[0]
    result = post_process(stored_under(tmp_path / "a.mcap", RANGE, jazzys, [humbles]))
    assert "does not fit its messages; one that does is used" in result.warnings[0]
    assert independent.decoded(result.output, "/t")[0].range == 2.5
    assert not post_process(stored_under(tmp_path / "b.mcap", RANGE, jazzys, [humbles + bytes(4)])).warnings


@pytest.mark.parametrize("stored", ["??", "acme/Missing part", "float64[9] too_many"])
def test_a_useless_stored_definition_is_named_and_gives_way_to_the_users(tmp_path, stored):
    path = stored_under(tmp_path / "a.mcap", "acme/msg/Speed", stored, [SPEED])
    done = run("verify", path)
    assert done.returncode == 0 and done.stderr.startswith("warning: ") and "/t " in done.stderr
    (message,) = Reader(path, definitions=put(tmp_path / "types", {"Speed.msg": TEXT})).messages()
    assert decode(message).speed == 7.5


def test_info_names_a_topic_that_cannot_be_decoded(tmp_path):
    path = humble_bag(tmp_path / "a.db3", "acme/msg/Speed", [SPEED])
    done = run("info", path)
    assert done.returncode == 0 and "/t cannot be decoded: acme/msg/Speed has no known CDR definition" in done.stderr
    assert list(json.loads(run("info", path, "--json").stdout)["undecodable"]) == ["/t"]
    assert not run("info", path, "--definitions", put(tmp_path / "types", {"Speed.msg": TEXT})).stderr


def test_the_folders_reach_the_python_api_and_a_dask_cluster(tmp_path):
    path, types = humble_bag(tmp_path / "a.db3", "acme/msg/Speed", [SPEED]), put(tmp_path / "t", {"Speed.msg": TEXT})
    assert independent.decoded(post_process(path, definitions=[str(types)]).output, "/t")[0].speed == 7.5
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        flags = "--scheduler", cluster.scheduler_address, "--definitions", types
        assert run("post_process", path, "-o", tmp_path / "out", *flags).returncode == 0
    assert independent.decoded(tmp_path / "out/a.db3", "/t")[0].speed == 7.5


@pytest.mark.parametrize("name", ["v8_mcap_service_events", "v8_sqlite_service_events"])
def test_real_service_events_are_decoded(data, name):
    events = [decode(message) for message in Reader(data / "bags" / name).messages("/test_service1/_service_event")]
    assert [(event.info.event_type, len(event.request), len(event.response)) for event in events] == [
        (0, 1, 0),
        (3, 0, 1),
    ] * 2


LINE = "=" * 80
ASK = "Part a\n---\nfloat64 speed\n"
ASK_IDL = "module acme { module srv { struct Ask_Request { int8 a; }; struct Ask_Response { double speed; }; }; };"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (f"{ASK}\n{LINE}\nMSG: acme/Part\nint8 b\n", "ros2msg"),
        (f"{LINE}\nSRV: acme/srv/Ask\n{ASK}\n{LINE}\nMSG: acme/Part\nint8 b\n".replace("\n", "\r\n"), "ros2msg"),
        ("---\nfloat64 speed", "ros2msg"),
        (f"{LINE}\nIDL: acme/srv/Ask\n{ASK_IDL}", "ros2idl"),
    ],
)
def test_a_service_event_is_decoded_from_the_file_that_rosbag2_stores(text, encoding):
    layout = MessageType(Channel("/ask/_service_event", "acme/srv/Ask_Event", text, encoding))
    event = layout.decode(data := CDR + struct.pack("<B31xqIId", 2, 41, 0, 1, 7.5))
    assert layout.fits(data) and (event.info.sequence_number, event.response[0].speed) == (41, 7.5)
    assert layout.constants()["RESPONSE_SENT"] == event.info.event_type


def test_feedback_is_decoded_from_the_action_file_that_rosbag2_stores():
    text = f"{LINE}\nACTION: acme/action/Go\nint8 a\n---\n---\nfloat64 speed\n"
    layout = MessageType(Channel("/go/_action/feedback", "acme/action/Go_FeedbackMessage", text, "ros2msg"))
    assert layout.decode(CDR + struct.pack("<16xd", 7.5)).feedback.speed == 7.5


@pytest.mark.parametrize(
    ("type_name", "definition", "is_cut"),
    [("acme/msg/Odom", "", False), ("acme/msg/Odom", "??", False), ("acme/msg/Odom", "float64 other", True)],
)
def test_nothing_is_cut_if_a_default_trigger_cannot_decode_its_topic(tmp_path, type_name, definition, is_cut):
    writer = BagWriter(tmp_path / "bag", "bag")
    odom, large = Channel("/odom", type_name, definition, "ros2msg"), Channel("/blob", "acme/msg/Blob")
    fill(writer, [odom, large], [Message(odom, 1, SPEED, 1), Message(large, 2, CDR + bytes(50_000), 2)])
    result = post_process(tmp_path / "bag")
    assert result.topics["/blob"].kept_messages == (0 if is_cut else 1)
    assert any("events on /odom cannot be seen" in line for line in result.warnings) != is_cut


def test_a_definition_that_does_not_fit_is_called_that_wherever_it_is_needed(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "in.db3")) as bag, bag:
        bag.execute("create table topics(id, name, type, serialization_format, offered_qos_profiles)")
        bag.execute("create table messages(id integer primary key, topic_id, timestamp, data)")
        bag.execute("insert into topics values (1, '/state', 'pilot_msgs/msg/State', 'cdr', '')")
        bag.execute("insert into messages values (1, 1, 5, ?)", [b"\0\1\0\0" + bytes(8)])
    (tmp_path / "pilot_msgs/msg").mkdir(parents=True)
    (tmp_path / "pilot_msgs/msg/State.msg").write_text("float64 height\nfloat64 speed\n")
    message = next(Reader(tmp_path / "in.db3", definitions=tmp_path / "pilot_msgs").messages())
    with pytest.raises(InputError, match="State that was found does not fit its messages"):
        decode(message)
