"""A black box for ROS 2: keeps small topics always, and large ones around events.

The names in `__all__` are the public API (docs/reference/python.md). Everything else may change.
"""

import importlib
from typing import Any

__version__ = "0.2.0"  # package.xml must spell it too

# Loaded on first use, so that a node which only imports smart_recorder.msg needs none of our dependencies.
_HOMES = {
    "Channel": "core.model",
    "DamageError": "core.errors",
    "Error": "core.errors",
    "Event": "core.model",
    "Finding": "core.findings",
    "Firing": "triggers.base",
    "Fleet": "desk.fleet.api",
    "Frame": "labelling.records",
    "InputError": "core.errors",
    "Message": "core.model",
    "MultiTopicTrigger": "triggers.base",
    "Reader": "sources.reader",
    "StreamParser": "hyperframe.stream",
    "Trigger": "triggers.base",
    "decode": "sources.reader",
    "findings": "checks.judge",
    "frames": "labelling.assembly",
    "load_config": "config.loader",
    "points": "sources.reader",
    "post_process": "offline.process",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'smart_recorder' has no attribute '{name}'")
    if _HOMES[name] != "core.errors":  # a program must be able to catch what the check raises
        importlib.import_module("smart_recorder.core.requirements").check_versions()
    return getattr(importlib.import_module(f"smart_recorder.{_HOMES[name]}"), name)
