import json

import pytest

from smart_recorder import load_config, post_process
from smart_recorder.clips.manifest import read_manifest
from smart_recorder.previews.clip import make_previews
from smart_recorder.report.page import write_report

from support import samples
from support.bags import write_bag
from support.bench import write_config

LOG = samples.channel("/rosout", "rcl_interfaces/Log")
DIAGNOSTICS = samples.channel("/diagnostics", "diagnostic_msgs/DiagnosticArray")
PRIVATE = samples.channel("/private", "std_msgs/Bool")
TRIGGER = "triggers: [{name: logged, type: condition, topic: /rosout, when: msg.level >= FATAL}]\n"
PRIVACY = "privacy: {topic: /private, when: msg.data, topics: [/diagnostics]}\n"


@pytest.fixture
def bag(tmp_path):
    lines = [(1, 20, "all is well"), (2, 40, "no path"), *((3 + n / 500, 30, "too slow") for n in range(300))]
    messages = [samples.message(LOG, t, level=level, name="planner", msg=text) for t, level, text in lines]
    messages.append(samples.message(LOG, 4, level=50, name="base", msg="motor 2 stalled"))
    for second in range(6):
        status = samples.new("diagnostic_msgs/DiagnosticStatus", level=int(second > 1), name="lidar", message="dirty")
        messages += [samples.message(DIAGNOSTICS, second, status=[status]), samples.message(PRIVATE, second, data=True)]
    return write_bag(tmp_path / "bag", sorted(messages, key=lambda message: message.time))


def clip_of(bag, text):
    post_process(bag, bag.parent / "cut", config=write_config(bag.parent, text), layout="clips")
    return next(bag.parent.glob("cut/clips/*"))


def test_a_log_triggers_description_is_its_line(bag):
    assert [event.description for event in read_manifest(clip_of(bag, TRIGGER)).events] == ["motor 2 stalled"]


def test_a_flood_of_one_warning_does_not_push_the_others_out(bag):
    logs = json.loads(make_previews(clip_of(bag, TRIGGER), load_config())["logs.json"])
    rare = [(line["level"], line["text"]) for line in logs["lines"] if line["text"] != "too slow"]
    assert sorted(rare) == [("ERROR", "no path"), ("FATAL", "motor 2 stalled"), ("WARN", "dirty")]
    assert logs["left_out"] == 303 - len(logs["lines"]) > 0


def test_a_paused_topic_gives_no_line(bag):
    content = make_previews(clip_of(bag, TRIGGER + PRIVACY), load_config())["logs.json"]
    assert b"no path" in content and b"dirty" not in content


@pytest.mark.parametrize("privacy", ["", PRIVACY])
def test_the_report_has_the_lines_that_are_not_private(bag, tmp_path, privacy):
    write_report(bag, tmp_path / "report.html", load_config(write_config(tmp_path, TRIGGER + privacy)))
    page = (tmp_path / "report.html").read_text()
    assert ("no path" in page, "dirty" in page, "all is well" in page) == (True, not privacy, False)
