from dataclasses import replace

import pytest

from smart_recorder.bags.writer import BagWriter
from smart_recorder.checks.compare import compare_messages, first_difference
from smart_recorder.checks.payloads import compare_payloads
from smart_recorder.checks.timing import CollectedTimes
from smart_recorder.clips.sinks import fill
from smart_recorder.core.batch import Batch
from smart_recorder.core.model import Message
from smart_recorder.sources import open_source

from support import SECOND, independent, run, samples
from support.bags import ODOM, write_bag
from support.bench import Bench

TEXT, BEAT = samples.channel("/text"), samples.channel("/beat")


def stamped(stamp, ticks=range(50)):
    return [samples.message(ODOM, n / 10, header__stamp=samples.stamp(stamp(samples.at(n / 10)))) for n in ticks]


@pytest.mark.parametrize(
    ("stamp", "doubt"),
    [
        (lambda time: time - SECOND // 50, ""),
        (lambda time: 0, "all 0"),
        (lambda time: samples.START, "never changes"),
        (lambda time: time // 1000, "1,000 times too slow"),
        (lambda time: (time - samples.START) * 1000, "1,000 times too fast"),
        (lambda time: time + 37 * SECOND, "TAI"),
        (lambda time: time - samples.START + 90 * SECOND, "power-on"),
        (lambda time: time + 7200 * SECOND, "local time"),
    ],
)
def test_stamps_in_the_wrong_unit_or_clock_are_noticed(stamp, doubt):
    found = CollectedTimes([Batch.of(stamped(stamp))])["/odom"].clock_finding()
    assert doubt in found if doubt else not found


def test_verify_says_where_the_gaps_and_backward_stamps_are(tmp_path):
    messages = stamped(lambda time: time - SECOND * (time == samples.at(1)), [*range(20), *range(30, 50)])
    bag = write_bag(tmp_path / "bag", messages)
    result = run("verify", bag)
    assert "1 gap: 1.900 to 3.000 s" in result.stdout
    assert "go backwards at 1.000 s" in result.stdout
    assert (result.returncode, run("verify", bag, "--strict").returncode) == (0, 1)


def stream(first=0, last=200, delay=0.0):
    """A counter, and a topic whose bytes never change."""
    pairs = ((TEXT, None), (BEAT, b"beat"))
    return [
        Message(c, samples.at(n / 10 + delay), data or b"%4d" % n, 0) for n in range(first, last) for c, data in pairs
    ]


def test_the_first_difference_is_named():
    a = stream()
    assert first_difference(a, a) == (400, "")
    assert first_difference(a, a[:-1])[1] == f"/beat at {a[-1].time}: only A has this message"
    assert "bytes differ from byte 3" in first_difference(a, [*a[:10], a[10]._replace(data=b"   X"), *a[11:]])[1]
    assert "only A" in first_difference(a, stream(delay=1e-9))[1]


def payloads(tmp_path, a, b):
    return compare_payloads(open_source(write_bag(tmp_path / "a", a)), open_source(write_bag(tmp_path / "b", b)))


@pytest.mark.parametrize("delay", [0.003, 5000])
def test_payloads_agree_over_the_common_span_whatever_the_receive_times(tmp_path, delay):
    verdict = payloads(tmp_path, stream(0, 150), stream(30, 200, delay))
    assert (verdict.count, verdict.is_same) == (240, True)
    assert verdict.left_out[1].startswith("/text: 30 messages of A")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda b: b[:100] + b[101:],
        lambda b: b[:101] + b[100:],
        lambda b: [b[0]._replace(data=b"else"), *b[1:]],
        lambda b: [*b[:100], b[100]._replace(data=b[102].data), b[101], b[102]._replace(data=b[100].data), *b[103:]],
        lambda b: [m for n, m in enumerate(b) if n < 100 or m.channel != TEXT],
        lambda b: [m for m in b if m.channel != TEXT],
    ],
    ids=["dropped", "doubled", "first altered", "swapped", "stopped", "absent"],
)
def test_payloads_that_differ_are_found(tmp_path, spoil):
    assert payloads(tmp_path, stream(), spoil(stream(30, 200, 0.003))).difference.startswith("/text at ")


def test_recordings_with_nothing_in_common_prove_nothing(tmp_path):
    verdict = payloads(tmp_path, stream(0, 50), stream(100, 150))
    assert (verdict.difference, verdict.unknowns) == ("", ["the recordings have too few messages in common"])


