import re

import pytest

from smart_recorder import post_process
from smart_recorder.core.model import Message
from smart_recorder.demo import street
from smart_recorder.report.page import write_report

from support import SECOND, samples, scenes, segments, sensors
from support.bags import ODOM, write_bag
from support.bench import INTERVALS, write_config
from support.browser import open_browser, set_width

NASTY = '"><script>document.title=1</script>{{ 7*7 }}'


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Of an hour with 50 hard brakes, one outside event, and a gap."""
    folder, sweep = tmp_path_factory.mktemp("report"), samples.cloud(street.Street().sweep(0))
    picture = samples.image(sensors.colours(height=360, width=480), "rgb8")
    messages = [
        samples.message(ODOM, t / 2, twist__twist__linear__x=20.0 * (t % 144 < 100))
        for t in range(7200)
        if not 20 < t < 30
    ]
    for second in range(50, 3600, 72):
        messages += [
            Message(segments.CLOUD, samples.at(second), sweep, 0),
            Message(scenes.CAMERA, samples.at(second), picture, 0),
        ]
    messages.append(samples.message(samples.channel(f"/{NASTY}"), 1))
    messages.append(
        Message(
            INTERVALS,
            samples.at(5),
            samples.interval(samples.at(5), samples.at(4), samples.at(5) + SECOND, NASTY, description=NASTY),
            0,
        )
    )
    output = post_process(write_bag(folder / "bag", sorted(messages, key=lambda m: m.time)), layout="clips").output
    assert write_report(output, folder / "report.html") == []
    return folder / "report.html"


def test_an_hour_with_fifty_events_stays_under_ten_megabytes(report):
    assert report.read_text().count("<img") == 100
    assert report.stat().st_size < 10**7


def test_in_a_browser_it_shows_everything_keeps_text_as_text_and_fits_a_phone(report):
    with open_browser() as page:
        for width in (1280, 375):
            set_width(page, width)
            page.get(report.as_uri())
            assert page.execute_script("return document.documentElement.scrollWidth") <= width
        text = page.execute_script("return document.body.innerText")
        assert (text.count(NASTY), page.execute_script("return document.scripts.length")) == (5, 0)
        assert page.execute_script("return [...document.images].every(image => image.naturalWidth > 300)")
        assert (
            page.execute_script(
                "return performance.getEntriesByType('resource').filter(r => !r.name.startsWith('data:')).length"
            )
            == 0
        )
    assert re.search(r"UTC · value [\d.]+ · id [0-9a-f]{16}", text)
    for words in (
        "hard_brake · 50",
        "51\nevents",
        "dashed: threshold 3.5",
        "gaps: 5.00 s at 0:10.0",
        "its stamps are all 0",
    ):
        assert words in text


def test_the_title_names_the_vehicle_and_a_minute_never_has_sixty_seconds(tmp_path):
    speeds = {tick / 10: 20.0 * (tick < 30) for tick in range(60)} | {899.98: 0.0}
    bag = write_bag(tmp_path / "bag", [samples.message(ODOM, t, twist__twist__linear__x=x) for t, x in speeds.items()])
    config = write_config(tmp_path, "static_info: {vehicle: {name: rover7}}")
    write_report(post_process(bag, tmp_path / "run", config=config).output, tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text()
    assert "<h1>rover7, 2023-11-14 22:13:20 UTC</h1>" in text
    assert "<b>15:00.0</b>" in text
