"""What is odd about a topic's first messages costs it neither its times nor its place in `continuous/`."""

from smart_recorder import post_process
from smart_recorder.core.model import Message
from smart_recorder.spool.timeline import Reading, WallTimeline

from support import independent, samples
from support.bags import write_bag
from support.bench import Bench, write_config

STATE = samples.channel("/state")


def continuous_of(folder, sizes):
    bench = Bench(folder)
    for size in sizes:
        bench.publish(STATE, bytes(size))
        bench.advance(0.1, restore=False)
    bench.stop()
    (run,) = independent.runs(bench.root)
    return list(map(len, independent.payloads(run / "continuous").get(STATE.topic, [])))


def test_small_messages_after_a_large_first_one_are_kept(tmp_path):
    assert continuous_of(tmp_path, [900_000, 200, 201, 202]) == [200, 201, 202]


def test_one_small_message_leaves_a_large_topic_large(tmp_path):
    assert continuous_of(tmp_path, [90_000, 90_000, 200, 90_000]) == []


def test_a_message_that_waited_for_its_definition_keeps_its_time():
    def given(times, now, *waiting_since):
        windows = timeline.stamp([Message(STATE, t, b"", t) for t in times], Reading(now, now), *waiting_since)
        return [message.time for window in windows for message in window.messages]

    timeline = WallTimeline()
    given([], 0)
    assert [given([1, 5], 10, 3), given([15], 20, 3), given([3, 25], 30)] == [[1], [], [3, 5, 15, 25]]


def test_an_offline_cut_keeps_such_a_topic_too(tmp_path):
    messages = [samples.message(STATE, n, data="x" * (200 if n else 90_000)) for n in range(4)]
    post_process(write_bag(tmp_path / "bag", messages), tmp_path / "cut", config=write_config(tmp_path, "triggers: []"))
    assert len(independent.payloads(tmp_path / "cut")[STATE.topic]) == 4
