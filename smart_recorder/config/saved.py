"""Reads the config that a recording saved, which an earlier release may have checked less strictly."""

import logging
from pathlib import Path
from typing import Any

import yaml

from smart_recorder.config import yaml_syntax
from smart_recorder.config.limits import Quota, check_min_free
from smart_recorder.config.loader import parse_config
from smart_recorder.config.names import resolve_names
from smart_recorder.config.schema import Config
from smart_recorder.core import files, options
from smart_recorder.core.errors import InputError
from smart_recorder.core.patterns import Patterns

log = logging.getLogger(__name__)

_PATTERN_KEYS = ("topics", "exclude"), ("topics", "small"), ("topics", "large"), ("link", "topics")


def load_saved_config(path: Path) -> Config:
    """Leaves out each limit and pattern that would be refused today, so that the recording can still be finished."""
    content = files.read_small(path, "the config")
    try:
        values = yaml.safe_load(content)
        _drop_refused(values, path.parent)
    except (yaml.YAMLError, KeyError, TypeError):  # not as we write it, so the usual checks name the line
        return resolve_names(parse_config(content, str(path)))
    return resolve_names(parse_config(yaml_syntax.dump(values).encode(), str(path)))


def _drop_refused(values: dict[str, Any], folder: Path) -> None:
    for section in ("spool", "output"):
        if not _is_valid(Quota | None, values[section]["max_size"]):
            log.warning("ignored the saved %s.max_size of %s bytes", section, values[section]["max_size"])
            values[section]["max_size"] = None
    try:
        check_min_free(values["output"]["min_free"], folder)
    except InputError:
        log.warning("ignored the saved output.min_free, which is more than the whole disk")
        values["output"]["min_free"] = None
    for section, key in _PATTERN_KEYS:
        values[section][key] = [pattern for pattern in values[section][key] if _is_valid(Patterns, [pattern])]


def _is_valid(hint: Any, value: Any) -> bool:
    try:
        options.convert(hint, options.as_node(value), "it")
    except InputError:
        return False
    return True
