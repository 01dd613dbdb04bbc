"""Writes the text of a first config for a surveyed robot."""

import textwrap
from collections.abc import Iterator

import yaml

from smart_recorder.checks.fitting_triggers import Proposal
from smart_recorder.checks.survey import Survey
from smart_recorder.config.schema import Topics
from smart_recorder.core.topics import ABSOLUTE_NAME, NAMESPACE

_WIDTH = 120
_HEAD = """\
# Written by `smart_recorder init`. Every key that is not here has its default.
# Times are seconds. `smart_recorder backtest BAG --config FILE` says how often the triggers would have fired.
"""
_TAIL = """\
# output: {max_size: 200GB}              # the most that all recordings may take
# static_info: {vehicle: {name: car-7}}
# upload: {to: s3://BUCKET/PREFIX}
"""


def first_config(survey: Survey, proposals: list[Proposal], namespace: str) -> str:
    sections = [
        _HEAD + (f"namespace: {namespace}\n" if namespace else ""),
        "".join(_topic_lines(survey)),
        "".join(_trigger_lines(proposals)),
        _TAIL,
    ]
    return "\n".join(filter(None, sections))


def _topic_lines(survey: Survey) -> Iterator[str]:
    """A topic that said nothing is not listed as small, since its messages may yet prove it large."""
    small, large = [], []
    for name, topic in sorted(survey.topics.items()):
        if f"{NAMESPACE}/" in name or not ABSOLUTE_NAME.fullmatch(name):
            continue
        if Topics().is_large(name, topic.channel.type, round(topic.mean_size) or topic.first_size):
            large.append(name)
        elif topic.first_size:
            small.append(name)
    if small or large:
        yield "topics:  # one that is not listed is recorded too, and gets its class by its type and size\n"
    for key, meaning, names in (("small", "Always kept.", small), ("large", "Kept around events.", large)):
        if names:
            line = f"  {key}: [{', '.join(names)}]"
            wrapped = textwrap.fill(line, _WIDTH, subsequent_indent=" " * 10, break_long_words=False)
            yield f"  # {meaning}\n{wrapped}\n"


def _trigger_lines(proposals: list[Proposal]) -> Iterator[str]:
    if not proposals:
        yield "# With no list of triggers, the default ones apply. One of your own looks like this:\n"
        yield "# triggers:\n"
        yield '#   - {type: condition, name: low_battery, topic: /battery, when: "msg.percentage < 0.1"}\n'
        return
    yield "triggers:  # an event keeps backward_time before it and forward_time after it; most default to 25 and 10\n"
    previous: list[str] = []
    for entry, remarks in proposals:
        if remarks != previous:
            yield from (f"  # {remark}\n" for remark in remarks)
        previous = remarks
        tidy = {key: " ".join(value.split()) if isinstance(value, str) else value for key, value in entry.items()}
        text = "- " + yaml.safe_dump(tidy, default_flow_style=True, sort_keys=False, width=_WIDTH)
        if len(text) > _WIDTH:
            text = yaml.safe_dump([tidy], sort_keys=False, width=_WIDTH - 20)
        yield textwrap.indent(text, "  ")
