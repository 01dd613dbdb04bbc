import yaml

from smart_recorder.triggers.engine import TriggerEngine
from smart_recorder.triggers.spec import TriggerSpec

from support import SECOND, samples


def engine(*entries):
    return TriggerEngine([TriggerSpec.from_yaml(yaml.compose(entry)) for entry in entries], max_backward_time=100)


def fire(entry, messages):
    """The seconds at which a trigger fires."""
    triggers = engine(entry)
    events = [event for message in messages for event in triggers.feed(message)]
    assert triggers.faults == {}
    return [(event.time - samples.START) / SECOND for event in events]
