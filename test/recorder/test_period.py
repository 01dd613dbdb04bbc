import pytest

from smart_recorder.core.model import Message
from smart_recorder.recorder.stalls import StallDetector
from smart_recorder.spool.timeline import Reading

from support import SECOND
from support.bench import LARGE, SMALL, Bench


def period_after(bench, seconds, channel, count=1):
    bench.elapsed += round(seconds * SECOND)
    bench._add([Message(channel, bench.now, bytes(1000), bench.now)] * count)
    return bench.session.period


@pytest.mark.parametrize(
    ("config", "channel", "count", "period"),
    [
        ("", SMALL, 10, 0.5),
        ("", SMALL, 1000, 0.2),
        ("", LARGE, 1, 0.2),
        ("spool: {window: 0.1}", SMALL, 10, 0.1),
        ("use_sim_time: true", SMALL, 10, 0.2),
    ],
)
def test_only_the_default_window_grows_and_only_under_a_light_load(tmp_path, config, channel, count, period):
    bench = Bench(tmp_path, config)
    periods = [period_after(bench, 1, channel, count) for _ in range(3)]
    assert periods[-1] == period
    assert bench.session.close(10)


def test_the_window_grows_neither_as_a_driver_starts_nor_between_two_large_messages(tmp_path):
    bench = Bench(tmp_path)
    assert [period_after(bench, 1, SMALL) for _ in range(3)] == [0.2, 0.2, 0.5]
    assert [period_after(bench, 0.1, channel) for channel in (LARGE, SMALL, LARGE, SMALL)] == [0.2] * 4
    assert bench.session.close(10)


@pytest.mark.parametrize(("awake", "stall"), [((25, 50, 75), 0), ((25,), 0.75), ((), 1)])
def test_a_long_period_is_no_stall_if_the_process_woke_in_between(awake, stall):
    stalls = StallDetector()
    stalls.check(Reading(0, 0), [])
    for hundredths in awake:
        stalls.note_awake(hundredths * SECOND // 100)
    assert stalls.check(Reading(SECOND, SECOND), []) == stall * SECOND
