import yaml

from smart_recorder.triggers.engine import LIVE_PATIENCE, TriggerEngine
from smart_recorder.triggers.spec import TriggerSpec

from support import SECOND, samples


def engine(*entries, patience=0):
    specs = [TriggerSpec.from_yaml(yaml.compose(entry)) for entry in entries]
    return TriggerEngine(specs, max_backward_time=100, patience=patience)


def events_of(entry, messages):
    """As a live trigger gives them."""
    triggers = engine(entry, patience=LIVE_PATIENCE)
    events = [event for message in messages for event in triggers.feed(message)] + triggers.finish()
    assert triggers.faults == {}
    return events


def seconds(event):
    return (event.time - samples.START) / SECOND


def fire(entry, messages):
    """The seconds at which a trigger fires."""
    return [seconds(event) for event in events_of(entry, messages)]
