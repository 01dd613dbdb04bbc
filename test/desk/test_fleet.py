import shutil
from dataclasses import replace

import pytest

import smart_recorder
from smart_recorder.core.model import Event
from smart_recorder.store import layout

from support import SECOND, independent, run, samples, scenes
from support.stores import StoredRobot

duckdb = pytest.importorskip("duckdb")
pytest.importorskip("pyarrow")
pytest.importorskip("obstore")

SMALL = "/fix"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return scenes.clip_of_a_drive(tmp_path_factory.mktemp("robot"))


def add_robot(store, clip, name, vehicle, computer=""):
    robot = StoredRobot(store, name)
    robot.heartbeat(vehicle, computer=computer)
    fields = independent.clip_json(clip)["events"][0]
    event = Event(f"event-{name}", "brake", "", fields["time"], fields["begin"], fields["end"], vehicle=vehicle)
    robot.list_clip(clip, name, events=[replace(event, run=clip.parents[1].name)])
    robot.store_clip(clip, name)
    return robot


@pytest.fixture
def store(tmp_path, clip):
    """Vehicle a has uploaded its clip and its continuous bag, and b only its clip."""
    bag = clip.parents[1] / "continuous"
    robot = add_robot(tmp_path / "store", clip, "a-1", "a")
    robot.log(layout.ContinuousStored(clip.parents[1].name, "continuous_0.mcap", robot.packed(bag)))
    add_robot(tmp_path / "store", clip, "b-1", "b")
    return tmp_path / "store"


def times(bag, topic=SMALL):
    return [message.time for message in smart_recorder.Reader(bag).messages(topic)]


def exported(store, output, *flags, columns='vehicle, "@time"'):
    result = run("export", store, "--topics", SMALL, "-o", output, *flags)
    assert result.returncode == 0, result.stderr
    return duckdb.execute(f"SELECT {columns} FROM read_parquet(?)", [f"{output}/*.parquet"]).fetchall()


def telemetry(clip):
    return [("a", time) for time in times(clip.parents[1] / "continuous")] + [("b", time) for time in times(clip)]


@pytest.mark.parametrize("flags", [(), ("--jobs", 2)])
def test_all_telemetry_has_each_message_once(store, clip, tmp_path, flags):
    assert exported(store, tmp_path / "out", *flags) == telemetry(clip)


def test_an_event_filter_gives_the_spans_of_the_events(store, clip, tmp_path):
    rows = exported(store, tmp_path / "out", "--trigger", "brake", columns="event, seconds_from_event")
    moment = independent.clip_json(clip)["events"][0]["time"]
    assert rows == [(name, (time - moment) / SECOND) for name in ("event-a-1", "event-b-1") for time in times(clip)]


def test_a_clip_is_not_fetched_for_what_the_continuous_bag_has(store, clip, tmp_path):
    for file in StoredRobot(tmp_path / "other").packed(clip):
        (store / layout.part_key("a-1", file.parts[0])).write_bytes(b"x" * file.size)
    assert exported(store, tmp_path / "out") == telemetry(clip)


def test_what_two_computers_recorded_counts_once(clip, tmp_path):
    for computer in ("front", "rear"):
        add_robot(tmp_path / "store", clip, f"a-{computer}", "a", computer)
    assert exported(tmp_path / "store", tmp_path / "out") == [("a", time) for time in times(clip)]


def test_a_damaged_clip_is_named_and_the_rest_is_written(store, tmp_path):
    for part in (store / layout.parts_prefix("b-1")).iterdir():
        part.write_bytes(b"x" * part.stat().st_size)
    result = run("export", store, "--topics", SMALL, "-o", tmp_path / "out")
    assert result.returncode == 1
    assert "damage: b/" in result.stderr
    assert duckdb.execute(f"SELECT DISTINCT vehicle FROM '{tmp_path}/out/*.parquet'").fetchall() == [("a",)]


def test_an_export_that_failed_goes_on_from_its_finished_runs(store, clip, tmp_path, monkeypatch):
    from smart_recorder.desk.fleet import working
    from smart_recorder.store.client import StoreError

    opened, open_share = [], working.open_share

    def failing_once(share, *arguments):
        opened.append(share.vehicle)
        if opened == ["a", "b"]:
            raise StoreError("the link broke")
        return open_share(share, *arguments)

    monkeypatch.setattr(working, "open_share", failing_once)
    assert "the link broke" in run("export", store, "--topics", SMALL, "-o", tmp_path / "out").stderr
    assert not (tmp_path / "out").exists()
    assert exported(store, tmp_path / "out") == exported(store, tmp_path / "out") == telemetry(clip)
    assert opened == ["a", "b", "b"]
    assert not list(tmp_path.glob(".out*"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--vehicle", "c"), "no vehicle 'c'"),
        (("--trigger", "break"), "no trigger 'break'"),
        (("--topics", "/nothing"), "no topic /nothing"),
        (("--start", "1"), "--since"),
    ],
)
def test_what_selects_nothing_is_refused(store, tmp_path, flags, cause):
    result = run("export", store, "-o", tmp_path / "out", *flags)
    assert result.returncode == 2
    assert cause in result.stderr
    assert not list(tmp_path.glob("*out*"))


def test_a_folder_of_runs_is_a_fleet(clip, tmp_path):
    for name in ("one", "two"):
        shutil.copytree(clip.parents[1], tmp_path / "runs" / name / clip.parents[1].name)
    rows = exported(tmp_path / "runs", tmp_path / "out", columns='"@time"')
    assert [time for (time,) in rows] == 2 * times(clip.parents[1] / "continuous")


def test_fleet_opens_an_event(store, clip):
    fleet = smart_recorder.Fleet(store)
    (event,) = fleet.events(vehicle="b", trigger="brake")
    assert [message.time for message in fleet.open(event).messages(SMALL)] == times(clip)


def test_fleet_gives_a_table_of_a_vehicle_and_a_time(store, clip):
    expected = times(clip.parents[1] / "continuous")[3:9]
    table = smart_recorder.Fleet(store).table(SMALL, vehicle="a", since=expected[0], until=expected[-1])
    assert table["@time"].to_pylist() == expected
    assert set(table["vehicle"].to_pylist()) == {"a"}


def test_frames_of_a_store_are_those_of_its_clips_with_an_index(clip, tmp_path):
    for vehicle in "ab":
        add_robot(tmp_path / "store", clip, f"{vehicle}-1", vehicle)
    result = run("frames", tmp_path / "store", "--trigger", "brake", "--every", 2, "-o", tmp_path / "out")
    assert result.returncode == 0, result.stderr
    assert run("frames", clip, "-o", tmp_path / "one").returncode == 0
    rows = duckdb.execute(f"SELECT vehicle, event, time, files FROM '{tmp_path}/out/index.parquet'").fetchall()
    assert [row[:3] for row in rows] == [(vehicle, f"event-{vehicle}-1", samples.at(0.25)) for vehicle in "ab"]
    expected = sorted(path.read_bytes() for path in (tmp_path / "one").glob("000000*"))
    assert sorted((tmp_path / "out" / name).read_bytes() for name in rows[1][3]) == expected
