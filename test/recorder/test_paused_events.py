"""Triggers watch paused topics, but no event quotes them."""

import json
from dataclasses import dataclass

import pytest

from smart_recorder import Firing, Trigger, load_config, post_process
from smart_recorder.recorder.pause_file import PauseFile
from smart_recorder.recorder.trigger_privacy import TriggerPrivacy
from smart_recorder.recorder.trigger_set import TriggerSet
from smart_recorder.triggers.exposure import WITHHELD

from support import SECOND, independent, run, samples
from support.bags import write_bag
from support.bench import Bench, write_config
from support.triggers import engine, seconds

NOTES, STATE = samples.channel("/notes"), samples.channel("/state", qos=(samples.LATCHED,))
A, B = (samples.channel(topic, "std_msgs/Float64") for topic in ("/a", "/b"))
ZONE = samples.channel("/zone", "std_msgs/Bool")
PRIVACY = "privacy: {topics: [/notes, /state, /gps], topic: /zone, when: msg.data}\n"


@dataclass(kw_only=True)
class Parser(Trigger):
    def on_message(self, now, message):
        return Firing(message.data, value=float(message.data))


def told(entry, messages, paused):
    """The first topic is paused from one second to another."""
    triggers, events = engine(entry, patience=4), []
    for message in sorted(messages, key=lambda message: message.time):
        events += triggers.feed(message, 0, message.channel is messages[0].channel and paused(seconds(message)))
    events += triggers.finish()
    assert all((event.description == WITHHELD) == (event.value is None) for event in events)
    return [(seconds(event), event.value) for event in events]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("type: drive_event, topic: /a", [(0, 0), (1, None), (2, 2), (3, 3), (4, 4)]),
        ("type: condition, topic: /a, when: msg.data % 2 == 0", [(0, 0), (2, 0), (4, 0)]),
        ("type: condition, topic: /a, when: msg.data % 2 == 0, value: prev.data + 1", [(2, None), (4, 4)]),
        ("type: condition, inputs: {a: /a, b: /b}, when: b.data > 0, value: a.data", [(1.5, None)]),
        ("type: silence, topic: /a, timeout: 0.75", [(second + 0.75, 0.75) for second in range(4)]),
        (
            f"type: '{__name__}:Number', topic: /a, backward_time: 0.5",
            [(0, 0), (1, None), (2, None), (3, None), (4, 4)],
        ),
    ],
)
def test_an_event_is_withheld_while_its_trigger_remembers_a_paused_message(keys, expected):
    messages = [samples.message(A, second, data=second) for second in range(5)] + [samples.message(B, 1.5, data=1)]
    messages = messages[1:] if "prev" in keys else messages
    assert told(f"{{{keys}}}", messages, lambda second: second == 1) == expected


@dataclass(kw_only=True)
class Number(Trigger):
    def on_message(self, now, message):
        return Firing("number", value=message.data)


@pytest.mark.parametrize(("paused_until", "value"), [(2.4, 4), (3, None)])
def test_a_brake_is_withheld_while_its_means_hold_a_paused_message(paused_until, value):
    messages = [samples.message(A, tick / 10, data=10 * (tick <= 42)) for tick in range(60)]
    assert told("{type: hard_brake, topic: /a, field: data}", messages, lambda s: s <= paused_until) == [(4.6, value)]


def test_an_item_that_was_listed_in_a_pause_is_not_named_after_it():
    def listing(second, name):
        status = [samples.new("diagnostic_msgs/DiagnosticStatus", name=name, level=2)]
        return samples.message(channel, second, status=status)

    channel = samples.channel("/d", "diagnostic_msgs/DiagnosticArray")
    entry = "{type: condition, topic: /d, for_each: msg.status, key: item.name, when: item.level > 1, hold: 2}"
    messages = [listing(0, "SECRET"), listing(1, "a"), listing(4, "b"), listing(7, "b")]
    assert told(entry, messages, lambda second: second == 0) == [(2, None), (3, None), (6, 2)]


def test_a_fault_does_not_quote_a_paused_message():
    triggers = engine(f"{{type: '{__name__}:Parser', topic: /notes}}")
    triggers.feed(samples.message(NOTES, 0, data="SECRET"), 0, True)
    assert triggers.faults == {"Parser": f"raised ValueError; its text is {WITHHELD}"}


def test_a_trigger_that_a_reload_adds_does_not_quote_a_paused_latched_message(tmp_path):
    def specs(name):
        return load_config(write_config(tmp_path, f"triggers: [{{type: drive_event, name: {name}, topic: /state}}]"))

    triggers = TriggerSet(specs("old").triggers, 100)
    events = triggers.feed(samples.message(STATE, 0, data="SECRET"), 0, True) + triggers.advance(samples.at(1))
    triggers.reconfigure(specs("new").triggers)
    events += triggers.advance(samples.at(2)) + triggers.feed(samples.message(STATE, 3, data="public"))
    assert [event.description for event in events + triggers.finish()] == [WITHHELD, WITHHELD, "public"]


