import json

import pytest

from smart_recorder import Reader
from smart_recorder.bags.writer import BagWriter
from smart_recorder.clips.manifest import Manifest, TopicReport, read_manifest, write_manifest
from smart_recorder.core.model import Message
from smart_recorder.desk.catalog.catalog import Catalog
from smart_recorder.desk.download import download_mcap

from support import SECOND, independent, run, samples
from support.stores import StoredRobot, event

pytest.importorskip("obstore")

STEP = SECOND // 10


def cut(folder, computer, peer, *, ahead=0, stored=True, **values):
    """Stores a computer's part of one event. It has a topic of its own, and its clock is `ahead` by so many steps."""
    part = event(**{"name": "bump", "computer": computer, "peers": (peer,), "run": computer, **values})
    clip = folder / computer / "clips/bump"
    writer = BagWriter(clip, "bump")
    topics = "/shared", f"/{computer}"
    for time in range(part.begin, part.end, STEP):
        sent = time - ahead * STEP
        for topic in topics:
            data = samples.cdr("std_msgs/String", data=str((sent - part.begin) // STEP))
            writer.write(Message(samples.channel(topic, "std_msgs/String"), time, data, sent))
    writer.close()
    reports = {topic: TopicReport(received=20, kept=20) for topic in topics}
    span = {"begin": part.begin, "end": part.end}
    files = [path.name for path in clip.iterdir()]
    write_manifest(
        clip, Manifest(name="bump", **span, complete=True, priority=0, events=[part], topics=reports, files=files)
    )
    robot = StoredRobot(folder / "store", computer)
    robot.list_clip(clip)
    if stored:
        robot.store_clip(clip)
    return folder / "store"


def listed(store, *flags):
    return [json.loads(line) for line in run("events", store, "--json", *flags).stdout.splitlines()]


def numbers(bag, topic):
    return [int(message.data) for message in independent.decoded(bag, topic)]


@pytest.mark.parametrize("ahead", [0, 3, -3])
def test_get_gives_each_message_once_and_in_order_whatever_the_clocks(tmp_path, ahead):
    cut(tmp_path, "jetson", "pc")
    store = cut(tmp_path, "pc", "jetson", ahead=ahead)
    result = run("get", store, "bump", "-o", tmp_path / "bag")
    assert (result.returncode, "warning" in result.stderr) == (0, False), result.stderr
    assert numbers(tmp_path / "bag", "/shared") == list(range(min(0, -ahead), max(20, 20 - ahead)))
    assert [len(numbers(tmp_path / "bag", topic)) for topic in ("/pc", "/jetson")] == [20, 20]
    manifest = read_manifest(tmp_path / "bag")
    assert (manifest.complete, manifest.clock_offsets) == (True, {"jetson": 0, "pc": -ahead * STEP})
    assert run("verify", tmp_path / "bag").returncode == 0


@pytest.mark.parametrize("values", [{}, {"vehicle": "pc"}, {"peers": ()}])
def test_the_parts_of_an_event_have_one_row(tmp_path, values):
    cut(tmp_path, "jetson", "pc", stored=False, **values)
    (row,) = listed(cut(tmp_path, "pc", "jetson", peers=()))
    assert row["parts"] == [
        {"computer": "jetson", "clip_state": "on_robot"},
        {"computer": "pc", "clip_state": "stored"},
    ]
    assert "stored without jetson" in run("events", tmp_path / "store").stdout


def test_two_vehicles_with_one_id_have_two_rows(tmp_path):
    cut(tmp_path, "jetson", "", peers=())
    assert len(listed(cut(tmp_path, "pc", "", peers=(), vehicle="other"))) == 2


def test_a_part_that_has_not_arrived_is_a_finding(tmp_path):
    store = cut(tmp_path, "pc", "jetson")
    lack = "the part of the computer jetson has not arrived"
    assert lack in run("get", store, "bump", "-o", tmp_path / "bag").stderr
    assert not read_manifest(tmp_path / "bag").complete
    catalog = Catalog(store)
    download_mcap(catalog, catalog.event("bump"), tmp_path / "one.mcap")
    assert len(list(Reader(tmp_path / "one.mcap").messages())) == 40
    assert [lack in run("verify", tmp_path / name).stdout for name in ("bag", "one.mcap")] == [True, True]


def test_a_request_asks_for_the_part_that_is_still_on_its_computer(tmp_path):
    cut(tmp_path, "jetson", "pc", stored=False)
    store = cut(tmp_path, "pc", "jetson")
    assert "jetson" in run("get", store, "bump", "--request").stdout
    assert [part["clip_state"] for part in listed(store)[0]["parts"]] == ["requested", "stored"]
