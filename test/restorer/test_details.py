"""An event comes as two messages, each by two ways, in any order."""

import time

import pytest

from smart_recorder import post_process
from smart_recorder.clips.events import event_from_details, event_from_interval
from smart_recorder.core.model import Event
from smart_recorder.messages.definitions import MessageType
from smart_recorder.triggers.budget import UNLIMITED, Budget

from support import SECOND, independent
from support.bench import DETAILS, INTERVALS, Bench, as_sent


def pair(bench, budget=UNLIMITED, event_id="0123456789abcdef"):
    event = Event(event_id, "t", "", bench.now, bench.now, bench.now + 5 * SECOND, value=2.5, keep=("/large",))
    return dict(as_sent(event, budget))


def submit(bench, channel, data):
    content = MessageType(channel).decode(data)
    event, budget = event_from_details(content) if channel == DETAILS else (event_from_interval(content), None)
    bench.restorer.submit(event, budget=budget)


def details(bench):
    return [(event["value"], event["keep"]) for event in independent.events(bench.root)]


@pytest.mark.parametrize("order", [(DETAILS, INTERVALS), (INTERVALS, DETAILS)])
@pytest.mark.parametrize("crash", [False, True])
def test_the_two_messages_are_one_event_with_its_details(tmp_path, order, crash):
    bench = Bench(tmp_path)
    bench.advance(1)
    messages = pair(bench)
    for channel in order:
        bench.publish(channel, messages[channel])
        submit(bench, channel, messages[channel])
        bench.advance(3)
        if crash:
            bench.start_restorer()
    bench.advance(6)
    (clip,) = bench.stop()
    assert details(bench) == [(2.5, ["/large"])]
    assert independent.clip_json(clip)["events"] == independent.events(bench.root)
    (recut,) = post_process(clip.parents[1] / "continuous", dry_run=True).events
    assert (recut.value, recut.keep) == (2.5, ("/large",))


def test_details_that_missed_the_spool_are_taken_from_their_topic(tmp_path, monkeypatch):
    bench = Bench(tmp_path)
    monkeypatch.setattr(time, "monotonic_ns", lambda: 1000 * SECOND + bench.elapsed)
    bench.advance(1)
    bench.advance(1)
    messages = pair(bench)
    bench.publish(INTERVALS, messages[INTERVALS])
    for channel in (INTERVALS, DETAILS):
        submit(bench, channel, messages[channel])
    bench.advance(2)
    assert details(bench) == [(2.5, ["/large"])]
    assert len(bench.stop()) == 1
    assert details(bench) == [(2.5, ["/large"])]


def test_an_interval_counts_at_once_and_keeps_everything_if_no_details_come(tmp_path):
    bench = Bench(tmp_path)
    bench.advance(1)
    bench.publish(INTERVALS, pair(bench)[INTERVALS])
    bench.advance(1)
    assert details(bench) == [(None, None)]
    assert len(bench.stop()) == 1


def test_a_budget_that_comes_after_the_interval_still_holds(tmp_path):
    bench = Bench(tmp_path)
    bench.advance(1)
    messages = pair(bench, Budget(probability=0.0))
    for channel in (INTERVALS, DETAILS):
        bench.publish(channel, messages[channel])
        bench.advance(1)
    bench.start_restorer()
    assert bench.stop() == []
    assert [event["skipped"] for event in independent.events(bench.root)] == ["probability"]


def test_details_that_come_after_the_clip_change_nothing(tmp_path):
    bench = Bench(tmp_path)
    bench.advance(1)
    messages = pair(bench)
    for channel in (INTERVALS, DETAILS):
        bench.publish(channel, messages[channel])
        bench.advance(7)
    (clip,) = bench.stop()
    assert independent.clip_json(clip)["events"] == independent.events(bench.root)


def test_a_stored_spool_whose_ids_end_in_d_gives_one_event_with_its_details(tmp_path):
    bench = Bench(tmp_path)
    messages = pair(bench, event_id="0123456789abcdef-d")
    for channel in (INTERVALS, DETAILS):
        bench.publish(channel, messages[channel])
        bench.advance(1, restore=False)
    assert len(bench.stop()) == 1
    assert details(bench) == [(2.5, ["/large"])]
