import math
import random

import numpy as np
import pytest

from support import SECOND, samples
from support.triggers import engine, fire

ODOM = samples.channel("/odom", "nav_msgs/Odometry")
CHASSIS = samples.channel("/smart_recorder/chassis", "smart_recorder/Chassis")
DRIVE_EVENT = samples.channel("/smart_recorder/drive_event", "smart_recorder/DriveEvent")


def speeds(profile, rate=25, duration=12):
    return [samples.message(ODOM, n / rate, twist__twist__linear__x=profile(n / rate)) for n in range(duration * rate)]


def chassis(field, values):
    return [samples.message(CHASSIS, n, **{field: value}) for n, value in enumerate(values)]


def braking(time):
    return float(np.interp(time, [5, 7], [20, 4]))


@pytest.mark.parametrize("rate", [10, 25, 200])
def test_a_hard_brake_fires_once_at_any_rate(rate):
    assert fire("type: hard_brake", speeds(braking, rate)) == [pytest.approx(5.93, abs=0.1)]


def test_braking_in_reverse_counts_and_accelerating_does_not():
    assert len(fire("type: hard_brake", speeds(lambda time: -braking(time)))) == 1
    assert fire("type: hard_brake", speeds(lambda time: 24 - braking(time))) == []


def test_no_brake_fires_before_the_samples_span_both_windows():
    assert fire("type: hard_brake", speeds(lambda time: 30 if time < 0.1 else 0)) == []


@pytest.mark.parametrize("bad", [math.nan, math.inf, 1e300])
def test_a_bad_sample_does_not_poison_the_mean(bad):
    assert fire("type: hard_brake", speeds(lambda t: bad if t == 1 else braking(t))) == fire(
        "type: hard_brake", speeds(braking)
    )


def test_a_real_jump_is_not_filtered_away_and_the_trigger_rearms():
    assert len(fire("type: hard_brake", speeds(lambda time: 0 if 3 < time < 6 or time > 10 else 30))) == 2


@pytest.mark.parametrize("seed", range(5))
def test_hard_brake_agrees_with_its_definition(seed):
    source = random.Random(seed)
    times = sorted(round(source.uniform(0, 30), 2) for _ in range(500))
    values = np.cumsum([source.gauss(0, 1) for _ in times])
    moments, expected, armed = np.array([samples.at(time) for time in times]), [], True
    for n, now in enumerate(moments):
        age, size = now - moments[: n + 1], np.abs(values[: n + 1])
        older, newer = size[(age >= SECOND) & (age < 2 * SECOND)], size[age < SECOND]
        if age[0] >= 2 * SECOND and len(older):
            drop = older.mean() - newer.mean()
            if armed and drop > 2:
                expected.append(times[n])
            armed = drop < 1.6 or (armed and drop <= 2)
    messages = [samples.message(ODOM, t, twist__twist__linear__x=v) for t, v in zip(times, values, strict=True)]
    assert expected
    assert fire("{type: hard_brake, threshold: 2}", messages) == pytest.approx(expected)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_swerve_is_seen_in_either_direction(direction):
    messages = [samples.message(CHASSIS, n / 20, steering_percentage=direction * 60.0 * (n >= 100)) for n in range(200)]
    assert fire("type: swerve", messages) == [5.4]


def test_emergency_mode_fires_only_on_its_transition():
    assert fire("type: emergency_mode", chassis("driving_mode", [4, 0, 4, 1, 4, 4, 1, 1, 4])) == [4, 8]


def test_modes_can_be_named_by_the_types_constants():
    entry = "{type: emergency_mode, from: [COMPLETE_AUTO_DRIVE, 2], to: COMPLETE_MANUAL}"
    assert fire(entry, chassis("driving_mode", [1, 0, 2, 0, 3, 0])) == [1, 3]


@pytest.mark.parametrize("field", ["front_bumper", "back_bumper"])
def test_a_bumper_fires_when_it_becomes_pressed_even_in_the_first_message(field):
    assert fire("type: bumper_crash", chassis(field, [2, 2, 1, 2, 2])) == [0, 3]


def test_a_bumper_can_be_any_item_of_an_array():
    joy = samples.channel("/joy", "sensor_msgs/Joy")
    messages = [samples.message(joy, n, buttons=np.array(b, np.int32)) for n, b in enumerate([[], [0, 1], [1], [0]])]
    assert fire("{type: bumper_crash, topic: joy, field: 'buttons[]', pressed: 1}", messages) == [1]


def test_cooldown_holds_back_a_chattering_signal():
    assert fire("{type: bumper_crash, cooldown: 5}", chassis("front_bumper", [2, 1] * 6)) == [0, 6]


@pytest.mark.parametrize(("own_stamp", "fired_at"), [(190, 190), (50, 200), (300, 200), (-1.7e9, 200)])
def test_a_drive_event_uses_its_own_stamp_if_the_spool_holds_it(own_stamp, fired_at):
    triggers = engine("type: drive_event")
    triggers.advance(samples.at(0))
    message = samples.message(DRIVE_EVENT, 200, header__stamp=samples.stamp(samples.at(own_stamp)), event="pothole")
    (event,) = triggers.feed(message)
    assert (event.begin, event.time, event.end) == tuple(map(samples.at, (fired_at - 30, fired_at, fired_at + 5)))
    assert (event.trigger, event.description) == ("drive_event", "pothole")


def test_regular_interval_goes_by_elapsed_time():
    triggers = engine("{type: regular_interval, period: 10}")
    step = 100 * 86400 * SECOND
    events = [*triggers.advance(0), *triggers.advance(25 * SECOND), *triggers.advance(31 * SECOND + step, -step)]
    assert [event.time for event in events] == [10 * SECOND, 20 * SECOND, 30 * SECOND + step]


def test_small_topics_and_disabled_triggers_never_fire():
    assert fire("type: small_topics", speeds(braking)) == fire("{type: hard_brake, enabled: no}", speeds(braking)) == []


def test_a_misspelt_field_names_the_real_ones_and_stops_no_other_trigger():
    triggers = engine("{type: hard_brake, name: typo, field: twist.twist.lineer.x}", "type: hard_brake")
    assert [event.trigger for message in speeds(braking) for event in triggers.feed(message)] == ["hard_brake"]
    assert "no field 'lineer'" in triggers.faults["typo"]
    assert "it has linear, angular" in triggers.faults["typo"]


def test_a_message_that_is_not_cdr_is_skipped_and_reported():
    triggers, messages = engine("type: hard_brake"), speeds(braking)
    messages[3] = messages[3]._replace(data=b"\0\1\0")
    assert len([event for message in messages for event in triggers.feed(message)]) == 1
    assert "not a valid nav_msgs/msg/Odometry" in triggers.faults["hard_brake"]
