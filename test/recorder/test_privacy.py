"""What is paused reaches no file."""

import json
import shutil

import pytest

from smart_recorder import InputError, Reader, load_config, post_process
from smart_recorder.core.batch import EMPTY
from smart_recorder.core.model import Channel, Message
from smart_recorder.recorder.arrivals import Intake, Shortfall
from smart_recorder.spool.timeline import Reading

from support import SECOND, independent, samples
from support.bags import IMAGE, write_bag
from support.bench import LARGE, SMALL, TICK, Bench, span, ticks, write_config

ZONE = samples.channel("/zone", "std_msgs/Bool")
MAP = samples.channel("/map", qos=(samples.LATCHED,))
PRIVACY = "privacy: {topics: [/large, /map, /image], topic: /zone, when: msg.data}\n"
RAW = "spool: {codec: none}\n"
INSIDE, OUTSIDE = (samples.cdr(ZONE.type, data=value) for value in (True, False))


def pause(bench, *topics):
    bench.session.gate.pause(topics, Reading(*(time + 1 for time in bench.reading)))
    assert not bench.session.pauses.save()


def resume(bench):
    bench.session.gate.resume(bench.reading)
    assert not bench.session.pauses.save()


def spooled(bench, topic):
    bench.settle()
    return [message.data for message in Reader(bench.root / "spool").messages() if message.channel.topic == topic]


def spooled_ticks(bench, topic="/large"):
    return [int(data.split()[0]) for data in spooled(bench, topic)]


def crash(bench, launch="first"):
    bench.settle()
    bench.start_recorder(launch)


def pauses(facts):
    def seconds(time):
        return round((time - samples.START) / SECOND, 3)

    return [(seconds(p["begin"]), seconds(p["end"]), p["topics"], p["reason"]) for p in facts["pauses"]]


def test_a_pause_is_in_no_file_and_no_count_and_the_clips_list_it(tmp_path):
    bench = Bench(tmp_path, RAW)
    bench.advance(2)
    pause(bench, "/lar*")
    bench.advance(1)
    resume(bench)
    bench.event(2, 1, id="across")
    bench.advance(3)
    bench.event(1, 0, id="after")
    bench.advance(1)
    across, after = bench.stop()
    assert spooled_ticks(bench) == span(0.1, 2) + span(3.1, 7)
    assert (ticks(across, "/large"), ticks(across, "/small")) == (span(1.1, 2) + span(3.1, 4.1), span(1.1, 4.1))
    (counts,) = (counts for counts in bench.session.counters.snapshot() if counts.topic == "/large")
    assert (counts.received, counts.written, counts.dropped, counts.lost) == (60, 60, 0, 0)
    facts = independent.clip_json(across)
    assert (facts["complete"], facts["notes"]) == (False, ["paused /lar* on request"])
    assert pauses(facts) == [(2, 3, ["/lar*"], "request")]
    assert (independent.clip_json(after)["complete"], independent.clip_json(after)["pauses"]) == (True, [])
    for number, source in enumerate([bench.root / "spool", across]):
        again = post_process(source, tmp_path / f"again{number}", layout="clips").output
        assert pauses(independent.clip_json(independent.clips(again)[0])) == pauses(facts)


def test_pausing_everything_still_records_events(tmp_path):
    bench = Bench(tmp_path)
    bench.advance(1)
    pause(bench, "*")
    bench.event(1, 1)
    bench.advance(2)
    (clip,) = bench.stop()
    assert ticks(clip, "/small") == ticks(clip, "/large") == span(0.1, 1)


@pytest.mark.parametrize("step", [0, 3600 * SECOND, -3600 * SECOND])
def test_a_long_window_is_cut_at_the_condition_even_if_the_clock_steps(tmp_path, step):
    bench = Bench(tmp_path, PRIVACY)
    bench.publish(ZONE, OUTSIDE)
    bench.advance(1)

    def at(tick):
        return samples.at(tick / 10) + step * (tick > 15)

    images = [Message(LARGE, at(tick), b"%d" % tick, 0) for tick in range(11, 21)]
    zone = [Message(ZONE, at(13), INSIDE, 0), Message(ZONE, at(18), OUTSIDE, 0)]
    bench.elapsed, bench.step = 2 * SECOND, step
    bench.session.add(Intake(images + zone), bench.reading)
    bench.advance(0.4)
    assert sorted(spooled_ticks(bench)) == span(0.1, 1.2) + span(1.8, 2.4)


