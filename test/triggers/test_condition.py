import math

import numpy as np
import pytest

from smart_recorder import InputError
from smart_recorder.messages.definitions import MessageType
from smart_recorder.triggers.expression import operations, syntax
from smart_recorder.triggers.expression.program import Program
from smart_recorder.triggers.expression.syntax import parse

from support import samples
from support.triggers import engine, fire

BATTERY = samples.channel("/battery", "sensor_msgs/BatteryState")
DIAGNOSTICS = samples.channel("/diagnostics", "diagnostic_msgs/DiagnosticArray")
CELLS = np.array([3.5, math.nan, 4.0, 2.5], np.float32)


def evaluate(text, channel=BATTERY, previous=None, **values):
    layout = MessageType(channel)
    program = Program({"when": parse(text)}, {"msg": layout, "prev": layout})
    ((_, scope),) = program.scopes({"msg": layout.decode(samples.cdr(channel.type, **values)), "prev": previous})
    return program.holds(scope)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("msg.voltage * 2 - 4 == 20 and not msg.present", True),
        ("11 < msg.voltage <= 11.5", False),
        ("abs(msg.current) > 2 ** 2 or false", True),
        ("min(msg.cell_voltage) == 2.5 and max(msg.cell_voltage) == 4", True),
        ("min(msg.cell_temperature) < 100", False),
        ("max(msg.voltage, 13, -msg.current) == 13", True),
        ("len(msg.cell_voltage) == 4 and len(msg.location) == 4", True),
        ("any(msg.cell_voltage < 3) and not all(msg.cell_voltage > 2)", True),
        ("all(v > 2 for v in msg.cell_voltage if not isnan(v))", True),
        ("any((msg.cell_voltage > 3) & (msg.cell_voltage < 3.6))", True),
        ("msg.cell_voltage[-1] < sum(msg.cell_voltage[:1])", True),
        ("msg.cell_voltage[9] != 0", False),
        ("msg.power_supply_status == POWER_SUPPLY_STATUS_DISCHARGING", True),
        ("msg.power_supply_status in (msg.POWER_SUPPLY_STATUS_FULL, BatteryState.POWER_SUPPLY_STATUS_CHARGING)", False),
        ("msg.power_supply_status - 3 < 0 and msg.power_supply_status & 2", True),
        ("msg.location == 'rear' and 'ea' in msg.location and msg.location not in ['front']", True),
        ("msg.voltage / msg.charge > 1e300", True),
        ("msg.voltage != prev.voltage", False),
        ("msg.voltage < 9 ** 9 ** 9 ** 9", True),
    ],
)
def test_expressions(text, expected):
    assert (
        evaluate(text, voltage=12, current=-5, cell_voltage=CELLS, power_supply_status=2, location="rear") is expected
    )


def test_loops_over_nested_messages_know_their_constants():
    status = [samples.new("diagnostic_msgs/DiagnosticStatus", level=level, name=f"lidar{level}") for level in (0, 2)]
    assert evaluate("any(s.level >= ERROR and 'lidar' in s.name for s in msg.status)", DIAGNOSTICS, status=status)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("msg.percentge < 1", "no field 'percentge' .* voltage, temperature"),
        ("msg.voltage < LOW", "'LOW' is unknown"),
        ("percentage < 1", "written as msg.NAME"),
        ("msg.voltage = 1", "not an expression"),
        ("msg.cell_voltage < 3", r"wrap it in any\(\)"),
        ("msg.header > 3", "pick one of stamp, frame_id"),
        ("msg.location > 3", "where text is needed"),
        ("msg.__class__", "underscore"),
        ("__import__('os').system(msg.location)", "the functions are"),
        ("msg.cell_voltage.tofile('x')", "the functions are"),
        ("msg.voltage.real", "has no fields"),
        ("(lambda: msg)", "no Lambda"),
        ("f'{msg}'", "no JoinedStr"),
        ("len(msg.location * 10 ** 12)", "where number is needed"),
        pytest.param("msg.voltage" + " + 1" * 400, "nested more than", id="deep"),
        pytest.param("msg.voltage" + " " * 2000, "the limit is 2000", id="long"),
    ],
)
def test_what_is_wrong_or_reaches_past_the_message_is_refused(text, complaint):
    with pytest.raises(InputError, match=complaint):
        evaluate(text)


