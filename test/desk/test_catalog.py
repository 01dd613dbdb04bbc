import json
import random
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict

import pytest

from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel, Position
from smart_recorder.desk.catalog.catalog import Catalog, Filter, UnknownEventError
from smart_recorder.desk.moments import parse_moment
from smart_recorder.store import layout
from smart_recorder.store.client import Store

from support import SECOND, run, samples
from support.stores import StoredRobot, event

pytest.importorskip("obstore")


@pytest.fixture
def rover(tmp_path):
    robot = StoredRobot(tmp_path / "store")
    robot.events(event("first", 0, value=3.0), event("second", 100, value=7.0))
    return robot


def ids(location, **wanted):
    catalog = Catalog(location)
    assert catalog.refresh() == []
    return [entry.event.id for entry in catalog.events(Filter(**wanted))]


def printed(*words):
    result = run("events", *words, "--json")
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_a_refresh_reads_only_what_is_new(rover, monkeypatch):
    rover.heartbeat()
    for number in range(20):
        rover.events(event(f"e{number}", -number - 1))
    ids(rover.root)
    read, listed, get, objects = [], [], Store.get, Store.objects
    monkeypatch.setattr(Store, "get", lambda self, key, **rest: read.append(key) or get(self, key, **rest))
    monkeypatch.setattr(Store, "objects", lambda *a, **k: (found := objects(*a, **k), listed.extend(found))[0])
    rover.events(event("third", 200), event("first", 0, value=9.0))
    catalog = Catalog(rover.root)
    assert catalog.refresh(trust=600) == []
    assert catalog.rows(["id"], Filter(where="value > 5 or time > 1.7e18 + 150e9")) == [
        ("third",),
        ("second",),
        ("first",),
    ]
    assert read == [layout.log_key(rover.robot, 22)]
    assert len(listed) == 3  # that file, the one before, and the heartbeat


@pytest.mark.parametrize("fault", ["missing", "garbage", "cut", "version"])
def test_the_index_is_rebuilt(rover, fault):
    catalog = Catalog(rover.root)
    catalog.refresh()
    path = catalog._index.path
    for use in (catalog.count, lambda: len(ids(rover.root))):
        if fault == "version":
            with closing(sqlite3.connect(path)) as db:
                db.executescript("DELETE FROM events; PRAGMA user_version = 99")
        elif fault == "missing":
            path.unlink()
        else:
            path.write_bytes(b"x" * 9000 if fault == "garbage" else path.read_bytes()[:5000])
        assert use() == 2


def test_a_store_that_was_replaced_is_read_anew(rover):
    assert ids(rover.root) == ["second", "first"]
    shutil.rmtree(rover.root)
    again = StoredRobot(rover.root)
    again.events(event("other"))
    again.events(event("more", 1))
    assert ids(rover.root) == ["more", "other"]


def test_a_file_of_the_log_that_comes_late_is_read_in_its_place(rover):
    late = rover.events(event("late", 1), event("twice", 2, value=1))
    rover.events(event("twice", 2, value=2))
    content = late.read_bytes()
    late.unlink()
    assert Catalog(rover.root).refresh() == [f"{layout.log_key(rover.robot, 2)}: this file of the log is missing"]
    late.write_bytes(content)
    assert ids(rover.root, where="id == 'late' or value == 2") == ["twice", "late"]


def test_several_catalogs_refresh_and_ask_at_once(rover):
    def work(number):
        StoredRobot(rover.root / ".new", f"r{number}").events(event(f"e{number}"))
        (rover.root / f".new/v1/log/r{number}").rename(rover.root / f"v1/log/r{number}")
        return f"e{number}" in ids(rover.root)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(12)))
    assert Catalog(rover.root).count() == 14


def test_vehicles_pages_and_the_histogram(rover):
    beat = rover.heartbeat(time=5, state="recording")
    twin = StoredRobot(rover.root, "rover-0002")
    twin.events(event("first", 50, trigger="swerve"))
    catalog = Catalog(rover.root)
    catalog.refresh()
    one, other = catalog.vehicles()
    assert (one.name, one.events, one.heartbeat.state) == ("rover", 2, "recording")
    assert (other.name, other.events, other.heartbeat, other.last_contact) == ("rover", 1, None, None)
    assert abs(one.last_contact - beat.stat().st_mtime_ns) < SECOND
    assert catalog.triggers() == ["hard_brake", "swerve"]
    assert [entry.robot for entry in catalog.events(limit=1, offset=1)] == [twin.robot]
    histogram = catalog.histogram(bins=3)
    assert (histogram.start, histogram.width, histogram.counts) == (samples.START - 20 * SECOND, 60 * SECOND, [1, 1, 1])
    with pytest.raises(UnknownEventError, match="several events") as error:
        catalog.event("first")
    ref = catalog.events(Filter(robot=twin.robot))[0].ref
    assert ref in str(error.value)
    assert catalog.event(ref).event.trigger == "swerve"
    assert catalog.event("seco").event.id == "second"


def test_an_event_whose_source_was_cut_twice_keeps_both_clips(rover):
    for name in ("a", "b", "b"):
        rover.log(layout.ClipListed(name, name, "clip", 0, 1, True), layout.EventListed(event("first"), name))
    catalog = Catalog(rover.root)
    catalog.refresh()
    assert sorted(entry.clip.run for entry in catalog.events(Filter(where="id == 'first'"))) == ["a", "b"]


