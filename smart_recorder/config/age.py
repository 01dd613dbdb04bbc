"""An age in a config: seconds, or a number with a unit."""

import re
from typing import Annotated

import yaml

from smart_recorder.core import options
from smart_recorder.core.units import TIME_UNITS


def _read_age(node: yaml.Node, what: str) -> float | None:
    if options.is_null(node):
        return None
    found = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?) ?([A-Za-z]*)", options.convert(str, node, what).strip())
    if not found or (found[2] or "s") not in TIME_UNITS:
        raise options.error_at(node, f"{what} is {node.value!r}, but must be a time such as 7d or 12h, or 0 for none")
    return float(found[1]) * TIME_UNITS[found[2] or "s"]


Age = Annotated[float | None, options.ReadBy(_read_age)]
