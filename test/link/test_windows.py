import random
import threading

import pytest

from smart_recorder.config.schema import Link
from smart_recorder.core.model import Message
from smart_recorder.hyperframe.packing import Window
from smart_recorder.link import erasure
from smart_recorder.link.echoes import Echoes
from smart_recorder.link.pace import Pace, Report
from smart_recorder.link.receiver import Receiver
from smart_recorder.link.sender import Sender

from support import SECOND, samples, wait_for

TEXT, LATCHED = samples.channel("/text"), samples.channel("/latched", qos=(samples.LATCHED,))


def deliver(data, parts):
    assembly = erasure.Assembly(len(data))
    return [window for window in (assembly.add(number, part) for number, part in parts) if window]


@pytest.mark.parametrize("size", [1, 1240, 1241, 50_000, 158_720, 400_001])
def test_parity_stands_in_for_any_parts(size):
    source = random.Random(size)
    data = source.randbytes(size)
    parts = list(enumerate(erasure.split(data)))
    assert (len(parts), max(len(part) for _, part in parts) <= 1240) == (erasure.part_count(size), True)
    spare = min(3, len(parts) - -(-size // 1240))
    for _ in range(5):
        assert deliver(data, source.sample(parts, len(parts) - spare)) == [data]
    assert deliver(data, parts[: -(-size // 1240) - 1]) == []


def test_one_percent_of_loss_costs_under_two_percent_of_windows():
    source = random.Random(0)
    data = source.randbytes(160_000)
    parts = list(enumerate(erasure.split(data)))
    assert sum(len(deliver(data, [part for part in parts if source.random() > 0.01])) for _ in range(100)) >= 98


class Ends:
    def __init__(self):
        self.parts, self.open, self.count = [], threading.Event(), 0
        self.open.set()
        self.sender = Sender(Link(), lambda part: self.open.wait() and self.parts.append(part))

    def submit(self, *channels):
        messages = [
            Message(c, self.count * SECOND + n, b"%d" % self.count, 0, 9 * self.count + n)
            for n, c in enumerate(channels)
        ]
        self.sender.submit(Window(self.count * SECOND, (self.count + 1) * SECOND, messages=messages))
        self.count += 1

    def window(self, *channels):
        self.submit(*channels)
        wait_for(
            lambda: self.parts and (p := self.parts[-1]).sequence == self.count - 1 and p.part == p.part_count - 1,
            "a window",
        )
        return [part for part in self.parts if part.sequence == self.count - 1]


def receive(receiver, parts):
    return [(message.channel.topic, message.data) for part in parts for _, message in receiver.add(part, 0)]


def test_a_receiver_that_misses_a_window_counts_it_and_gets_the_latched_topics_once():
    ends, receiver = Ends(), Receiver()
    assert receive(receiver, ends.window(TEXT)) == [("/text", b"0")]
    ends.window(LATCHED)
    assert receive(receiver, ends.window(TEXT)) == [("/text", b"2")]
    assert receiver.report(0).missed_windows == 1
    ends.sender.add_report("far", receiver.report(0))
    refresh = ends.window(TEXT)
    assert receive(receiver, refresh) == receive(Receiver(), refresh) == [("/latched", b"1"), ("/text", b"3")]
    assert receive(receiver, [part._replace(sequence=9) for part in refresh]) == [("/text", b"3")]


def test_a_blocked_link_drops_the_oldest_windows_and_never_the_caller():
    ends = Ends()
    ends.open.clear()
    for _ in range(10):
        ends.submit(TEXT)
    ends.open.set()
    ends.sender.close(10)
    sequences = sorted({part.sequence for part in ends.parts})
    assert (sequences[-3:], len(sequences) + ends.sender.dropped, len(sequences) <= 4) == ([7, 8, 9], 10, True)


def test_echoes_are_dropped_even_when_the_payload_never_changes():
    echoes, beat = Echoes(), Message(TEXT, 0, b"same", 0)
    assert [len(echoes.drop([beat] * count, receivers=1)) for count in (1, 1, 2, 4)] == [1, 0, 1, 2]


class SlowLink:
    """Of 400 kB/s, under a sender with 900 kB/s to send."""

    def __init__(self):
        self.pace, self.report = Pace(None), Report()

    def second(self, sent, arrived):
        last = self.report
        counts = {"parts": last.parts + arrived // 1000, "expected_parts": last.expected_parts + sent // 1000}
        self.report = Report(last.time + 1, **counts, bytes=last.bytes + arrived)
        self.pace.add_report("far", self.report)

    def rates(self, seconds):
        rates = []
        for _ in range(seconds):
            sent = int(min(self.pace.rate or 900_000, 900_000))
            self.second(sent, min(sent, 400_000 if self.pace.rate else 150_000))
            rates.append(self.pace.rate)
        return rates


def test_the_pace_settles_just_under_a_slow_links_rate():
    rates = SlowLink().rates(60)[15:]
    assert 330_000 < min(rates) <= max(rates) < 480_000


def test_the_quiet_before_a_burst_is_not_taken_for_a_slow_link():
    link = SlowLink()
    for _ in range(10):
        link.second(2000, 2000)
    link.second(180_000, 50_000)
    assert max(link.rates(6)) > 330_000


def test_the_pace_recovers_from_one_bad_second():
    link = SlowLink()
    link.rates(20)
    for _ in range(2):  # the first report after a change is passed over
        link.second(int(link.pace.rate), int(0.55 * link.pace.rate))
    assert link.pace.rate < 230_000 < 380_000 < max(link.rates(16))


def test_nothing_is_sent_after_closing():
    parts = []
    sender = Sender(Link(max_rate=2000), parts.append)
    sender.submit(Window(0, SECOND, messages=[Message(TEXT, 0, random.Random(0).randbytes(200_000), 0, 0)]))
    wait_for(lambda: parts, "the first part")
    sender.close(0)
    assert not sender.thread.is_alive()


def test_an_outage_says_nothing_of_the_links_rate():
    pace = Pace(None)
    pace.add_report("far", Report(1))
    pace.add_report("far", Report(31, parts=100, expected_parts=200, bytes=124_000))
    assert pace.rate is None


def test_a_step_of_the_senders_clock_delays_nothing():
    ends, receiver = Ends(), Receiver()
    for number, step in enumerate((0, 20 * SECOND)):
        ends.sender.submit(Window(step, step, number, -step, [Message(TEXT, step, b"", 0, number)]))
    ends.sender.close(10)
    assert [due for part in ends.parts for due, _ in receiver.add(part, 5)] == [5, 5]