def test_a_run_agrees_with_a_recording_of_everything(tmp_path):
    bench = Bench(tmp_path)
    for _ in range(2):
        bench.advance(8)
        bench.event(2, 1)
    bench.advance(8)
    bench.stop()
    verdict = compare_payloads(open_source(independent.runs(bench.root)[0]), open_source(bench.root / "spool"))
    assert (verdict.count > 240, verdict.is_same) == (True, True)


def test_with_several_publishers_order_is_free_but_every_copy_counts(tmp_path):
    shared = samples.channel("/beat", qos=(samples.LATCHED,) * 2)
    a = [m._replace(channel=shared) if m.channel == BEAT else m for m in stream()]
    assert payloads(tmp_path, a, [m for n, m in enumerate(a) if m.channel == TEXT or n % 4 == 1]).difference.startswith(
        "/beat at"
    )


def source(folder, messages, channels=()):
    fill(BagWriter(folder, "bag"), channels, sorted(messages, key=lambda message: message.time))
    return open_source(folder)


def one(topic, seconds, data=b"data", **options):
    return [Message(samples.channel(topic, **options), samples.at(seconds), data, 0)]


LATCHED = {"qos": (samples.LATCHED,)}
HIDDEN_DIFFERENCES = {
    "latched payload": (one("/map", 0.1, b"A", **LATCHED), one("/map", 0.2, b"B", **LATCHED)),
    "latched long before": (one("/map", -50, **LATCHED), []),
    "static transform": (one("/tf_static", 0.1), one("/tf_static", 0.1) + one("/tf_static", 0.2, b"more")),
    "early payload": (one("/mode", 0.1, b"A"), one("/mode", 0.2, b"B")),
    "early topic": (one("/mode", 0.1), []),
    "late topic": ([], one("/mode", 19.8)),
    "a user's events": (one("/events/estop", 10), []),
    "a robot's diagnostics": (one("/diagnostics", 10), []),
    "trailing zeros": (one("/mode", 10, b"a"), one("/mode", 10, b"a\0")),
    "type": (one("/mode", 10), [Message(samples.channel("/mode", "std_msgs/Int32"), samples.at(10), b"data", 0)]),
}


@pytest.mark.parametrize("case", HIDDEN_DIFFERENCES)
def test_no_allowance_hides_a_difference(tmp_path, case):
    a, b = HIDDEN_DIFFERENCES[case]
    verdict = compare_payloads(source(tmp_path / "a", stream() + a), source(tmp_path / "b", stream(delay=0.003) + b))
    assert (a + b)[0].channel.topic in verdict.difference + "".join(verdict.unknowns)


def test_padding_and_the_recorders_own_topics_are_no_difference(tmp_path):
    a = source(tmp_path / "a", stream() + one("/mode", 10, b"a") + one("/events/write_split", 10))
    verdict = compare_payloads(a, source(tmp_path / "b", stream() + one("/mode", 10, b"a\0\0\0")))
    assert verdict.is_same
    assert verdict.left_out == ["/events/write_split, which the recorders themselves publish on"]


def test_a_message_lost_among_equal_ones_is_not_called_the_same(tmp_path):
    assert payloads(tmp_path, stream(), stream()[:201] + stream()[202:]).unknowns[0].startswith("/beat: ")


def test_in_a_short_recording_the_margins_excuse_nothing(tmp_path):
    a = stream(0, 20)
    assert not payloads(tmp_path, a, [m for n, m in enumerate(a) if n > 10 or m.channel == BEAT]).is_same


@pytest.mark.parametrize(
    ("channels", "difference"),
    [
        ([replace(BEAT, definition="# a comment\n" + BEAT.definition)], ""),
        ([], "only A has this topic"),
        ([replace(BEAT, definition="string other")], "definitions differ"),
        ([replace(BEAT, type="a/msg/B")], "the type is"),
    ],
)
def test_topics_without_messages_and_definitions_are_compared(tmp_path, channels, difference):
    a, b = source(tmp_path / "a", one("/text", 1), [BEAT]), source(tmp_path / "b", one("/text", 1), channels)
    verdict = compare_messages(a, b)
    assert difference in verdict.difference
    assert verdict.is_same == (not difference)


@pytest.mark.parametrize(("seconds", "is_doubted"), [([60], False), ([60, 61, 62], True)])
def test_only_the_first_stamp_of_a_latched_topic_may_be_old(seconds, is_doubted):
    channel = samples.channel("/map", "nav_msgs/OccupancyGrid", qos=(samples.LATCHED,))
    messages = [samples.message(channel, s, header__stamp=samples.stamp(samples.at(s - 60))) for s in seconds]
    assert bool(CollectedTimes([Batch.of(messages)])["/map"].clock_finding()) == is_doubted
