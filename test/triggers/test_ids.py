import struct

from smart_recorder import post_process
from smart_recorder.clips.events import event_from_interval
from smart_recorder.messages.definitions import MessageType

from support import SECOND, independent, samples
from support.bags import braking_drive
from support.bench import INTERVALS, Bench
from support.triggers import engine

CLOCK = samples.channel("/clock", "rosgraph_msgs/Clock")


def simulate(bench, seconds):
    for second in seconds:
        bench.publish(CLOCK, b"\0\1\0\0" + struct.pack("<iI", second, 0))
        bench.advance(0.1, restore=False)


def publish_interval(bench, second):
    """With no id, by the topic and by the spool."""
    data = samples.interval(second * SECOND, (second - 1) * SECOND, second * SECOND)
    bench.publish(INTERVALS, data)
    bench.restorer.submit(event_from_interval(MessageType(INTERVALS).decode(data)))


def test_two_live_runs_of_the_same_messages_share_no_id():
    message = samples.message(samples.channel("/note"), 1)
    (first,), (second,) = (engine("{type: drive_event, topic: /note}").feed(message) for _ in range(2))
    assert first.id != second.id


def test_a_source_gives_the_same_ids_again_and_another_source_gives_others(tmp_path):
    one, other = braking_drive(tmp_path / "one"), braking_drive(tmp_path / "other")
    first, again, second = (post_process(bag, dry_run=True).events[0].id for bag in (one, one, other))
    assert first == again != second


def test_an_interval_with_no_id_counts_once_in_each_run_of_a_simulation(tmp_path):
    bench = Bench(tmp_path, "use_sim_time: true")
    for _ in range(3):
        simulate(bench, range(1, 5))
        publish_interval(bench, 4)
        simulate(bench, range(5, 9))
        bench.restore()
    bench.stop()
    runs = independent.runs(bench.root)
    assert [len(independent.events(run)) for run in runs] == [1, 1, 1]
    ids = [independent.events(run)[0]["id"] for run in runs]
    assert len(set(ids)) == 3
    assert [event.id for event in post_process(runs[0], dry_run=True).events] == ids[:1]


def test_an_event_that_a_reset_overtakes_stays_with_its_run(tmp_path):
    bench = Bench(tmp_path, "use_sim_time: true")
    simulate(bench, [*range(500, 508), 1, 2])
    bench.restore()
    publish_interval(bench, 507)
    simulate(bench, range(3, 6))
    (clip,) = bench.stop()
    first, second = independent.runs(bench.root)
    assert (clip.parents[1], len(independent.events(first)), independent.events(second)) == (first, 1, [])