def test_a_message_that_overtakes_the_condition_waits_for_it(tmp_path):
    bench = Bench(tmp_path, PRIVACY)
    bench.publish(ZONE, OUTSIDE)
    bench.advance(1)
    bench.session.add(Intake([Message(LARGE, bench.now + 2, b"99", 0)]), bench.reading)
    bench.session.add(Intake([Message(ZONE, bench.now + 1, INSIDE, 0)]), Reading(*(t + 5 for t in bench.reading)))
    bench.advance(1)
    assert spooled_ticks(bench) == span(0.1, 1)


def test_the_condition_holds_until_its_topic_speaks_and_resume_does_not_lift_it(tmp_path):
    bench = Bench(tmp_path, PRIVACY + "topics: {exclude: [/zone]}")
    for data in (OUTSIDE, INSIDE, OUTSIDE):
        resume(bench)
        bench.advance(1)
        bench.publish(ZONE, data)
    bench.event(3, 0.9)
    bench.advance(1.4)
    (clip,) = bench.stop()
    assert spooled_ticks(bench) == span(1.1, 2) + span(3.1, 4.4)
    assert [(b, e, reason) for b, e, _, reason in pauses(independent.clip_json(clip))] == [
        (0.1, 1.1, "unheard"),
        (2.1, 3.1, "condition"),
    ]
    assert not spooled(bench, "/zone")


NUMBERS = samples.channel("/zone", "sensor_msgs/Joy")


@pytest.mark.parametrize(
    ("when", "channel", "data", "fault"),
    [
        ("msg.data", ZONE, b"\0\1", "cannot be decoded"),
        ("msg.data", Channel("/zone", "unknown/msg/Zone"), OUTSIDE, "cannot be decoded"),
        ("msg.dta", ZONE, OUTSIDE, "dta"),
        ("msg.buttons[2] == 1", NUMBERS, samples.cdr(NUMBERS.type), "needs a value"),
    ],
)
def test_what_cannot_be_told_is_private(tmp_path, when, channel, data, fault):
    bench = Bench(tmp_path, PRIVACY.replace("msg.data", repr(when)))
    bench.publish(channel, data)
    bench.advance(1)
    assert (spooled_ticks(bench), spooled_ticks(bench, "/small")) == ([], span(0.1, 1))
    assert [fault in warning for warning in bench.session.warnings()] == [True]


@pytest.mark.parametrize("mishap", ["crash", "removed folder", "damaged file"])
def test_a_pause_survives(tmp_path, mishap):
    bench = Bench(tmp_path)
    pause(bench, "/large")
    bench.advance(1)
    if mishap == "removed folder":
        shutil.rmtree(bench.root)
        bench.output.prepare()
    elif mishap == "damaged file":
        (bench.root / ".state/pauses.json").write_text("{")
    crash(bench, "second")
    bench.advance(1, restore=False)
    resume(bench)
    bench.advance(1, restore=False)
    crash(bench, "third")
    bench.advance(1, restore=False)
    assert spooled_ticks(bench) == span(2.1, 4)


@pytest.mark.parametrize("skew", [0, 500 * SECOND, -500 * SECOND])
def test_a_latched_message_from_a_pause_stays_out_when_dds_sends_it_again(tmp_path, skew):
    bench = Bench(tmp_path, RAW)
    bench.advance(1)
    pause(bench, "/map")
    bench.publish(MAP, b"secret", sent := bench.now + TICK + skew)
    bench.advance(1)
    resume(bench)
    crash(bench, "second")
    bench.publish(MAP, b"secret", sent)
    bench.advance(2)
    bench.event(1, 0)
    bench.advance(1)
    bench.publish(MAP, b"public", bench.now + TICK + skew)
    bench.advance(2)
    bench.event(1, 0, id="later")
    bench.advance(1)
    *_, stale, current = map(independent.clip_json, bench.stop())
    assert spooled(bench, "/map") == [b"public"]
    assert (pauses(stale), pauses(current)) == ([(3.1, 4.1, ["/map"], "latched")], [])


def test_a_restart_in_the_zone_trusts_nothing_from_in_between(tmp_path):
    zone = samples.channel("/zone", "std_msgs/Bool", qos=(samples.LATCHED,))
    bench = Bench(tmp_path, PRIVACY)
    bench.publish(zone, INSIDE, bench.now)
    bench.advance(1)
    bench.elapsed += SECOND
    assert not bench.session.pauses.save()
    crash(bench)
    bench.publish(zone, OUTSIDE, bench.now)
    bench.advance(0.5)
    bench.publish(MAP, b"sent while nobody listened", samples.at(1.5))
    bench.advance(0.5)
    assert (spooled_ticks(bench), spooled(bench, "/map")) == (span(2.1, 3), [])


