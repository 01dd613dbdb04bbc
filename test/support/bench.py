"""The recorder's and the restorer's own code, with the clock in the test's hands and no DDS in between."""

from smart_recorder import Reader
from smart_recorder.config.loader import load_config
from smart_recorder.core.model import Message
from smart_recorder.recorder.arrivals import Intake
from smart_recorder.recorder.session import Session
from smart_recorder.recorder.startup import prepare_output
from smart_recorder.restorer.restorer import Restorer
from smart_recorder.spool.timeline import Reading
from smart_recorder.triggers.budget import budgets_of
from smart_recorder.triggers.engine import TriggerEngine

from support import SECOND, independent, samples, wait_for

SMALL = samples.channel("/small")
LARGE = samples.channel("/large", "sensor_msgs/CompressedImage")
INTERVALS = samples.channel("/smart_recorder/intervals", "smart_recorder/Interval")
DETAILS = samples.channel("/smart_recorder/event_details", "smart_recorder/EventDetails")
TICK = SECOND // 10


def write_config(folder, text):
    path = folder / "config.yaml"
    path.write_text(text or "{}")
    return path


def as_sent(event, budget):
    """The channels and bytes of the two messages that a trigger node publishes for an event."""
    names = {"id": event.id, "trigger": event.trigger, "description": event.description}
    times = {key: samples.stamp(getattr(event, key)) for key in ("time", "begin", "end")}
    interval = {**names, **times, "priority": event.priority}
    details = samples.cdr(
        DETAILS.type,
        interval=samples.new(INTERVALS.type, **interval),
        has_value=event.value is not None,
        value=event.value or 0.0,
        has_keep=event.keep is not None,
        keep=list(event.keep or ()),
        max_per_day=-1 if budget.max_per_day is None else budget.max_per_day,
        probability=budget.probability,
    )
    return [(DETAILS, details), (INTERVALS, samples.cdr(INTERVALS.type, **interval))]


class Bench:
    """Every tenth of a second there is one small and one large message, whose bytes say when."""

    def __init__(self, folder, config="", large_size=100):
        self.root = folder / "out"
        self.config = load_config(write_config(folder, config))
        self.output = prepare_output(self.config, self.root)
        self.elapsed, self.step = 0, 0
        self.announced = []
        self.padding = b"".join(n.to_bytes(4, "little") for n in range(large_size // 4))
        self._pending = []
        self.start_recorder()
        self.start_restorer()

    def start_recorder(self, launch="first"):
        self.session = Session(self.config, self.output, launch=launch)
        self._add([])

    def start_restorer(self):
        self.restorer = Restorer(self.config, self.output, self.announced.append)

    @property
    def now(self):
        return samples.START + self.elapsed + self.step

    @property
    def reading(self):
        return Reading(self.now, 1000 * SECOND + self.elapsed)

    def publish(self, channel, data, publish_time=None):
        self._pending.append((channel, data, publish_time))

    def event(self, back, forward, **values):
        """At the next tick."""
        now = self.now + TICK
        self.publish(
            INTERVALS, samples.interval(now, now - round(back * SECOND), now + round(forward * SECOND), **values)
        )

    def advance(self, seconds, restore=True):
        for tick in range(round(seconds * 10)):
            self.elapsed += TICK
            name = str(self.elapsed // TICK).encode()
            self.publish(SMALL, name)
            self.publish(LARGE, name + b" " + self.padding)
            self._add([Message(channel, self.now, data, sent or self.now) for channel, data, sent in self._pending])
            self._pending = []
            if restore and tick % 20 == 19:
                self.restore()
        self.settle()
        if restore:
            self.restore()

    def replay(self, bag):
        """Feeds a bag to the recorder and the triggers. Returns how much later than in the bag each message is."""
        engine = TriggerEngine(self.config.triggers, max_backward_time=self.config.max_backward_time)
        reader = Reader(bag)
        shift = self.now + TICK - reader.start
        for recorded in reader.messages():
            self.elapsed += recorded.time + shift - self.now
            messages = [Message(recorded.channel, self.now, recorded.data, self.now)]
            for event in engine.feed(messages[0]):
                pair = as_sent(event, budgets_of(self.config.triggers)[event.trigger])
                messages += [Message(channel, self.now, data, self.now) for channel, data in pair]
            self._add(messages)
        assert engine.faults == {}
        self.restore()
        return shift

    def settle(self):
        wait_for(lambda: self.session.packer.queued_bytes == 0, "the spool to be written")

    def restore(self, final=False):
        self.settle()
        while self.restorer.step(final=final):
            pass

    def stop(self):
        assert self.session.close(10)
        return self.finish()

    def finish(self):
        self.restore(final=True)
        assert self.restorer.close() == []
        return independent.clips(self.root)

    def _add(self, messages):
        self.session.add(Intake(messages), self.reading)


def ticks(bag, topic):
    return [int(data.split()[0]) for data in independent.payloads(bag)[topic]]


def span(first, last):
    """The ticks from one second to another, ends included."""
    return list(range(round(first * 10), round(last * 10) + 1))
