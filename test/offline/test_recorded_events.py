"""What post_process makes of the events and the pauses that a run holds."""

import pytest

from smart_recorder import post_process
from smart_recorder.clips.pauses import REQUEST, Pause
from smart_recorder.core.topics import PAUSES_TOPIC

from support import samples
from support.bags import braking_drive, write_bag
from support.bench import write_config

LAYOUTS = ["clips", "merged"]
UNSEEN = "triggers: [{name: hard_brake, type: condition, topic: /odom, when: msg.twist.twist.linear.x > 1}]"


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("first_layout", LAYOUTS)
def test_each_event_stays_once_whether_it_fires_again_or_not(tmp_path, first_layout, layout):
    config = write_config(tmp_path, UNSEEN.replace("}]", "}, {type: hard_brake}]"))
    first = post_process(braking_drive(tmp_path / "bag"), tmp_path / "run", config=config, layout=first_layout)
    again = post_process(first.output, tmp_path / "again", layout=layout)
    assert len(first.events) == 2
    assert [(e.id, e.begin, e.end) for e in again.events] == [(e.id, e.begin, e.end) for e in first.events]


def test_a_trigger_that_is_turned_off_loses_its_events(tmp_path):
    run = post_process(braking_drive(tmp_path / "bag"), tmp_path / "run", layout="clips").output
    config = write_config(tmp_path, "triggers: [{type: hard_brake, enabled: false}]")
    assert post_process(run, config=config, dry_run=True).events == []


def test_a_pause_that_the_recorder_reported_is_no_silence(tmp_path):
    reports = samples.channel(PAUSES_TOPIC, "diagnostic_msgs/DiagnosticStatus")
    pause = samples.STORE.types["diagnostic_msgs/msg/KeyValue"](REQUEST, str(Pause(0, 0, ("/x", "/a"), REQUEST)))
    messages = [samples.message(reports, second, values=[pause] * (4 <= second < 8)) for second in range(11)]
    for channel in map(samples.channel, ("/a", "/b")):
        messages += [samples.message(channel, n / 10) for n in range(101) if not 32 < n < 78]
    bag = write_bag(tmp_path / "bag", sorted(messages, key=lambda message: message.time))
    config = write_config(tmp_path, "triggers: [{type: silence, topic: '*', timeout: 0.5}]")
    assert [e.description for e in post_process(bag, config=config, dry_run=True).events] == [
        "no message on /b for 0.5 s"
    ]
