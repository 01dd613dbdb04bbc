import html
import io
import json
import os
import re
import shutil
from dataclasses import replace

import pytest
from mcap.reader import make_reader

pytest.importorskip("flask")
pytest.importorskip("obstore")

from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Position
from smart_recorder.desk.web.clip_cache import ClipCache, clips_folder
from smart_recorder.previews.files import SIGNAL, THUMBNAIL
from smart_recorder.store import layout

from support import run
from support.independent import read_bag
from support.site import Site
from support.stores import StoredRobot, event

FOXGLOVE = "https://app.foxglove.dev"


@pytest.fixture
def site(store, tmp_path):
    return Site(store, tmp_path)


def messages_in(content):
    return [message.data for _, _, message in make_reader(io.BytesIO(content)).iter_messages()]


@pytest.mark.parametrize("query", ["", "?token=", "?token=wrong", "?token=é"])
def test_a_user_without_the_token_gets_nothing(site, query):
    stranger = site.client.application.test_client()
    for path in ("/", "/refreshes", "/events/stored", f"/events/stored/{THUMBNAIL}", "/absent"):
        response = stranger.get(path + query)
        assert (response.status_code, response.mimetype) == (403, "text/plain")
        assert "Set-Cookie" not in response.headers
    assert stranger.post(f"/events/stored/download{query}").status_code == 403


def test_the_list_is_filtered_and_paged(site):
    first, second = site.listed(), site.listed("page=2")
    assert (len(first), len(second), len({*first, *second})) == (25, 9, 34)
    assert site.listed("page=99999999999999999999999") == second
    counts = {"since=1h": 1, "vehicle=rover": 33, "trigger=spike": 3, "where=value+>+20": 10, "robot=odd-0002": 1}
    for query, count in counts.items():
        assert re.search(rf"\b{count} events? newest", site.text(f"/?{query}")), query
    bars = re.findall(r'<a href="(/\?[^"]*)"><title>(\d+)', site.get("/?vehicle=rover").text)
    assert sum(int(count) for _, count in bars) == 2 * 33  # a chart for wide screens, and one for narrow
    assert len(site.listed(html.unescape(bars[-1][0])[2:])) == int(bars[-1][1])
    assert "No event matches" in site.text("/?vehicle=none")
    for query, cause in {"where=valu+>+1": "valu", "since=soon": "soon", "page=x": "whole number"}.items():
        assert cause in site.text(f"/?{query}", 400).partition("This filter cannot be used")[2]


def test_a_vehicle_shows_its_health_but_not_once_it_is_stale(site, store):
    assert "rover just now Recording 1 clip deleted before upload" in site.text("/")
    os.utime(store / layout.heartbeat_key("rover-0001"), (1e9, 1e9))
    site.refresher.refresh()
    assert "d ago Silent, was recording" in site.text("/")


@pytest.mark.parametrize(("state", "troubled"), [("recording", 1), ("stopped", 0)])
def test_silence_is_a_problem_only_if_the_robot_was_recording(tmp_path, monkeypatch, state, troubled):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    StoredRobot(store := tmp_path / "store").heartbeat(state=state)
    os.utime(store / layout.heartbeat_key("rover-0001"), (1e9, 1e9))
    assert f"{troubled} with a problem" in Site(store, tmp_path).text("/")


def test_an_event_has_its_signal_and_only_the_buttons_that_can_work(site):
    page = site.get("/events/stored").text
    assert 'points="0.0,96.0 50.0,4.0 100.0,96.0"' in page and 'd="M50.0 0V100"' in page and "M0 50.0H100" in page
    buttons = {"stored": ["Download MCAP", "Open in Foxglove"], "waiting": ["Request from the robot"]}
    for name in ("stored", "waiting", "lost", "old1"):
        assert re.findall(r"<button[^>]*>([^<]*)", site.get(f"/events/{name}").text) == [
            *buttons.get(name, []),
            "Save note",
        ]
    assert "before it was uploaded" in site.text("/events/lost")
    assert "has no event 'nothing'" in site.text("/events/nothing", 404)
    assert [site.post(f"/events/{path}").status_code for path in ("lost/request", "waiting/download")] == [409, 409]


def test_a_download_has_the_messages_of_the_clip(site, spike):
    with site.get(site.post("/events/stored/download").location) as response:
        assert response.headers["Content-Disposition"].endswith(".mcap")
        assert sorted(messages_in(response.data)) == sorted(row[-1] for row in read_bag(spike[0]))
        assert "Access-Control-Allow-Origin" not in response.headers


def test_a_folder_of_runs_is_served_too(spike, store, tmp_path):
    site = Site(spike[0].parents[2], tmp_path)
    (page,) = site.listed()
    assert "Download MCAP" in site.text(page)
    with site.get(site.post(f"{page}/download").location) as response:
        assert len(messages_in(response.data)) == len(read_bag(spike[0]))