@pytest.mark.parametrize(("verdict", "kept"), [(OUTSIDE, [b"map"]), (INSIDE, [])])
def test_a_map_from_before_the_first_verdict_goes_by_that_verdict(tmp_path, verdict, kept):
    bench = Bench(tmp_path, PRIVACY)
    bench.publish(MAP, b"map", samples.at(-60))
    bench.advance(1)
    assert not spooled(bench, "/map")
    for data in (verdict, OUTSIDE):
        bench.publish(ZONE, data)
        bench.advance(1)
    assert spooled(bench, "/map") == kept


def test_a_map_that_was_never_private_outlives_a_restart(tmp_path):
    bench = Bench(tmp_path, PRIVACY)
    for launch in ("second", "third"):
        bench.publish(MAP, b"map", samples.at(-60))
        bench.advance(0.5)
        bench.publish(ZONE, OUTSIDE)
        bench.advance(0.5)
        assert not bench.session.pauses.save()
        crash(bench, launch)
    assert spooled(bench, "/map") == [b"map", b"map"]


def test_a_latched_picture_from_before_the_first_verdict_stays_out(tmp_path):
    bench = Bench(tmp_path, PRIVACY)
    bench.publish(ZONE, OUTSIDE)
    bench.advance(0.5)
    bench.publish(samples.channel("/image", "sensor_msgs/Image", qos=(samples.LATCHED,)), b"who", samples.at(-60))
    bench.advance(0.5)
    assert not spooled(bench, "/image")


@pytest.mark.parametrize(("qos", "last"), [((), 5), ((samples.LATCHED,), 7)])
def test_a_zone_that_streamed_and_fell_silent_is_private_unless_it_is_latched(tmp_path, qos, last):
    bench, zone = Bench(tmp_path, PRIVACY), samples.channel("/zone", "std_msgs/Bool", qos=qos)
    for _ in range(30):
        bench.publish(zone, OUTSIDE, bench.now)
        bench.advance(0.1)
    bench.advance(4)
    assert spooled_ticks(bench)[-1] in (10 * last - 1, 10 * last)
    assert bench.session.warnings() == ([] if qos else ["privacy: /zone has fallen silent"])


def test_a_verdict_ends_with_its_publisher(tmp_path):
    bench = Bench(tmp_path, PRIVACY)
    bench.publish(ZONE, OUTSIDE)
    bench.advance(1)
    bench.session.gate.hear(EMPTY, bench.reading, lambda _: False)
    assert bench.session.warnings() == ["privacy: nobody publishes /zone any more"]
    bench.advance(1)  # with a new publisher that has not spoken
    bench.publish(ZONE, OUTSIDE)
    bench.advance(1)
    assert spooled_ticks(bench) == span(0.1, 1) + span(2.1, 3)


def test_losses_in_a_pause_are_not_counted_and_late_messages_from_it_stay_out(tmp_path):
    bench = Bench(tmp_path)
    bench.advance(1)
    pause(bench, "/large")
    bench.advance(1)
    resume(bench)
    bench.elapsed += TICK
    lost = [Shortfall("/large", 5, samples.at(1.2), samples.at(1.8)), Shortfall("/large", 1, 0, samples.at(1.1))]
    late = [Shortfall("/large", 1, samples.at(1.9), bench.now)]
    bench.session.add(Intake([Message(LARGE, bench.now, b"19", 0)], lost, late), bench.reading)
    bench.advance(0.5)
    assert spooled_ticks(bench) == span(0.1, 1) + span(2.2, 2.6)
    assert sum(counts.lost for counts in bench.session.counters.snapshot()) == 1


def test_a_remapped_link_is_not_recorded_once_something_was_paused(tmp_path):
    bench, link = Bench(tmp_path), samples.channel("/uplink", "smart_recorder/Hyperframe")
    for data in (b"before", b"during", b"after"):
        bench.publish(link, data)
        bench.advance(1)
        pause(bench, "/large") if data == b"before" else resume(bench)
    assert spooled(bench, "/uplink") == [b"before"]


def test_a_pause_under_sim_time(tmp_path):
    bench, clock = Bench(tmp_path, "use_sim_time: true"), samples.channel("/clock", "rosgraph_msgs/Clock")
    for tick in range(1, 41):
        if tick in (11, 21):
            pause(bench, "*") if tick == 11 else resume(bench)
        bench.publish(clock, samples.cdr(clock.type, clock=samples.stamp(bench.now + TICK)))
        if tick == 30:
            bench.event(2.5, 0)
        bench.advance(0.1)
    (clip,) = bench.stop()
    assert ticks(clip, "/small") == span(0.5, 1) + span(2.1, 3)
    assert pauses(independent.clip_json(clip)) == [(1, 2.1, ["*"], "request")]


