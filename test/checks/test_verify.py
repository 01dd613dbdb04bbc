import pytest

from smart_recorder.checks.compare import first_difference
from smart_recorder.checks.payloads import compare_payloads
from smart_recorder.checks.timing import collect_times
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
    found = collect_times(stamped(stamp))["/odom"].clock_doubt()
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
    count, difference = payloads(tmp_path, stream(0, 150), stream(30, 200, delay))
    assert (count >= 240, difference) == (True, "")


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
    assert payloads(tmp_path, stream(), spoil(stream(30, 200, 0.003)))[1].startswith("/text at ")


def test_recordings_with_nothing_in_common_prove_nothing(tmp_path):
    assert payloads(tmp_path, stream(0, 50), stream(100, 150)) == (0, "the recordings have no message in common")


def test_a_run_agrees_with_a_recording_of_everything(tmp_path):
    bench = Bench(tmp_path)
    for _ in range(2):
        bench.advance(8)
        bench.event(2, 1)
    bench.advance(8)
    bench.stop()
    count, difference = compare_payloads(
        open_source(independent.runs(bench.root)[0]), open_source(bench.root / "spool")
    )
    assert (count > 240, difference) == (True, "")


def test_with_several_publishers_order_is_free_but_every_copy_counts(tmp_path):
    shared = samples.channel("/beat", qos=(samples.LATCHED,) * 2)
    a = [m._replace(channel=shared) if m.channel == BEAT else m for m in stream()]
    assert payloads(tmp_path, a, [m for n, m in enumerate(a) if m.channel == TEXT or n % 4 == 1])[1].startswith(
        "/beat at"
    )
