"""Which messages reach a trigger: the topics of a glob, and never our own log lines."""

import pytest

from smart_recorder import InputError

from support import samples
from support.triggers import engine, events_of, fire, seconds

ROSOUT = samples.channel("/rosout", "rcl_interfaces/Log")


def speaking(**ends):
    channels = {samples.channel("/" + name.replace("__", "/")): end for name, end in ends.items()}
    return [samples.message(channel, n / 2) for n in range(20) for channel, end in channels.items() if n / 2 <= end]


def test_each_topic_of_a_glob_has_a_silence_of_its_own():
    messages = speaking(cam__left=2, cam__right=2, cam__rear=5, cam__top=10, scan=1)
    assert [(seconds(event), event.description) for event in events_of("{type: silence, topic: /cam/*}", messages)] == [
        (3, "no message on /cam/left for 1 s"),
        (3, "no message on /cam/right for 1 s"),
        (6, "no message on /cam/rear for 1 s"),
    ]
    events = events_of("{type: silence, topic: /cam/*, cooldown: 1, description: gone}", messages)
    assert [event.description for event in events] == ["/cam/left: gone", "/cam/rear: gone"]


def test_a_glob_leaves_out_topics_that_are_meant_to_go_quiet():
    latched = samples.message(samples.channel("/map", qos=(samples.LATCHED,)), 0)
    messages = [latched, *speaking(r1__smart_recorder__intervals=0, parameter_events=0, scan=4, odom=10)]
    assert fire("{type: silence, topic: '*'}", messages) == [5]


@pytest.mark.parametrize("topic", ["/cam/.*", "/cam/* /scan"])
def test_what_is_no_glob_is_refused(topic):
    with pytest.raises(InputError, match="a glob such as /camera/"):
        engine(f"{{type: silence, topic: '{topic}'}}")


@pytest.mark.parametrize("entry", ["drive_event", "condition, when: msg.level >= WARN"])
@pytest.mark.parametrize(
    ("name", "fires"),
    [
        ("smart_recorder.restorer", False),
        ("fleet.r1.smart_recorder.renamed", False),
        ("my_smart_recorder.node", True),
        ("planner", True),
    ],
)
def test_our_own_log_lines_fire_nothing(entry, name, fires):
    assert fire(f"{{type: {entry}, topic: /rosout}}", [samples.message(ROSOUT, 0, name=name, level=40)]) == [0] * fires


def test_nor_do_they_end_a_condition_or_a_silence():
    lines = [("planner", 40), ("smart_recorder.restorer", 20), ("planner", 40)]
    messages = [samples.message(ROSOUT, n, name=name, level=level) for n, (name, level) in enumerate(lines)]
    assert fire("{type: condition, topic: /rosout, when: msg.level >= WARN}", messages) == [0]
    assert fire("{type: silence, topic: /rosout, timeout: 1.5}", messages) == [1.5]


@pytest.mark.parametrize(
    ("count", "period", "silences"), [(60, 0.05, [3.95]), (60, 0.001, []), (4, 0.9, []), (12, 2, [])]
)
def test_a_glob_watches_a_latched_topic_only_if_it_streams(count, period, silences):
    latched = samples.channel("/pilot/position", qos=(samples.LATCHED,))
    messages = [samples.message(latched, n * period) for n in range(count)]
    messages.append(samples.message(samples.channel("/other"), 60))
    assert fire("{type: silence, topic: /pilot/*}", messages) == pytest.approx(silences)
