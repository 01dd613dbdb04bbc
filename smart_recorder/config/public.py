"""The part of a config that may go into bags and reports. Only keys that are known to hold no secret are kept."""

import hashlib
import re
from pathlib import PurePath
from typing import Any

import yaml

from smart_recorder.config.loader import config_values
from smart_recorder.config.schema import Config
from smart_recorder.core import options
from smart_recorder.core.redaction import HIDDEN, without_url_credentials
from smart_recorder.triggers.base import Trigger
from smart_recorder.triggers.registry import BUILT_IN

# A new top-level key stays out of recordings until it is listed here.
_PUBLIC_KEYS = {
    "topics",
    "triggers",
    "spool",
    "output",
    "udp",
    "link",
    "privacy",
    "cpus",
    "static_info",
    "unclean_shutdown",
    "use_sim_time",
    "max_backward_time",
    "max_clip_time",
    "min_restore_chunk",
    "reused_record_num",
    "trigger_log_file_path",
    "stop_timeout",
    "namespace",
}


def public_config(config: Config) -> str:
    """As YAML."""
    return _public_yaml(config_values(config))


def config_digest(config: Config) -> str:
    """Returns a short name for the settings. Robots share it if only their names and secrets differ."""
    values = {key: value for key, value in config_values(config).items() if key not in ("static_info", "computer")}
    return hashlib.sha256(_public_yaml(values).encode()).hexdigest()[:8]


def public_recorded_config(text: str) -> str:
    """Gives the public keys of a `recorder_config`, which old recordings hold whole, or nothing if it is no config."""
    try:
        return _public_yaml(yaml.safe_load(text))
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, RecursionError):
        return ""


def without_recorded_secrets(text: str) -> str:
    """A recording's `recorder_config` as it is, unless it has something to hide."""
    if not (public := public_recorded_config(text)):
        return text
    values = yaml.safe_load(text)
    hides_something = any(values.get(key) != value for key, value in yaml.safe_load(public).items())
    return public if hides_something else text


def public_file(text: str) -> str:
    """The content of one of the `config_files`. A config that lists itself would bring its secrets along."""
    keys = set(re.findall(r"^\ufeff?(\w+) *:", text, re.MULTILINE))
    is_own_config = "static_info" in keys and keys <= options.option_names(Config).keys()
    return "# See software.recorder_config.\n" if is_own_config else text


def public_triggers(config: Config) -> list[dict[str, Any]]:
    return [_public_trigger(spec.to_yaml()) for spec in config.triggers]


def without_credentials(value: Any) -> Any:
    """Plain values, with the credentials of every URL in them hidden."""
    if isinstance(value, dict):
        return {key: without_credentials(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_credentials(item) for item in value]
    return without_url_credentials(value) if isinstance(value, str) else value


def _public_yaml(values: dict[str, Any]) -> str:
    public = {key: value for key, value in values.items() if key in _PUBLIC_KEYS}
    public["triggers"] = [_public_trigger(entry) for entry in values["triggers"]]
    command = values.get("on_clip")
    public["on_clip"] = [PurePath(command[0].partition(" ")[0]).name, HIDDEN] if command else []
    return yaml.safe_dump(without_credentials(public), sort_keys=False, allow_unicode=True)


def _public_trigger(entry: dict[str, Any]) -> dict[str, Any]:
    """A user's own class shows only the keys that every trigger has, since its others may hold secrets."""
    known = {"type", *options.option_names(BUILT_IN.get(entry["type"], Trigger))}
    return {key: without_credentials(value) for key, value in entry.items() if key in known}