def test_nested_loops_cannot_run_unbounded():
    text = "any(a + b + c < 0 for a in msg.cell_voltage for b in msg.cell_voltage for c in msg.cell_voltage)"
    with pytest.raises(InputError, match="more than 200000 steps"):
        evaluate(text, cell_voltage=np.ones(10_000, np.float32))


def levels(*values):
    return [samples.message(BATTERY, second, percentage=value) for second, value in enumerate(values)]


def test_a_condition_fires_on_the_rising_edge():
    assert fire("{type: condition, topic: battery, when: msg.percentage < 1}", levels(0, 0, 5, 0, 0)) == [0, 3]


def test_hold_and_cooldown():
    messages = levels(0, 5, 0, 0, 0, 0, 5, 0, 0, 0)
    assert fire("{type: condition, topic: battery, when: msg.percentage < 1, hold: 2}", messages) == [4, 9]
    assert fire("{type: condition, topic: battery, when: msg.percentage < 1, cooldown: 3}", messages) == [0, 7]


def test_hold_works_on_a_topic_that_reports_only_changes():
    triggers = engine("{type: condition, topic: battery, when: msg.percentage < 1, hold: 2}")
    assert triggers.feed(*levels(0)) == []
    assert [event.time for event in triggers.advance(samples.at(60))] == [samples.at(2)]


def test_the_previous_message():
    assert fire(
        "{type: condition, topic: battery, when: prev.percentage - msg.percentage > 2}", levels(0, 9, 8, 5, 4)
    ) == [3]


def test_silence_fires_once_a_gap_and_not_before_the_first_message():
    triggers = engine("{type: silence, topic: battery, timeout: 2}")
    events = triggers.advance(samples.at(-50))
    for second in (0, 2, 10, 11):
        events += triggers.feed(samples.message(BATTERY, second))
    assert [event.time for event in events + triggers.advance(samples.at(99))] == [samples.at(4), samples.at(13)]


def test_scale_converts_a_field():
    messages = [samples.message(BATTERY, n / 10, voltage=10.0 * (n < 30)) for n in range(50)]
    entry = "{type: hard_brake, topic: battery, field: voltage, scale: %s}"
    assert (len(fire(entry % 1, messages)), len(fire(entry % 0.2778, messages))) == (1, 0)


def test_apollos_windows_count_samples():
    messages = [samples.message(BATTERY, n / 1000, voltage=30.0 * (n < 25)) for n in range(50)]
    assert fire("{type: hard_brake, topic: battery, field: voltage, threshold: 10, window_samples: 10}", messages) == [
        0.028
    ]


@pytest.mark.parametrize(
    "text", ["msg.percentage == 0.1", "min(msg.cell_voltage) <= 0.1", "any(v in (0.1, 2) for v in msg.cell_voltage)"]
)
def test_a_float32_equals_the_number_that_was_put_in_it(text):
    assert evaluate(text, percentage=0.1, cell_voltage=np.array([0.1], np.float32))


def test_modes_may_be_text_that_looks_like_something_else():
    messages = [samples.message(BATTERY, second, location=mode) for second, mode in enumerate(["on", "1"])]
    assert fire("{type: emergency_mode, topic: battery, field: location, from: on, to: 1}", messages) == [1]


def test_messages_that_we_missed_are_not_silence():
    triggers = engine("{type: silence, topic: battery}")
    triggers.feed(samples.message(BATTERY, 0))
    triggers.note_gap("/battery")
    assert triggers.feed(samples.message(BATTERY, 9)) == []


def test_the_syntax_allows_exactly_the_operations_that_exist():
    assert set(syntax.FUNCTIONS) == set(operations.FUNCTIONS)
    assert set(syntax.OPERATORS) == {*operations.ARITHMETIC, *operations.BITWISE, *operations.COMPARISONS}