def test_foxglove_reads_ranges_of_an_opened_clip_and_nothing_else(site, store):
    foxglove = {"Origin": FOXGLOVE, "Sec-Fetch-Site": "cross-site"}
    download = site.post("/events/stored/download").location
    link = site.foxglove_link()
    with site.get(link, headers=foxglove) as whole, site.get(link, headers={**foxglove, "Range": "bytes=1-4"}) as part:
        assert (whole.headers["Accept-Ranges"], whole.content_length) == ("bytes", len(whole.data))
        assert (part.status_code, part.data, part.access_control_allow_origin) == (206, b"MCAP", FOXGLOVE)
    assert "range" in site.client.options(link, headers=foxglove).access_control_allow_headers
    assert site.get(link, headers={"Range": "bytes=99999999-"}).status_code == 416
    assert site.get(link, headers={"Origin": "https://other.example"}).status_code == 403
    for path in ("/", "/events/stored", download, download.replace("/download/", "/foxglove/"), "/foxglove/é/a.mcap"):
        response = site.get(path, headers=foxglove)
        assert response.status_code in (403, 404) and not response.access_control_allow_origin
        assert str(store) not in response.text


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "127.0.0.1.other.example:8750"},
        {"Origin": "null"},
        {"Origin": "http://localhost:9999"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "iframe"},
    ],
)
def test_other_sites_are_refused(site, store, headers):
    for path in ("/", "/refreshes", "/events/stored", "/events/stored/thumbnail.jpg", "/nothing"):
        response = site.get(path, headers=headers)
        assert response.status_code == 403 and str(store) not in response.text
    assert site.post("/events/waiting/request", **headers).status_code == 403
    assert not (store / "v1/requests").exists()


def test_a_form_needs_the_token_and_a_followed_link_only_the_cookie(site, store):
    click = {"Site": "cross-site", "Mode": "navigate", "Dest": "document", "User": "?1"}
    assert site.get("/events/waiting", headers={f"Sec-Fetch-{k}": v for k, v in click.items()}).status_code == 200
    for data in ({}, {"token": "é"}):
        assert site.client.post("/events/waiting/request", data=data).status_code == 403
    assert site.get("/events/waiting/request").status_code == 404
    assert not (store / "v1/requests").exists()
    assert "has been requested" in site.text(site.post("/events/waiting/request").location)
    assert (store / layout.request_key("rover-0001", "waiting")).exists()


def test_what_the_store_holds_stays_text_and_never_breaks_a_page(site, store, spike, nasty):
    robot, huge = StoredRobot(store, "huge-0003"), 10**400
    robot.heartbeat("\ud800", huge, state="\ud800", free_disk=huge, upload=layout.UploadStatus(huge, huge, huge, huge))
    values = {"value": float("nan"), "description": "\ud800", "position": Position("/fix", 0, huge, huge)}
    robot.events(event("huge", **values), event("far", time=2**63 - 1, begin=-(2**63) + 1, end=0, priority=2**62))
    curves = [{"trigger": "", "label": "", "seconds": [0, 1], "values": [huge, 1], "event": "curve"}]
    previews = {SIGNAL: json.dumps({"curves": curves}).encode(), "page.html": b"<script>"}
    robot.list_clip(spike[0], "a", previews, [event("curve")])
    robot.log(layout.ClipListed("../../x", "", "../x", 0, 1, True, (THUMBNAIL,)), b"{\n")
    robot.events(replace(event("path"), clip="../x"), clip="../../x")
    site.refresher.refresh()
    assert "Part of the store is damaged" in site.text("/")
    for path in ("/", *site.listed("robot=huge-0003"), "/events/odd"):
        response = site.get(path)
        assert response.status_code == 200 and "<script>" not in response.text
    assert nasty in site.text("/events/odd")
    assert "signal.json cannot be read" in site.text("/events/curve")
    assert site.get("/events/curve/page.html").status_code == 404
    response = site.get("/events/odd/thumbnail.jpg")
    assert (response.content_type, response.headers["X-Content-Type-Options"]) == ("image/jpeg", "nosniff")
    assert re.fullmatch(r"[\w.-]+\.mcap", site.post("/events/odd/download").location.split("/", 5)[5])


def test_what_a_clip_lacks_and_a_damaged_part_are_named(site, store):
    path = store / layout.clip_file_key("rover-0001", "stored", layout.MANIFEST)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"complete": False, "notes": ["/lidar lost 3"]}))
    assert "What the clip lacks /lidar lost 3" in site.text("/events/stored")
    next((store / "v1/parts/rover-0001").iterdir()).write_bytes(b"other")
    response = site.post("/events/stored/download", Accept="application/json")
    assert response.status_code == 502 and "is damaged" in response.json["error"]


def test_without_the_store_it_shows_the_index_and_says_so(site, store):
    store.rename(store.with_name("away"))
    site.refresher.refresh()
    assert "The store cannot be read" in site.text("/") and len(site.listed()) == 25
    assert "It needs the store" in site.text("/events/stored")
    store.with_name("away").rename(store)
    site.refresher.refresh()
    assert "cannot be read" not in site.text("/")
    shutil.rmtree(store / "v1")
    site.refresher.refresh()
    assert "neither a store nor a run" in site.text("/")
    StoredRobot(store).heartbeat()
    site.refresher.refresh()
    assert "No events yet" in site.text("/")


def test_the_cache_drops_what_was_used_longest_ago_and_what_a_killed_server_left(store, tmp_path):
    left = tmp_path / "cache/smart_recorder/serve/killed"
    left.mkdir(parents=True)
    (left / "lock").touch()
    with clips_folder() as folder, clips_folder():
        cache = ClipCache(folder, limit=250)
        links = [cache.link(key, "use", 0, lambda path: path.write_bytes(bytes(100))) for key in "abac"]
        assert [bool(cache.find("use", link)) for link in links] == [True, False, True, True]
        with pytest.raises(InputError, match="smart_recorder get"):
            cache.link("d", "use", 0, lambda path: path.write_bytes(bytes(251)))
        assert sum(path.stat().st_size for path in folder.rglob("*")) == 200
    assert not list(left.parent.iterdir())


def test_a_missing_folder_or_a_bad_port_is_an_error(store):
    pytest.importorskip("waitress")
    for arguments, cause in (((store / "typo", "--port", 0), "does not exist"), ((store, "--port", 70000), "65535")):
        result = run("serve", *arguments)
        assert (result.returncode, result.stdout) == (2, "") and cause in result.stderr
