"""An event comes as two messages, each by two ways, in any order."""

import time

import pytest

from smart_recorder import post_process
from smart_recorder.clips.events import event_from_details, event_from_interval
from smart_recorder.core.model import Event
from smart_recorder.messages.definitions import MessageType
from smart_recorder.triggers.budget import UNLIMITED

from support import SECOND, independent
from support.bench import DETAILS, INTERVALS, Bench, as_sent


def pair(bench):
    event = Event("0123456789abcdef", "t", "", bench.now, bench.now, bench.now, value=2.5, keep=("/large",))
    return dict(as_sent(event, UNLIMITED))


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


@pytest.mark.parametrize("seconds", [1, 6])
def test_an_interval_whose_details_never_come_keeps_everything(tmp_path, seconds):
    bench = Bench(tmp_path)
    bench.advance(1)
    bench.publish(INTERVALS, pair(bench)[INTERVALS])
    bench.advance(seconds)
    assert len(details(bench)) == (seconds > 5)
    bench.start_restorer()
    assert len(bench.stop()) == 1
    assert details(bench) == [(None, None)]