def test_the_flags_of_events(rover):
    other = event("third", 86400, vehicle="cart", trigger="swerve", position=Position("/gps", 1, 47.0, 8.0))
    StoredRobot(rover.root, "cart-1").events(other, clip="key")
    (line,) = printed(rover.root, "--vehicle", "cart")
    added = {"clip_state": "on_robot", "robot": "cart-1", "ref": line["ref"], "status": "open", "tags": [], "notes": []}
    assert line == {**asdict(other), "peers": [], **added}
    for flags, expected in (
        (["--trigger", "hard_brake"], ["first", "second"]),
        (["--where", "value > 5"], ["second"]),
        (["--where", "position.latitude > 40"], ["third"]),
        (["--where", "not value > 5"], ["first"]),
        (["--where", "not (isfinite(value) or false)"], ["third"]),
        (["--since", "2023-11-15"], ["third"]),
        (["--until", "2023-11-14", "--limit", "1"], ["second"]),
        (["--since", "7d"], []),
    ):
        assert [line["id"] for line in printed(rover.root, *flags)] == expected
    assert "the nearest is 'rover'" in run("events", rover.root, "--vehicle", "rovre").stderr
    assert run("events", rover.root).stdout.splitlines()[1].split() == [
        *("2023-11-14", "22:13:20", "rover", "hard_brake", "3", "none", "first")
    ]


def test_times_as_people_type_them():
    assert {parse_moment(text, "", 0) for text in ("1d", "24h", " 1 day ago", "1440m")} == {-86400 * SECOND}
    same = "2023-11-14T22:13:20", "2023-11-14 22:13:20 UTC", "2023-11-14T22:13:20Z", "2023-11-14T23:13:20+01:00"
    assert {parse_moment(text, "", 0) for text in same} == {samples.START}
    for text in ("7", "", "3M", "-1d", "2023-13-01", "20231114"):
        with pytest.raises(InputError, match="such as 7d"):
            parse_moment(text, "--since", 0)


def test_damage_is_reported_each_time_and_the_rest_is_listed(rover):
    wrong = [event("late", time=2**70), event("long", description="x" * 20_000), event("huge", value=10**400)]
    odd = event("odd\ud800", 5, description="\x1b]0;title\x07\n\u202e", value=float("nan"))
    rover.log(b"\xff{\n", b"[" * 100_000 + b"\n", b'{"type": "event"}\n', b'{"type": "of a later release"}\n')
    rover.events(*wrong, odd)
    rover.put(layout.heartbeat_key(rover.robot), b"[]")
    rover.put("v2/anything", b"")
    for _ in range(2):
        result = run("events", rover.root)
        assert (result.returncode, len(result.stdout.splitlines()), result.stderr.count("damage: ")) == (1, 4, 8)
        assert (result.stdout + result.stderr).replace("\n", "").isprintable()
    assert "layout v2" in result.stderr
    assert "NaN" not in run("events", rover.root, "--json").stdout
    shutil.rmtree(rover.root / "v1")
    result = run("events", rover.root)
    assert (result.returncode, "layout v2" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("valeu > 5", "the nearest is 'value'"),
        ("position.latitud > 5", "the nearest is 'position.latitude'"),
        ("position", "position.latitude"),
        ("trigger > 5", "where text is needed"),
        ("value >", "not an expression"),
        ("__import__('os')", "the functions are"),
        ("keep", "is an array"),
    ],
)
def test_a_wrong_where_is_named(rover, where, cause):
    result = run("events", rover.root, "--where", where)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


def test_where_means_what_it_does_in_a_trigger_on_json(tmp_path):
    from smart_recorder.messages.definitions import MessageType
    from smart_recorder.triggers.expression.program import Program
    from smart_recorder.triggers.expression.syntax import parse

    pick = random.Random(1).choice
    places = [None, Position("/gps", 1, 47.0), *(Position("/odom", 1, x=x, y=1.0) for x in (-1.0, 0.0, 2.0, 3.9))]
    choices = {"value": [None, 0, 5, 7.5, -9.0], "priority": [0, 1, 50], "position": places}
    choices |= {"description": ["", "left bumper"], "skipped": [None, "probability"], "keep": [None, (), ("/a", "/b")]}
    events = [event(f"e{n}", n, **{key: pick(values) for key, values in choices.items()}) for n in range(40)]
    StoredRobot(tmp_path).events(*events)
    catalog = Catalog(tmp_path)
    catalog.refresh()
    kind = MessageType(Channel("/t", "T", "{}", "jsonschema", serialization="json"))
    messages = {one.id: kind.decode(json.dumps(asdict(one)).encode()) for one in events}
    atoms = ["$value > 5", "abs($value) >= 7.5", "0 < $priority <= 50", "$value / $priority > 1", "-$value % 4 == 1"]
    atoms += ["$priority & 1", "$priority in (1, 50)", "matches($description, 'b.mp')", "$skipped == 'probability'"]
    atoms += ["'/a' in $keep", "len($keep) > 0", "any(k == '/b' for k in $keep)", "$position.latitude > 40", "$value"]
    atoms += ["inside($position.x, $position.y, [(0, 0), (4, 0), (0, 4)])", "max($value, $priority) > 6", "1 > 2"]
    atoms += [
        "(abs($value) if $priority else 0) > 1",
        "$description != ''",
        f"$time == {events[3].time + 1}",
        "$description",
    ]

    atoms += ["matches($description, '(?i)LEFT')", "matches($description, 'right|bumpers?')"]

    def expression(depth):
        if not depth:
            return f"({pick(atoms)})"
        return pick(["({} and {})", "({} or {})", "(not {})"]).format(expression(depth - 1), expression(depth - 1))

    for text in [*atoms, *(expression(pick([1, 2])) for _ in range(60))]:
        program = Program({"when": parse(text.replace("$", "msg."), names=())}, {"msg": kind})
        expected = {name for name, message in messages.items() if program.holds_for({"msg": message})}
        assert {name for (name,) in catalog.rows(["id"], Filter(where=text.replace("$", "")))} == expected, text
