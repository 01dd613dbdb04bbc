"""A clip says `complete` only when that is known."""

import json

import pytest

from smart_recorder import post_process
from smart_recorder.core.model import Message
from smart_recorder.recorder.arrivals import Intake, Shortfall
from smart_recorder.recorder.session import Graph, Session
from smart_recorder.spool.timeline import Reading

from support import SECOND, independent, samples
from support.bags import braking_drive
from support.bench import LARGE, SMALL, TICK, Bench, span, ticks, write_config


def verdicts(clips):
    return [(facts["complete"], facts["notes"]) for facts in map(independent.clip_json, clips)]


def cut_again(source, folder, config=""):
    return independent.clips(
        post_process(source, folder / "again", config=write_config(folder, config), layout="clips").output
    )


def test_a_stall_of_the_recorder_is_named_live_and_offline(tmp_path):
    bench = Bench(tmp_path)
    bench.advance(2)
    bench.elapsed += 10 * SECOND
    bench.event(6, -3, id="in the stall")
    bench.advance(3)
    bench.event(1, 0, id="after it")
    bench.advance(1)
    expected = [(False, ["the recorder stood still for 10.1 s, so messages are missing or late"]), (True, [])]
    assert verdicts(bench.stop()) == expected
    assert verdicts(cut_again(bench.root / "spool", tmp_path)) == expected


def test_a_late_drain_is_no_stall_if_dds_went_on_receiving(tmp_path):
    bench = Bench(tmp_path)
    bench.advance(2)
    bench.elapsed += 2 * SECOND
    backlog = [Message(c, samples.at(tick / 10), b"%d" % tick, 0) for tick in span(2.1, 4) for c in (SMALL, LARGE)]
    bench.session.add(Intake(backlog), Reading(bench.now, 1000 * SECOND + bench.elapsed))
    bench.event(3, 0)
    bench.advance(1)
    (clip,) = bench.stop()
    assert (verdicts([clip]), ticks(clip, "/small")) == ([(True, [])], span(1.1, 4.1))


def test_a_topic_that_could_not_be_subscribed_is_named_for_as_long_as_it_was_published(tmp_path):
    bench, problems = Bench(tmp_path), ["/radar is left out: the type is not installed"]
    bench.session.close(10)
    bench.session = Session(bench.config, bench.output, graph=lambda: Graph([], list(problems)))
    for _ in range(2):
        bench.advance(2)
        bench.event(1, 0)
        bench.advance(1)
        problems.clear()
    assert verdicts(bench.stop()) == [(False, ["/radar is left out: the type is not installed"]), (True, [])]


def test_damage_that_the_continuous_bag_met_first_is_still_named(tmp_path):
    bench = Bench(tmp_path, "spool: {codec: none}")
    bench.advance(1, restore=False)
    bench.publish(SMALL, b"needle in the spool")
    bench.advance(1, restore=False)
    (segment,) = bench.output.segments()
    with segment.open("r+b") as file:
        file.seek(segment.read_bytes().index(b"needle"))
        file.write(b"N")
    bench.restore()
    bench.event(1.5, 0)
    bench.advance(1)
    assert bench.session.close(10)
    bench.restore(final=True)
    ((complete, (note,)),) = verdicts(independent.clips(bench.root))
    assert not complete
    assert "/small" in note


@pytest.mark.parametrize("layout", ["merged", "clips"])
def test_a_wider_cut_of_what_was_cut_already_is_not_complete(tmp_path, layout):
    narrow = write_config(tmp_path, "triggers: [{type: hard_brake, backward_time: 2, forward_time: 2}]")
    first = post_process(braking_drive(tmp_path / "bag"), config=narrow, layout=layout).output
    same = post_process(first, tmp_path / "same", config=narrow, layout="clips").output
    assert verdicts(independent.clips(same)) == [(True, [])]
    ((complete, (note,)),) = verdicts(cut_again(first, tmp_path))
    assert not complete
    assert "cut already" in note


def test_a_cut_of_an_incomplete_clip_is_not_complete(tmp_path):
    (clip,) = independent.clips(post_process(braking_drive(tmp_path / "bag"), layout="clips").output)
    (clip / "clip.json").write_text(json.dumps(independent.clip_json(clip) | {"complete": False}))
    again = cut_again(clip, tmp_path, "triggers: [{type: hard_brake, backward_time: 2, forward_time: 2}]")
    assert verdicts(again) == [(False, ["it is not complete, and does not say why"])]


def pause_then_release(bench, seconds, **shortfalls):
    """/small falls silent, and its next message comes with news of what happened meanwhile."""
    since = bench.now
    for _ in range(round(seconds * 10)):
        bench.elapsed += TICK
        bench.session.add(
            Intake([Message(LARGE, bench.now, b"0", 0)]), Reading(bench.now, 1000 * SECOND + bench.elapsed)
        )
        bench.restore()
    assert independent.clips(bench.root) == []
    news = {kind: [Shortfall("/small", count, since, bench.now)] for kind, count in shortfalls.items()}
    bench.session.add(Intake(**news), Reading(bench.now, 1000 * SECOND + bench.elapsed))
    bench.advance(1)


def test_messages_that_a_repair_holds_back_until_after_the_end_are_named(tmp_path):
    bench = Bench(tmp_path)
    bench.advance(3)
    bench.event(1, 1)
    bench.advance(0.2)
    pause_then_release(bench, 3, held_back=30)
    bench.event(5, 0)  # this one holds them
    bench.advance(1)
    assert verdicts(bench.stop()) == [
        (False, ["DDS held back messages of /small until after the span's end"]),
        (True, []),
    ]


def test_a_loss_that_shows_only_after_the_end_still_counts(tmp_path):
    bench = Bench(tmp_path)
    bench.advance(3)
    bench.event(1, 1)
    bench.advance(0.2)
    pause_then_release(bench, 3, lost=30)
    facts = independent.clip_json(*bench.stop())
    assert (facts["complete"], facts["topics"]["/small"]["lost"]) == (False, 30)


def test_a_topic_that_has_stopped_holds_a_clip_up_for_a_few_seconds_only(tmp_path):
    bench, gone = Bench(tmp_path), samples.channel("/gone")
    for _ in range(20):
        bench.publish(gone, b"")
        bench.advance(0.1, restore=False)
    bench.event(1, 0.5)
    bench.advance(5.2)
    note = "/gone has no message for 0.600 s from 2023-11-14 22:13:22 UTC"
    assert verdicts(independent.clips(bench.root)) == [(False, [note])]
