from smart_recorder.core.model import Message
from smart_recorder.spool.timeline import Reading, SimTimeline

from support import SECOND, independent, samples
from support.bench import LARGE, Bench, span, ticks

CAMERA = samples.channel("/camera", LARGE.type, qos=(samples.LATCHED,))
TINY_QUEUE = "spool: {max_queue: 1MB, window: 1}"


def flood(bench, seconds):
    """Four times what the queue holds, in sizes that fill it to the brim."""
    for _ in range(seconds):
        for _ in range(10):
            for size in (300_000, 70_000, 20_000, 5000, 2000, 500, 100):
                bench.publish(CAMERA, bytes(size))
            bench.advance(0.1, restore=False)


def test_a_latched_camera_does_not_push_small_topics_out(tmp_path):
    bench = Bench(tmp_path, TINY_QUEUE)
    flood(bench, 4)
    bench.stop()
    assert ticks(independent.runs(bench.root)[0] / "continuous", "/small") == span(0.1, 4)


def test_a_map_that_is_sent_once_outranks_other_large_messages(tmp_path):
    bench = Bench(tmp_path, TINY_QUEUE, large_size=100_000)
    bench.publish(CAMERA, bytes(800_000))
    bench.advance(1.5, restore=False)
    counts = {topic.topic: topic for topic in bench.session.counters.snapshot()}
    assert (counts["/camera"].written, counts["/large"].written) == (1, 0)
    bench.stop()


def test_clips_say_so_while_the_newest_latched_message_is_one_that_was_dropped(tmp_path):
    bench = Bench(tmp_path, TINY_QUEUE)
    for size in (10, 900_000, 10):
        bench.publish(CAMERA, bytes(size))
        bench.advance(3)
        bench.event(0.5, 0)
        bench.advance(2)
    notes = [independent.clip_json(clip)["notes"] for clip in bench.stop()]
    assert notes == [[], ["the newest latched message of /camera was dropped"], []]


def test_a_latched_camera_does_not_push_small_topics_out_before_the_first_clock():
    dropped, frame = [], bytes(20 << 20)
    timeline, camera = SimTimeline(on_drop=dropped.append), samples.channel("/camera", qos=CAMERA.qos, large=True)
    messages = [Message(samples.channel("/small"), 0, b"", 0), *(Message(camera, n, frame, 0) for n in range(1, 9))]
    timeline.stamp(messages, Reading(SECOND, SECOND))
    assert {message.channel.topic for message in dropped} == {"/camera"}
