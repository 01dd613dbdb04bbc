import shutil

import pytest

from smart_recorder.clips.plan import SteadyEvent, plan_clips
from smart_recorder.core.model import Event

from support import SECOND, independent, samples, wait_for
from support.bags import fingerprint
from support.bench import INTERVALS, Bench, span, ticks

SHORT_SPOOL = "triggers: []\nmax_backward_time: 5\nspool: {segment_size: 4kB}\n"


def test_a_clip_holds_its_span_with_both_ends(tmp_path):
    bench = Bench(tmp_path)
    bench.advance(9.9)
    bench.event(3, 2, trigger="brake", description="hard")
    bench.advance(5)
    (clip,) = bench.stop()
    assert clip.name == "20231114T221330.000Z_brake"
    assert ticks(clip, "/large") == ticks(clip, "/small") == span(7, 12)
    facts = independent.clip_json(clip)
    assert (facts["complete"], facts["topics"]["/large"]["kept"]) == (True, 51)
    assert facts["covered"] == {"begin": samples.at(7), "end": samples.at(12)}
    (event,) = independent.events(bench.root)
    assert [event[key] for key in ("trigger", "description", "time", "begin", "end")] == [
        "brake",
        "hard",
        *map(samples.at, (10, 7, 12)),
    ]
    continuous = clip.parents[1] / "continuous"
    assert (ticks(continuous, "/small"), ticks(continuous, "/large")) == (span(0.1, 14.9), [])
    assert [(announced.path, announced.complete) for announced in bench.announced] == [(clip, True)]


def test_overlapping_spans_make_one_clip_named_after_the_first_event(tmp_path):
    bench = Bench(tmp_path)
    bench.advance(9.9)
    bench.event(1, 2, trigger="first")
    bench.advance(1)
    bench.event(8, 2, trigger="second")
    bench.advance(4)
    (clip,) = bench.stop()
    assert clip.name.endswith("_first")
    assert ticks(clip, "/large") == span(3, 13)


def test_an_event_that_reaches_into_a_finished_clip_gets_its_own(tmp_path):
    bench = Bench(tmp_path)
    bench.advance(4.9)
    bench.event(1, 1)
    bench.advance(3)
    (first,) = independent.clips(bench.root)
    before = {path: path.read_bytes() for path in first.iterdir()}
    bench.event(6, 1)
    bench.advance(2)
    assert [ticks(clip, "/large") for clip in bench.stop()] == [span(4, 6), span(2, 9)]
    assert {path: path.read_bytes() for path in first.iterdir()} == before


def test_an_endless_run_of_events_is_cut_into_clips_that_each_hold_whole_spans():
    events = [SteadyEvent(Event(str(time), "t", "", time, time - 25, time + 10)) for time in range(0, 2000, 7)]
    plans = plan_clips(events, 300)
    assert sorted(steady.begin for plan in plans for steady in plan.steady_events) == [p.begin for p in events]
    assert all(
        plan.begin <= p.begin and p.end <= plan.end <= plan.begin + 300 for plan in plans for p in plan.steady_events
    )
    assert len(plans) == 8


def test_an_id_counts_once_whichever_way_it_comes(tmp_path):
    bench = Bench(tmp_path)
    bench.advance(3)
    bench.restorer.submit(Event("same", "test", "", bench.now, bench.now - SECOND, bench.now))
    for _ in range(2):
        bench.event(1, 0, id="same")
        bench.advance(1)
    assert len(bench.stop()) == len(independent.events(bench.root)) == 1


def test_the_spool_is_pruned_but_holds_the_pre_roll_and_ten_seconds_more(tmp_path):
    bench = Bench(tmp_path, SHORT_SPOOL)
    bench.advance(40)
    assert 15 <= bench.restorer.snapshot.pre_roll < 17
    bench.stop()
    assert ticks(independent.runs(bench.root)[0] / "continuous", "/small") == span(0.1, 40)


def test_reused_record_num_is_a_minimum(tmp_path):
    bench = Bench(tmp_path, SHORT_SPOOL + "reused_record_num: 30")
    bench.advance(60)
    assert len(bench.output.segments()) == 30
    bench.stop()


def test_a_pending_clip_pins_what_it_needs(tmp_path):
    bench = Bench(tmp_path, SHORT_SPOOL)
    bench.advance(9.9)
    bench.event(5, 30)
    bench.advance(35)
    (clip,) = bench.stop()
    assert ticks(clip, "/large") == span(5, 40)


