"""A store, a link or a disk that fails must never look like a store with nothing in it."""

import errno
import json
import random
import shutil
import sqlite3

import pytest

from smart_recorder.desk.catalog.catalog import Catalog
from smart_recorder.store import layout

from support import independent, run
from support.bench import Bench
from support.bucket import refusal, serving
from support.stores import StoredRobot, event

pytest.importorskip("obstore")


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("robot"), "topics: {large: [/large]}")
    bench.event(0, 0.5)
    for seed in range(7):
        bench.padding = random.Random(seed).randbytes(200_000)
        bench.advance(0.1)
    return bench.stop()[0]


@pytest.fixture
def rover(tmp_path, clip):
    """The catalog has seen its store whole."""
    robot = StoredRobot(tmp_path / "store")
    robot.list_clip(clip, events=[event("wanted")])
    robot.store_clip(clip)
    robot.events(event("other", 1))
    assert state(robot.root) == "stored"
    return robot


def state(store):
    result = run("events", store, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[0])["clip_state"]


def only_part(rover):
    (path,) = rover.root.glob("v1/parts/*/*")
    return path


@pytest.mark.parametrize("gone", ["parts", "clips", "the end of a part"])
def test_a_clip_that_is_partly_gone_is_missing(rover, tmp_path, gone):
    if gone in ("parts", "clips"):
        shutil.rmtree(rover.root / "v1" / gone)
    else:
        only_part(rover).write_bytes(b"short")
    assert state(rover.root) == "missing"
    result = run("get", rover.root, "wanted", "-o", tmp_path / "bag")
    assert (result.returncode, "--request" in result.stderr) == (1, True)


def test_a_clip_in_a_folder_of_runs_that_lacks_a_file_is_missing(clip, tmp_path):
    folder = shutil.copytree(clip.parents[1], tmp_path / "run")
    assert state(folder) == "stored"
    next(folder.glob("clips/*/*.mcap")).unlink()
    assert state(folder) == "missing"


def test_a_missing_clip_can_be_requested_and_stored_again(rover, clip):
    only_part(rover).unlink()
    assert run("get", rover.root, "wanted", "--request").returncode == 0
    assert state(rover.root) == "requested"
    rover.store_clip(clip)
    assert state(rover.root) == "stored"


def test_a_manifest_that_is_sent_again_ends_the_trust_in_a_check(rover, clip):
    shutil.rmtree(rover.root / "v1/clips")
    assert state(rover.root) == "missing"
    rover.list_clip(clip, events=[event("wanted")])
    catalog = Catalog(rover.root)
    for _ in range(2):
        catalog.refresh(trust=600)
    assert catalog.event("wanted").state == "stored"


def test_a_download_corrects_a_check_that_is_still_trusted(rover, tmp_path, monkeypatch):
    monkeypatch.setattr("smart_recorder.desk.catalog.logs._PAGE", 1)
    only_part(rover).unlink()
    assert "is missing from the store" in run("get", rover.root, "wanted", "-o", tmp_path / "bag").stderr
    assert state(rover.root) == "missing"


@pytest.mark.parametrize(
    ("number", "fault"), [(1, "empty"), (3, "empty"), (1, "missing"), (2, "missing"), (3, "missing")]
)
def test_a_file_of_the_log_that_is_gone_is_damage_until_it_is_back(rover, number, fault):
    rover.heartbeat(log_files=3)
    path = rover.root / layout.log_key(rover.robot, number)
    content = path.read_bytes()
    path.unlink() if fault == "missing" else path.write_bytes(b"")
    result = run("events", rover.root)
    assert (result.returncode, f"{path.name}: this file of the log is {fault}" in result.stderr) == (1, True)
    path.write_bytes(content)
    assert state(rover.root) == "stored"


def test_a_log_that_is_gone_is_damage(rover):
    shutil.rmtree(rover.root / "v1/log")
    result = run("events", rover.root)
    assert (result.returncode, "this log is missing" in result.stderr) == (1, True)


@pytest.mark.parametrize("verb", [["events"], ["get", "wanted", "--request"], ["backtest"], ["serve", "--port", "0"]])
@pytest.mark.parametrize("kind", ["folder", "bucket"])
def test_a_place_without_a_store_is_refused(tmp_path, monkeypatch, verb, kind):
    (empty := tmp_path / "empty").mkdir()
    with serving(empty, monkeypatch) as bucket:
        place = bucket.url if kind == "bucket" else str(empty)
        result = run(verb[0], place, *verb[1:])
    assert (result.returncode, place in result.stderr) == (2, True)


