"""What is stored with an event, live and offline."""

import json
import math
import platform

import pytest
from mcap.reader import make_reader

from smart_recorder import post_process
from smart_recorder.clips.events import append_events, update_events
from smart_recorder.core import files
from smart_recorder.core.model import Event, Message

from support import independent, samples
from support.bags import write_bag
from support.bench import INTERVALS, Bench, write_config

GPS = samples.channel("/gps", "sensor_msgs/NavSatFix")
ODOM = samples.channel("/odom", "nav_msgs/Odometry")
INFO = samples.channel("/smart_recorder/static_info", "smart_recorder/StaticInfo", qos=(samples.LATCHED,))


def records(bag):
    with min(bag.glob("*.mcap")).open("rb") as file:
        found = [record for record in make_reader(file).iter_metadata() if record.name != "rosbag2"]
    assert [record.name for record in found] == [f"smart_recorder/event/{r.metadata['id']}" for r in found]
    return [record.metadata for record in found]


def as_record(event):
    return {key: v if isinstance(v, str) else json.dumps(v) for key, v in event.items() if v is not None}


def drive(bench, seconds):
    """The latitude is the second, so a position says when it is from."""
    for _ in range(seconds):
        bench.publish(GPS, samples.cdr(GPS.type, latitude=bench.elapsed / 1e9, longitude=8.0, altitude=math.nan))
        bench.advance(1)


def test_the_list_the_manifest_and_the_bag_agree_live_and_offline(tmp_path):
    bench = Bench(tmp_path, "static_info: {vehicle: {name: car-7}}")
    drive(bench, 2)
    bench.event(1, 2, trigger="first")
    drive(bench, 1)
    assert [(e["clip"], e["position"]["latitude"]) for e in independent.events(bench.root)] == [(None, 2)]
    later = samples.at(6.5)
    bench.publish(INTERVALS, samples.interval(later, samples.at(3), later, "announced"))
    drive(bench, 2)
    bench.start_restorer()
    drive(bench, 4)
    (clip,), events = independent.clips(bench.root), independent.events(bench.root)
    facts = [(e["vehicle"], e["run"], e["clip"], e["position"]["latitude"], e["position"]["altitude"]) for e in events]
    assert facts == [("car-7", clip.parents[1].name, clip.name, latitude, None) for latitude in (2, 6)]
    assert independent.clip_json(clip)["events"] == events
    assert records(clip) == list(map(as_record, events))
    bench.stop()

    for number, source in enumerate((clip.parents[1], clip.parents[1] / "continuous", clip)):
        out = post_process(source, tmp_path / str(number), config=bench.config, layout="clips").output
        recut = independent.events(out)
        assert [e | {"id": ""} for e in recut] == [e | {"id": ""} for e in events]
        assert records(out / "clips" / clip.name) == list(map(as_record, recut))
    merged = post_process(clip, tmp_path / "merged", config=bench.config).output
    assert [e["clip"] for e in independent.events(merged)] == [None, None]
    assert records(merged) == list(map(as_record, independent.events(merged)))


def test_a_clip_is_named_in_the_end_even_if_the_list_could_not_be_replaced(tmp_path, monkeypatch):
    bench = Bench(tmp_path)
    bench.event(0, 1)

    def full_disk(path, text, replace_text=files.replace_text):
        if path.name == "events.jsonl":
            raise OSError(28, "No space left on device")
        replace_text(path, text)

    with monkeypatch.context() as patch:
        patch.setattr(files, "replace_text", full_disk)
        bench.advance(2)
        assert bench.session.close(10)
        bench.restore(final=True)
    (clip,) = independent.clips(bench.root)
    assert [event["clip"] for event in independent.events(bench.root)] == [None]
    bench.start_restorer()
    bench.finish()
    assert [(e["clip"], e["vehicle"]) for e in independent.events(bench.root)] == [(clip.name, platform.node())]


def test_correcting_a_line_keeps_damaged_lines_and_unknown_keys(tmp_path):
    path = tmp_path / "events.jsonl"
    path.write_bytes(b'\xff{\n[1]\n{"id": "a", "later": 1}\n')
    append_events(path, [Event("b", "t", "", 1, 1, 1)])
    before = path.read_bytes().splitlines()
    update_events(path, [Event("a", "t", "", 1, 1, 1, clip="c")])
    after = path.read_bytes().splitlines()
    assert after[:2] + after[3:] == before[:2] + before[3:]
    assert json.loads(after[2]).items() >= {("later", 1), ("clip", "c")}


def fix(second, latitude=47.0, **values):
    return samples.message(GPS, second, latitude=latitude, longitude=8.0 * bool(latitude), **values)


def pose(second, channel=ODOM):
    point = "pose__pose__position__x" if channel.type == ODOM.type else "pose__position__x"
    return samples.message(channel, second, header__frame_id="map", **{point: second})


def event_at_10(tmp_path, messages, config=""):
    time, topic = samples.at(10), ("/a" if "namespace" in config else "") + INTERVALS.topic
    interval = Message(samples.channel(topic, INTERVALS.type), time, samples.interval(time, time, samples.at(12)), 0)
    bag = write_bag(tmp_path / "drive", sorted([*messages, interval], key=lambda message: message.time))
    (event,) = post_process(bag, config=write_config(tmp_path, config), dry_run=True).events
    return event


@pytest.mark.parametrize(
    ("messages", "config", "expected"),
    [
        ([fix(8), fix(9), pose(10), fix(10.1)], "", ("/gps", 9)),
        ([fix(4.9), pose(9), pose(10)], "", ("/odom", 10)),
        ([fix(8), fix(8.5, 0.0), fix(9, math.nan), fix(9.5, status__status=-1)], "", ("/gps", 8)),
        ([fix(8), Message(GPS, samples.at(9), b"junk", 0)], "", ("/gps", 8)),
        ([fix(10.5), fix(10.6)], "", ("/gps", 10.5)),
        ([fix(4), fix(11.1)], "", None),
        ([pose(9, samples.channel("/goal_pose", "geometry_msgs/PoseStamped"))], "", None),
        ([pose(9, samples.channel("/pose", "geometry_msgs/PoseStamped"))], "", ("/pose", 9)),
        ([fix(9), pose(9)], "topics: {exclude: /gps}", ("/odom", 9)),
        ([fix(9), pose(9)], "privacy: {topics: /gps, topic: /zone, when: msg.data}", ("/odom", 9)),
        ([pose(9, samples.channel("/b/odom", ODOM.type))], "namespace: /a", None),
    ],
)
def test_which_message_gives_the_position(tmp_path, messages, config, expected):
    position = event_at_10(tmp_path, messages, config).position
    assert (position and (position.topic, position.time)) == (expected and (expected[0], samples.at(expected[1])))
    if position and position.topic != "/gps":
        assert (position.frame, position.x, position.latitude) == ("map", expected[1], None)


@pytest.mark.parametrize(
    ("recorded", "configured", "expected"),
    [("own", "other", "own"), ("", "other", "other"), ("", "", "host"), (None, "", "unknown")],
)
def test_offline_the_recording_names_its_vehicle(tmp_path, recorded, configured, expected):
    info = [] if recorded is None else [samples.message(INFO, 0, vehicle__name=recorded, hardware__host_name="host")]
    event = event_at_10(tmp_path, info, f"static_info: {{vehicle: {{name: '{configured}'}}}}")
    assert (event.vehicle, event.run) == (expected, "drive")
