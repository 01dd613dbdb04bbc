"""The config of a campaign: built-in triggers with budgets, and nothing else. It is untrusted, so it loads no code."""

import re
from dataclasses import replace

import yaml

from smart_recorder.config.loader import reading_yaml
from smart_recorder.config.names import resolve_names
from smart_recorder.config.schema import Config
from smart_recorder.config.yaml_syntax import check_as_typed, compose
from smart_recorder.core import options
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import CAMPAIGN_NAME, campaign_trigger
from smart_recorder.core.topics import matches
from smart_recorder.triggers.base import inputs_of
from smart_recorder.triggers.budget import budgets_of
from smart_recorder.triggers.registry import BUILT_IN
from smart_recorder.triggers.spec import TriggerSpec

MAX_TRIGGERS = 20
_MAX_TRIGGER_NAME = 100
_TYPES = [name for name in BUILT_IN if name != "small_topics"]  # which decides what is kept at all times


def campaign_triggers(
    name: str, content: bytes, source: str = "the campaign", *, is_typed: bool = False
) -> tuple[TriggerSpec, ...]:
    """Raises InputError for anything that a campaign may not hold. `source` names the text in errors."""
    if not re.fullmatch(CAMPAIGN_NAME, name):
        raise InputError(f"{name[:100]!r} cannot name a campaign; use up to 64 letters, digits, '_', '.' and '-'")
    with reading_yaml(source):
        root = compose(content, source)
        if is_typed:
            check_as_typed(content, source)
        sections = options.entries(root, "a campaign") if root else {}
        for key, (node, _) in sections.items():
            if key != "triggers":
                raise options.error_at(node, f"a campaign holds only 'triggers', and cannot set '{key}'")
        nodes = options.items(sections["triggers"][1], "'triggers'") if sections else []
        if not 0 < len(nodes) <= MAX_TRIGGERS:
            raise InputError(f"{source} has {len(nodes)} triggers, but needs 1 to {MAX_TRIGGERS}")
        specs = tuple(map(_read_trigger, nodes))
    budgets_of(specs)
    return specs


def _read_trigger(node: yaml.Node) -> TriggerSpec:
    keys = options.entries(node, "a trigger")
    if "type" in keys and (kind := options.convert(str, keys["type"][1], "'type'")) not in _TYPES:
        raise options.error_at(node, f"a campaign may use only the built-in {', '.join(_TYPES)}, and not '{kind}'")
    spec = TriggerSpec.from_yaml(node)
    if spec.settings.max_per_day is None:
        raise options.error_at(node, f"trigger {spec.settings.name} needs a budget in a campaign; give it max_per_day")
    if len(spec.settings.name) > _MAX_TRIGGER_NAME:
        raise options.error_at(node, f"the name of a campaign's trigger has at most {_MAX_TRIGGER_NAME} characters")
    return spec


def fitted_triggers(name: str, text: str, robot: Config) -> tuple[TriggerSpec, ...]:
    """Returns the campaign's triggers as this robot runs them. Raises InputError if it cannot."""
    specs = campaign_triggers(name, text.encode(errors="replace"))
    config = resolve_names(
        Config(triggers=specs, max_backward_time=robot.max_backward_time),
        robot.namespace,
        dict(robot.remaps),
    )
    config.check_pre_roll()
    for _, trigger in config.triggers:
        if trigger.backward_time + trigger.forward_time > robot.longest_event:
            raise InputError(f"trigger {trigger.name} keeps more than this robot's limit of {robot.longest_event:g} s")
        for topic in inputs_of(trigger).values():  # an event's value would give away what the topic holds
            if not robot.topics.records(topic) or any(matches(other, (topic,)) for other in robot.topics.exclude):
                raise InputError(f"trigger {trigger.name} watches {topic}, which this robot does not record")
            if _may_be_a_neighbours(topic, robot):
                raise InputError(
                    f"trigger {trigger.name} watches {topic}, which may be another robot's; "
                    f"it is neither in {robot.namespace} nor in this robot's topics.include"
                )
    return tuple(
        spec._replace(settings=replace(spec.settings, name=campaign_trigger(name, spec.settings.name)))
        for spec in config.triggers
    )


def _may_be_a_neighbours(topic: str, robot: Config) -> bool:
    """This robot does not know what another has paused. `topic` may be a glob."""
    if not robot.namespace or topic.startswith(f"{robot.namespace}/") or re.fullmatch(r"/\w+", topic):
        return False
    return not matches(topic, tuple(pattern for pattern in robot.topics.include if pattern.strip("/*")))
