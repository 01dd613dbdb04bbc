"""Messages that are held back, and then come at once, give the events that they would have given on time."""

import random
import struct
from functools import cache

import pytest

from smart_recorder.triggers.bunches import retimed
from smart_recorder.triggers.engine import LIVE_PATIENCE

from support import SECOND, samples
from support.triggers import engine, seconds

ODOM = samples.channel("/odom", "nav_msgs/Odometry")
CMD = samples.channel("/cmd_vel", "geometry_msgs/Twist")
SPEED = "twist.twist.linear.x"
TRIGGERS = [
    "{type: hard_brake}",
    "{type: silence, topic: /odom}",
    "{type: silence, name: glob, topic: /o*}",
    f"{{type: condition, name: held, topic: /odom, when: msg.{SPEED} < 6, hold: 1.5}}",
    f"{{type: condition, name: aged, topic: /odom, when: msg.{SPEED} > 0, hold: 10, max_age: 0.5}}",
    f"{{type: condition, name: both, inputs: {{a: /odom, b: /cmd_vel}}, when: b.linear.x - a.{SPEED} > 3, hold: 0.5}}",
]
DRIVES = {
    "hard brake": lambda t: max(5, min(10, 10 - 5 * (t - 9))),
    "gentle brake": lambda t: max(0, min(20, 20 - 2 * (t - 5))),
    "short dip before": lambda t: 5 if 7.7 < t < 8.3 else 7,
    "long dip within": lambda t: 5 if 8.5 < t < 10.5 else 9,
}
# From the true time and the receive time: the publish time and the stamp.
CLOCKS = {
    "true": lambda sent, _: (sent, sent),
    "zero stamps": lambda sent, _: (sent, 0),
    "frozen stamps": lambda sent, _: (sent, samples.START),
    "both skewed": lambda sent, _: (sent + 3600 * SECOND, sent - 7 * SECOND),
    "only stamps": lambda sent, received: (received, sent),
    "stamps since boot": lambda sent, _: (0, sent - samples.START + SECOND),
    "slow simulation": lambda sent, received: (received, (sent - samples.START) // 2 + SECOND),
    "fast simulation": lambda sent, received: (received, (sent - samples.START) * 3 + SECOND),
}


@cache
def odometry(speed):
    return samples.message(ODOM, 0, twist__twist__linear__x=speed)


@cache
def command(time, speed):
    return samples.message(CMD, time, linear__x=speed)


def arriving(sent, received, clock="true", speed=0.0):
    published, stamp = CLOCKS[clock](samples.at(sent), samples.at(received))
    data = odometry(speed).data
    data = data[:4] + struct.pack("<iI", *divmod(stamp, SECOND)) + data[12:]
    return odometry(speed)._replace(time=samples.at(received), publish_time=published, data=data)


def run(speed, arrival, clock, ticks=False):
    times = [n / 20 for n in range(300)]
    messages = [arriving(t, arrival(t), clock, speed(t)) for t in times if arrival(t) is not None]
    messages += [command(t + 0.01, speed(t) + 4 * (9.5 < t < 10.5)) for t in times[::2]]
    triggers, events = engine(*TRIGGERS, patience=LIVE_PATIENCE), []
    for message in sorted(messages, key=lambda message: message.time):
        events += triggers.feed(message) + (triggers.advance(message.time) if ticks else [])
    events += triggers.finish()
    assert triggers.faults == {}
    return sorted((event.trigger, round(seconds(event), 3)) for event in events)


def held(time):
    return 10.99 + (time - 8) / 10_000 if 8 <= time < 11 else time


@cache
def on_time(drive):
    return run(DRIVES[drive], lambda time: time, "true")


def test_the_drives_fire_what_they_should():
    assert on_time("hard brake") == [("aged", 10), ("both", 10.11), ("hard_brake", 10.3), ("held", 11.3)]
    assert [name for name, _ in on_time("short dip before")] == ["aged", "both"]


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("drive", DRIVES)
def test_a_bunch_changes_no_event(drive, clock):
    assert run(DRIVES[drive], held, clock, ticks=drive == "hard brake") == on_time(drive)


@pytest.mark.parametrize(
    "arrival",
    [lambda t: 11 + (t - 8) / 4 if 8 <= t < 12 else t, lambda t: t if t < 1 else round(t * 20) // 30 * 1.5 + 1.45],
    ids=["catching up slowly", "always in bunches"],
)
def test_other_shapes_of_delay(arrival):
    assert run(DRIVES["hard brake"], arrival, "true") == on_time("hard brake")


@pytest.mark.parametrize("clock", CLOCKS)
def test_a_real_silence_still_fires(clock):
    events = run(lambda _: 9, lambda time: None if 8 <= time < 11 else time, clock)
    assert [event for event in events if event[0] != "both"] == [("glob", 8.95), ("silence", 8.95)]


def test_a_silence_is_reported_when_patience_ends_with_its_true_time():
    triggers = engine("{type: silence, topic: /odom}", patience=4)
    triggers.feed(arriving(0, 0))
    assert triggers.advance(samples.at(3.9)) == []
    assert [seconds(event) for event in triggers.advance(samples.at(4))] == [1]


@pytest.mark.parametrize(
    ("keys", "commands", "fired"),
    [
        (f"topic: /odom, when: msg.{SPEED} > 0, hold: 6", [], 6),
        ("inputs: {a: /odom, b: /cmd_vel}, when: b.linear.x > 0, hold: 1", [n / 10 for n in range(100)], 6),
        ("inputs: {a: /odom, b: /cmd_vel}, when: b.linear.x > 0", [0, 5], 5),
        ("topic: /cmd_vel, when: msg.linear.x > 0, hold: 1", [0, 5], 6),
    ],
)
def test_an_event_comes_promptly_on_steady_and_on_occasional_topics(keys, commands, fired):
    triggers, found = engine(f"{{type: condition, {keys}}}", patience=LIVE_PATIENCE), []
    for now in (n / 20 for n in range(200)):
        events = triggers.feed(arriving(now, now, speed=1))
        events += triggers.feed(command(now, now >= 5)) if now in commands else []
        found += [(seconds(event), now) for event in events + triggers.advance(samples.at(now))]
    ((time, published),) = found
    assert (time, published) == (fired, pytest.approx(fired, abs=0.3))


def test_messages_that_were_lost_in_a_stall_are_no_silence():
    triggers = engine("{type: silence, topic: /odom}", patience=4)
    triggers.feed(arriving(0, 0))
    triggers.note_gap("/odom")
    assert triggers.advance(samples.at(3)) == []
    assert [seconds(event) for event in triggers.advance(samples.at(9))] == [4]


def test_a_paused_simulation_holds_no_message_back():
    triggers = engine("{type: drive_event, topic: /odom}", patience=4)
    events = triggers.feed(arriving(0, 0)) + triggers.advance(samples.at(0)) + triggers.advance(samples.at(0))
    assert [seconds(event) for event in events] == [0]


def dues(pairs, clock="true"):
    return [(due - samples.START) / SECOND for due, _ in retimed(arriving(*pair, clock) for pair in pairs)]


def test_a_slow_topic_and_a_single_late_message():
    assert dues([(0, 0), (1, 3.5), (2, 3.5), (3, 3.5), (4, 4), (5, 5.7), (6, 6)]) == list(range(7))


@pytest.mark.parametrize("step", [-3600, -2, 2, 3600])
def test_setting_the_senders_clock_moves_no_message(step):
    times = [n / 20 for n in range(100)]
    assert dues([(time + step * (time > 2), time) for time in times]) == times


def test_whatever_the_clocks_say_no_message_is_lost_reordered_or_later_than_it_came():
    rng = random.Random(1)
    for _ in range(100):
        times = sorted(round(rng.uniform(0, rng.choice([0.01, 5])), 3) for _ in range(30))
        found = dues([(time + rng.choice([0, 0, -1, rng.uniform(-5, 5)]), time) for time in times])
        assert found == sorted(found)
        assert all(due <= time for due, time in zip(found, times, strict=True))