def test_a_store_that_has_vanished_is_refused_in_spite_of_its_catalog(rover):
    shutil.rmtree(rover.root / "v1")
    result = run("events", rover.root)
    assert (result.returncode, result.stdout, "neither a store nor a run" in result.stderr) == (2, "", True)


def test_get_goes_on_after_each_break(rover, clip, tmp_path, monkeypatch):
    with serving(rover.root, monkeypatch) as bucket:
        monkeypatch.setattr("smart_recorder.store.client._RETRIES", 0)
        bucket.cuts = [200_000, 400_000, 600_000, 800_000]
        assert run("get", bucket.url, "wanted", "-o", tmp_path / "bag").returncode == 0
    assert not bucket.cuts and bucket.part_bytes < only_part(rover).stat().st_size + 4 * 64_000
    assert independent.read_bag(tmp_path / "bag") == independent.read_bag(clip)


@pytest.mark.parametrize("is_spoiled", [False, True])
def test_a_second_get_goes_on_where_the_first_ended(rover, clip, tmp_path, monkeypatch, is_spoiled):
    bag = tmp_path / "desk/bag"
    with serving(rover.root, monkeypatch) as bucket:
        monkeypatch.setattr("smart_recorder.store.client._RETRIES", 0)
        bucket.cuts = [600_000]
        bucket.refuse = lambda _: not bucket.cuts and refusal(503, "ServiceUnavailable", "")
        assert run("get", bucket.url, "wanted", "-o", bag).returncode == 2
        bucket.refuse = lambda _: None
        if is_spoiled:
            next(bag.parent.glob("*/*")).write_bytes(bytes(1000))
        assert run("get", bucket.url, "wanted", "-o", bag).returncode == 0
    assert is_spoiled or bucket.part_bytes < only_part(rover).stat().st_size + 64_000
    assert independent.read_bag(bag) == independent.read_bag(clip)
    assert list(bag.parent.iterdir()) == [bag]


def test_the_store_is_asked_only_for_a_page(rover, monkeypatch):
    pytest.importorskip("flask")
    from smart_recorder.desk.web.app import create_app
    from smart_recorder.desk.web.refresher import Refresher

    with serving(rover.root, monkeypatch) as bucket:
        monkeypatch.setattr("smart_recorder.desk.web.refresher.PERIOD", 0)
        monkeypatch.setattr("smart_recorder.desk.web.refresher._PERIOD_PER_ROBOT", 0)
        catalog = Catalog(bucket.url)
        (refresher := Refresher(catalog)).refresh()
        client = create_app(catalog, refresher, None).test_client()
        bucket.requests.clear()
        client.get(f"/static/style.css?token={client.application.config['TOKEN']}", base_url="http://127.0.0.1")
        assert not bucket.requests
        client.get("/refreshes", base_url="http://127.0.0.1")
        assert len(bucket.requests) == 7  # the layout, heartbeats, robots, requests, orders, notes and the one log


@pytest.mark.parametrize("is_everywhere", [False, True])
def test_a_full_cache_disk_gives_the_events_or_one_line(rover, monkeypatch, is_everywhere):
    cache, connect = Catalog(rover.root)._index.path.parent, sqlite3.connect

    def connect_to_full_disk(path, **options):
        if is_everywhere or path.parent == cache:
            raise sqlite3.OperationalError("database or disk is full")
        return connect(path, **options)

    monkeypatch.setattr(sqlite3, "connect", connect_to_full_disk)
    result = run("events", rover.root)
    if is_everywhere:
        assert (result.returncode, result.stderr.count("\n"), ".sqlite3: " in result.stderr) == (2, 1, True)
    else:
        assert (result.returncode, "wanted" in result.stdout) == (0, True)


def test_a_full_output_disk_is_named(rover, tmp_path, monkeypatch):
    def fill(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("smart_recorder.desk.download.fill", fill)
    result = run("get", rover.root, "wanted", "-o", tmp_path / "desk/bag")
    assert (result.returncode, f"{tmp_path}/desk" in result.stderr) == (2, True)
    assert not any((tmp_path / "desk").iterdir())
