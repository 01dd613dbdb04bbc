"""The facts that go into every bag, from the config and from the host."""

import math
import os
import platform
from dataclasses import asdict
from pathlib import Path
from typing import Any

from smart_recorder import __version__
from smart_recorder.config.public import public_config, public_file, without_credentials
from smart_recorder.config.schema import Config, StaticInfo
from smart_recorder.core import files


def read_config_files(info: StaticInfo) -> dict[str, list[dict[str, str]]]:
    sections = asdict(info).items()
    return {name: list(map(_read, section["config_files"])) for name, section in sections if "config_files" in section}


def _read(path: str) -> dict[str, str]:
    content = files.read_small(Path(path), "the static_info file")
    # A ROS string is UTF-8 and ends at a NUL.
    text = content.decode(errors="backslashreplace").replace("\0", "\\x00")
    return {"path": path, "content": public_file(text)}


def gather(config: Config, *, ros_distro: str, rmw: str) -> dict[str, dict[str, Any]]:
    """By section, with the field names of the StaticInfo message."""
    facts: dict[str, dict[str, Any]] = asdict(config.static_info)
    for section, contents in read_config_files(config.static_info).items():
        facts[section]["config_files"] = contents
    facts = {section: without_credentials(values) for section, values in facts.items()}
    if facts["environment"]["temperature"] is None:
        facts["environment"]["temperature"] = math.nan
    facts["hardware"] |= {
        "host_name": platform.node(),
        "architecture": platform.machine(),
        "cpu_count": os.cpu_count() or 0,
    }
    facts["software"] |= {
        "recorder_version": __version__,
        "recorder_config": public_config(config),
        "ros_distro": ros_distro,
        "rmw": rmw,
        "operating_system": platform.platform(),
    }
    return facts