def judged(privacy, *messages):
    privacy.judge(messages, max(message.time for message in messages))
    return [privacy.is_paused(message) for message in messages if message.channel is not ZONE]


def note(second, channel=NOTES, sent=None):
    return samples.message(channel, second)._replace(publish_time=samples.at(sent or second))


def test_a_trigger_node_follows_the_requests_of_the_recorder(tmp_path):
    bench = Bench(tmp_path)
    privacy = TriggerPrivacy(PauseFile(bench.output), None)
    assert judged(privacy, note(0.5)) == [False]
    bench.advance(1)
    bench.session.gate.pause(["/notes", "/state"], bench.reading)
    bench.session.pauses.save()
    assert judged(privacy, note(0.9), note(1.1), note(1.2, A)) == [False, True, False]
    bench.advance(1)
    bench.session.gate.resume(bench.reading)
    bench.session.pauses.save()
    assert judged(privacy, note(1.9), note(2.1), note(3, sent=1.5)) == [True, False, True]
    restarted = TriggerPrivacy(PauseFile(bench.output), None)
    assert judged(restarted, note(99, STATE, sent=1.5), note(100, STATE)) == [True, False]


def test_a_trigger_node_follows_the_privacy_condition_and_its_reload(tmp_path):
    bench = Bench(tmp_path, PRIVACY)
    privacy = TriggerPrivacy(PauseFile(bench.output), bench.config.privacy)
    zone = [samples.message(ZONE, second, data=second == 3) for second in (1, 3, 5)]
    assert judged(privacy, note(0.5), note(2), note(4), note(6), *zone) == [True, False, True, False]
    inverse = load_config(write_config(tmp_path, PRIVACY.replace("msg.data", "not msg.data"))).privacy
    privacy.reconfigure(inverse, [], samples.at(7))
    assert judged(privacy, note(8)) == [True]
    privacy.reconfigure(None, [], samples.at(9))
    assert judged(privacy, note(10)) == [False]
    privacy.judge([early := note(-99)], samples.at(10) + 60 * SECOND)  # the clock was set back
    assert not privacy.is_paused(early)


def test_a_recorded_pause_is_no_silence(tmp_path):
    bench = Bench(tmp_path)
    bench.publish(NOTES, samples.cdr(NOTES.type))
    bench.advance(2)
    bench.session.gate.pause(["/small"], bench.reading)
    bench.advance(2)
    bench.session.gate.resume(bench.reading)
    bench.event(9, 1)
    bench.advance(1.5)
    (clip,) = bench.stop()
    config = write_config(tmp_path, "triggers: [{type: silence, topic: /*}]")
    for source in (bench.root / "spool", clip, clip.parents[1]):
        events = post_process(source, config=config, dry_run=True).events
        assert [e.description for e in events if e.trigger == "silence"] == ["no message on /notes for 1 s"]


def test_post_process_and_backtest_agree_under_privacy_and_budgets(tmp_path):
    gps = samples.channel("/gps", "sensor_msgs/NavSatFix")
    messages = []
    for second in range(40):
        is_private = 10 <= second < 30
        messages += [
            samples.message(ZONE, second, data=is_private),
            samples.message(gps, second + 0.1, latitude=66.0 if is_private else 47.0),
            samples.message(NOTES, second + 0.2, data=f"{'SECRET' if is_private else 'public'} {second}"),
        ]
    entry = "{type: drive_event, topic: /notes, backward_time: 1, forward_time: 1, probability: 0.7, max_per_day: 20}"
    config = write_config(tmp_path, f"{PRIVACY}triggers: [{entry}]")
    bag = write_bag(tmp_path / "drive", messages)
    output = post_process(bag, config=config, layout="clips").output
    stored = b"".join(path.read_bytes() for path in output.rglob("*") if path.is_file())
    for bag_folder in (output / "continuous", *independent.clips(output)):
        stored += b"".join(data for _, _, data in independent.read_bag(bag_folder))
    assert (b"SECRET" in stored, b"public 9" in stored) == (False, True)
    events = independent.events(output)
    assert [event["description"] == WITHHELD for event in events] == [10 <= second < 30 for second in range(40)]
    assert {event["position"]["latitude"] for event in events if event["position"]} == {47}
    assert {event["skipped"] for event in events} == {None, "probability", "max_per_day"}
    (tried,) = json.loads(run("backtest", bag, "--config", config, "--json").stdout)["sources"]
    keys = "time", "description", "value", "skipped"
    assert [[e[key] for key in keys] for e in tried["events"]] == [[e[key] for key in keys] for e in events]
    clips = map(independent.payloads, independent.clips(output))
    assert tried["bytes"] == sum(len(data) for clip in clips for topic in clip.values() for data in topic)
