import numpy as np
import pytest

from support import SECOND, samples
from support.triggers import engine, events_of, fire, seconds

DIAGNOSTICS = samples.channel("/diagnostics", "diagnostic_msgs/DiagnosticArray")
GOALS = samples.channel("/go/_action/status", "action_msgs/GoalStatusArray", qos=(samples.LATCHED,))
FAULT = "{type: condition, topic: /diagnostics, for_each: msg.status, key: item.name, when: item.level >= ERROR, %s}"
ABORTED = """{type: condition, topic: /go/_action/status, for_each: msg.status_list, key: %s,
             when: item.status == STATUS_ABORTED}"""


def report(time, **levels):
    status = [samples.new("diagnostic_msgs/DiagnosticStatus", name=name, level=level) for name, level in levels.items()]
    return samples.message(DIAGNOSTICS, time, status=status)


def two_nodes(lidar, motor):
    pairs = enumerate(zip(lidar, motor, strict=True))
    return [message for n, (a, b) in pairs for message in (report(n, lidar=int(a)), report(n + 0.5, motor=int(b)))]


def named(events):
    return [(seconds(event), event.description.partition(":")[0]) for event in events]


@pytest.mark.parametrize("hold", [0, 2])
def test_two_publishers_give_one_event_for_each_fault(hold):
    events = events_of(FAULT % f"hold: {hold}", two_nodes("022222022200", "000333333300"))
    assert named(events) == [(1 + hold, "lidar"), (3.5 + hold, "motor"), (7 + hold, "lidar")]
    assert [event.value for event in events] == [2, 3, 2]


def test_a_short_fault_does_not_hold_and_a_description_still_names_the_item():
    (event,) = events_of(FAULT % "hold: 2, description: broken", two_nodes("0202020", "0022220"))
    assert event.description == "motor: broken"


def test_faults_in_one_message_fire_one_by_one():
    assert named(events_of(FAULT % "", [report(0, a=2, b=0, c=2)])) == [(0, "a"), (0, "c")]


def test_with_max_age_an_item_that_is_no_longer_listed_is_false():
    messages = [report(0, lidar=2), *(report(n, motor=0) for n in range(1, 5)), report(5, lidar=2)]
    assert fire(FAULT % "", messages) == [0]
    assert fire(FAULT % "max_age: 1.5", messages) == [0, 5]
    assert fire(FAULT % "max_age: 1.5, hold: 2", messages) == []


def test_of_two_items_with_one_key_either_may_be_true():
    entry = (FAULT % "").replace("item.name", "item.hardware_id")
    assert fire(entry, [report(0, a=2, b=0), report(1, a=0, b=2), report(2, a=0, b=0), report(3, a=2)]) == [0, 3]


def test_without_a_key_items_go_by_position():
    battery = samples.channel("/battery", "sensor_msgs/BatteryState")
    cells = [samples.message(battery, n, cell_voltage=np.array(v, "f4")) for n, v in enumerate([(4, 2), (1, 2)])]
    events = events_of("{type: condition, topic: /battery, for_each: msg.cell_voltage, when: item < 3}", cells)
    assert (named(events), [event.value for event in events]) == ([(0, "item 1"), (1, "item 0")], [2, 1])


def goals(time, *states):
    return samples.message(GOALS, time, status_list=samples.goal_statuses(*states))


@pytest.mark.parametrize("key", ["item.goal_info.goal_id.uuid", "item.goal_info.goal_id", "item.goal_info"])
@pytest.mark.parametrize("age", [600, 0, -3600], ids=["true", "no publish time", "clock ahead"])
def test_each_aborted_goal_fires_once_but_none_from_before_the_start(key, age):
    latched = goals(0.3, 6, 4)
    messages = [report(0), latched._replace(publish_time=latched.time - age * SECOND)]
    messages += [goals(5, 6, 4, 2), goals(6, 6, 4, 6), goals(7, 6, 4, 6), goals(8, 6, 4, 6, 2), goals(9, 6, 4, 6, 6)]
    events = events_of(ABORTED % key, messages)
    assert [(seconds(event), event.description[:32]) for event in events] == [(6, "02" * 16), (9, "03" * 16)]


def test_a_first_message_from_after_the_start_is_news():
    assert fire(ABORTED % "item.goal_info.goal_id", [report(0), goals(1, 6)]) == [1]


def test_state_is_bounded_and_keeps_what_is_still_listed(monkeypatch):
    monkeypatch.setattr("smart_recorder.triggers.condition._MAX_REMEMBERED", 10)
    messages = [report(n, lasting=2, **{f"once{n}": 2}) for n in range(50)]
    names = [name for _, name in named(events_of(FAULT % "", [*messages, report(50, once0=2, once49=2)]))]
    assert names == ["lasting", *(f"once{n}" for n in range(50)), "once0"]


def test_long_keys_are_cut_but_stay_apart():
    events = events_of(FAULT % "", [report(0, **{"x" * 5000 + "a": 2, "x" * 5000 + "b": 2})])
    assert [len(event.description) < 300 for event in events] == [True, True]


def test_too_many_items_are_refused():
    triggers = engine("{type: condition, topic: /scan, for_each: msg.ranges, when: item < 1}")
    scan = samples.message(samples.channel("/scan", "sensor_msgs/LaserScan"), 0, ranges=np.zeros(10_001, "f4"))
    assert triggers.feed(scan) == []
    assert "the limit is 10000" in triggers.faults["condition"]