@pytest.mark.parametrize("chunk", [0.1, 60])
def test_min_restore_chunk_does_not_change_the_output(tmp_path, chunk):
    bench = Bench(tmp_path, f"min_restore_chunk: {chunk}\noutput: {{segment_time: 4}}")
    bench.advance(10, restore=False)
    bench.stop()
    continuous = independent.runs(bench.root)[0] / "continuous"
    assert (ticks(continuous, "/small"), len(list(continuous.glob("*.mcap")))) == (span(0.1, 10), 3)


def test_a_clip_cut_short_says_so(tmp_path):
    bench = Bench(tmp_path)
    bench.advance(4.9)
    bench.event(2, 10)
    bench.advance(2.1)
    (clip,) = bench.stop()
    facts = independent.clip_json(clip)
    assert (facts["complete"], facts["cut_short"], facts["covered"]["end"]) == (False, True, samples.at(7))
    assert "8.000 s before the span's end" in facts["notes"][0]


def test_disabled_small_topics_are_kept_only_in_clips(tmp_path):
    bench = Bench(tmp_path, "triggers: [{type: small_topics, enabled: false}]")
    bench.advance(2.9)
    bench.event(1, 0)
    bench.advance(1)
    (clip,) = bench.stop()
    assert ticks(clip, "/small") == span(2, 3)
    assert not (clip.parents[1] / "continuous").exists()


def test_the_trigger_log_has_apollos_form(tmp_path):
    bench = Bench(tmp_path, "trigger_log_file_path: triggers.log")
    bench.advance(1.9)
    bench.event(1, 0, trigger="T", description='a "b"\nc')
    bench.advance(1)
    bench.stop()
    times = f"msg_time={samples.at(2)}, interval_range=[{samples.at(1)}:{samples.at(2)}]"
    expected = f'name=T, description="a \\"b\\"\\nc", {times}\n'
    assert (tmp_path / "triggers.log").read_text() == expected


def test_latched_messages_outlive_the_segments_that_held_them(tmp_path):
    bench = Bench(tmp_path, SHORT_SPOOL)
    description, state = (samples.channel(topic, qos=(samples.LATCHED,)) for topic in ("/description", "/state"))
    bench.publish(description, b"robot")
    for number in range(50):
        bench.publish(state, str(number).encode())
        bench.advance(1)
    bench.start_restorer()
    bench.event(2.5, 0)
    bench.advance(1)
    (clip,) = bench.stop()
    messages = independent.read_bag(clip)
    assert {m for m in messages if m[1] == samples.at(47.6)} >= {("/description", samples.at(47.6), b"robot")}
    assert [data for topic, _, data in messages if topic == "/state"] == [b"47", b"48", b"49"]


def test_a_copy_without_the_journal_is_not_restored_twice(tmp_path):
    bench = Bench(tmp_path)
    bench.event(1, 1)
    bench.advance(3)
    bench.stop()
    shutil.rmtree(bench.output.state / independent.runs(bench.root)[0].name)
    before = fingerprint(independent.runs(bench.root)[0])
    bench.start_restorer()
    bench.finish()
    assert fingerprint(independent.runs(bench.root)[0]) == before


def test_a_latched_event_of_the_last_run_does_not_count_again(tmp_path):
    bench = Bench(tmp_path)
    sent = bench.now + SECOND
    for _ in range(2):
        bench.publish(INTERVALS, samples.interval(sent, sent - SECOND, sent + SECOND, id="latched"), sent)
        bench.advance(3)
        bench.stop()
        bench.start_recorder(launch="second")
        bench.start_restorer()
    bench.stop()
    assert len(independent.events(bench.root)) == len(independent.clips(bench.root)) == 1


@pytest.mark.parametrize("folder", ["spool", "20231114T221320Z"])
def test_recording_goes_on_when_its_folder_is_deleted(tmp_path, folder, caplog):
    bench = Bench(tmp_path)
    bench.advance(2)
    shutil.rmtree(bench.root / folder)
    bench.restore()
    bench.advance(1)
    bench.advance(3)
    wait_for(lambda: bench.restore() or not bench.restorer.snapshot.error, "the restorer to recover")
    bench.stop()
    assert ticks(bench.root / "20231114T221320Z/continuous", "/small")[-15:] == span(4.6, 6)
    assert "was deleted" in caplog.text