def zone_drive(path, zone):
    messages = [Message(MAP, samples.at(0), b"from before the first word", 0)]
    for tick in range(1, 51):
        messages.append(Message(IMAGE, samples.at(tick / 10), b"%d" % tick, 0))
        messages.append(Message(SMALL, samples.at(tick / 10), b"%d" % tick, 0))
        messages += [Message(ZONE, samples.at(tick / 10), zone[tick], 0)] if tick in zone else []
    return write_bag(path, messages)


@pytest.mark.parametrize("layout", ["merged", "clips"])
def test_post_process_keeps_out_what_the_recorder_would(tmp_path, layout):
    source = zone_drive(tmp_path / "drive", {5: OUTSIDE, 20: INSIDE, 30: OUTSIDE, 35: b"\0\1", 40: OUTSIDE})
    text = PRIVACY + "triggers: [{type: regular_interval, period: 2, backward_time: 9, forward_time: 9}]"
    result = post_process(source, config=write_config(tmp_path, text), layout=layout)
    (bag,) = independent.clips(result.output) if layout == "clips" else [result.output]
    expected = span(0.5, 1.9) + span(3, 3.4) + span(4, 5)
    assert (ticks(bag, "/image"), ticks(bag, "/small")) == (expected, span(0.1, 5))
    assert "/map" in {message.channel.topic for message in Reader(result.output).messages()}
    assert result.warnings == ["privacy: a message on /zone cannot be decoded"]
    facts = json.loads((bag / ("clip.json" if layout == "clips" else "post_process.json")).read_text())
    assert [(max(0, b), min(5, e), reason) for b, e, _, reason in pauses(facts)] == [
        (0, 0.5, "unheard"),
        (2, 3, "condition"),
        (3.5, 4, "fault"),
    ]
    dry = post_process(source, config=tmp_path / "config.yaml", layout=layout, dry_run=True)
    assert dry.topics["/image"].kept_messages == result.topics["/image"].kept_messages == len(expected)
    (tmp_path / "live").mkdir()
    bench = Bench(tmp_path / "live", PRIVACY)
    bench.session.add(Intake(list(Reader(source).messages())), Reading(samples.at(5), 1005 * SECOND))
    assert spooled_ticks(bench, "/image") == expected


def test_post_process_leaves_out_a_map_from_before_a_private_first_verdict(tmp_path):
    source = zone_drive(tmp_path / "drive", {5: INSIDE, 20: OUTSIDE})
    assert "/map" not in independent.payloads(post_process(source, config=write_config(tmp_path, PRIVACY)).output)


def test_post_process_stops_where_a_streaming_zone_falls_silent(tmp_path):
    source = zone_drive(tmp_path / "drive", dict.fromkeys(range(1, 23), OUTSIDE))
    result = post_process(source, config=write_config(tmp_path, PRIVACY + "topics: {small: [/image]}"))
    assert ticks(result.output, "/image") == span(0.1, 4.1)


def test_post_process_keeps_none_of_the_topics_without_the_privacy_topic(tmp_path):
    config = write_config(tmp_path, PRIVACY + "topics: {small: [/image]}")
    result = post_process(zone_drive(tmp_path / "drive", {}), config=config)
    assert set(independent.payloads(result.output)) == {"/small"}
    assert result.warnings == ["privacy: /zone never appears in the source, so its topics are left out"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{topics: [/a], when: msg.data}", "needs 'topic'"),
        ("{topics: [], topic: /zone, when: msg.data}", "no 'topics'"),
        ("{topics: [/cam/], topic: /zone, when: msg.data}", "can match no topic"),
        ("{topic: /zone, when: 'msg.data =='}", "not an expression"),
    ],
)
def test_a_wrong_privacy_key_is_refused_by_line(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        load_config(write_config(tmp_path, f"# zones\nprivacy: {text}"))


def test_samples_are_taken_from_what_is_not_paused(tmp_path):
    text = PRIVACY + "topics: {sample: {/image: 1}}"
    source = zone_drive(tmp_path / "drive", {5: OUTSIDE, 20: INSIDE, 33: OUTSIDE})
    assert ticks(post_process(source, config=write_config(tmp_path, text)).output, "/image") == [5, 15, 33, 43]
    bench = Bench(tmp_path, text)
    bench.session.add(Intake(list(Reader(source).messages())), Reading(samples.at(5), 1005 * SECOND))
    bench.stop()
    assert ticks(independent.runs(bench.root)[0] / "continuous", "/image") == [5, 15, 33, 43]
