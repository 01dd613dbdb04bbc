from smart_recorder import load_config
from smart_recorder.core.model import Event
from smart_recorder.recorder.twins import TURN, Twins

from support import SECOND
from support.bench import write_config

BUMP = "{type: condition, name: bump, topic: /a, when: msg.data}"
NOW = 100.0


def node(folder, started, trigger=BUMP):
    twins = Twins(started, f"node{started}")
    twins.configure(load_config(write_config(folder, f"triggers: [{trigger}]")), 0)
    return twins


def pair(folder, first=BUMP, second=BUMP):
    older, younger = node(folder, 1, first), node(folder, 2, second)
    older.hear_host(younger.host, NOW)
    younger.hear_host(older.host, NOW)
    return older, younger


def bump(name, seconds=0):
    time = round(seconds * SECOND)
    return Event(name, "bump", "", time, time, time)


def due(twins, now):
    return [event.id for event in twins.take_due(now)]


def test_the_older_node_publishes_at_once_and_the_younger_drops_its_twin(tmp_path):
    older, younger = pair(tmp_path)
    older.hold([bump("old")], NOW)
    younger.hold([bump("young", 0.01)], NOW)
    assert (due(older, NOW), due(younger, NOW)) == (["old"], [])
    younger.hear_event(bump("old"), 0)
    assert due(younger, NOW + TURN) == []


def test_the_younger_publishes_what_the_older_does_not(tmp_path):
    _, younger = pair(tmp_path)
    younger.hold([bump("first"), bump("second", 0.2)], NOW)
    younger.hear_event(bump("old"), 0)
    assert due(younger, NOW + TURN) == ["second"]


def test_a_twin_is_known_on_a_clock_that_differs(tmp_path):
    _, younger = pair(tmp_path)
    younger.hold([bump("young", 5)], NOW)
    younger.hear_event(bump("old"), 5 * SECOND)
    assert due(younger, NOW + TURN) == []


def test_another_trigger_of_the_same_name_is_no_twin(tmp_path):
    _, younger = pair(tmp_path, first=BUMP.replace("/a", "/b"))
    younger.hold([bump("young")], NOW)
    younger.hear_event(bump("old"), 0)
    assert due(younger, NOW) == ["young"]


def test_intervals_that_are_out_of_step_fire_once_a_period(tmp_path):
    trigger = "{type: regular_interval, name: bump, period: 60}"
    _, younger = pair(tmp_path, trigger, trigger)
    younger.hear_event(bump("old"), 0)
    younger.hold([bump("young", 40), bump("later", 100)], NOW)
    assert due(younger, NOW + TURN) == ["later"]
