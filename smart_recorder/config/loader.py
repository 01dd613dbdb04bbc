"""Reads a config from a file or a preset, and writes one back out."""

import io
import re
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import yaml

from smart_recorder.config import apollo
from smart_recorder.config.schema import Config, Hardware, Software, Vehicle
from smart_recorder.core import files, options
from smart_recorder.core.errors import InputError

_WithFiles = TypeVar("_WithFiles", Vehicle, Hardware, Software)


def load_config(source: str | Path | None = None) -> Config:
    """`source` is a file or the name of a preset. Paths in a file are relative to that file."""
    if not source:
        return Config()
    path = _find(source)
    content = files.read_small(path, "the config")
    if path.name.endswith(apollo.SUFFIXES):
        config = _overlay_apollo(content, str(path))
    else:
        config = parse_config(content, str(path))
    return _anchor_paths(config, path.absolute().parent)


def parse_config(content: bytes, name: str) -> Config:
    stream = io.BytesIO(content)
    stream.name = name  # for the marks that errors quote
    try:
        root = yaml.compose(stream, yaml.SafeLoader)
        return Config() if root is None else options.fill(Config, root, "the config")
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise InputError(f"{name}, line {line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{name} is not UTF-8 text: {' '.join(str(error).split())}") from None
    except RecursionError:
        raise InputError(f"{name} is nested too deeply") from None


def _overlay_apollo(content: bytes, name: str) -> Config:
    values = options.plain(load_config(files.shipped("config") / "apollo.yaml"))
    apollo.overlay(values, content, name)
    try:
        return parse_config(yaml.safe_dump(values).encode(), name)
    except InputError as error:  # its line would be one of our YAML, not of the user's file
        raise InputError(re.sub(r", line \d+:", ":", str(error), count=1)) from None


def dump_config(config: Config) -> str:
    return yaml.safe_dump(options.plain(config), sort_keys=False, allow_unicode=True)


def _find(source: str | Path) -> Path:
    path = Path(source).expanduser()
    presets = {preset.stem: preset for preset in files.shipped("config").glob("*.yaml")}
    if isinstance(source, str) and source in presets and not path.is_file():
        return presets[source]
    if not path.exists():
        raise InputError(f"the config {source} is neither a file nor a preset ({', '.join(sorted(presets))})")
    return path


def _anchor_paths(config: Config, folder: Path) -> Config:
    def anchor(path: str | None) -> str | None:
        return str(folder / Path(path).expanduser()) if path else None

    def anchor_files(section: _WithFiles) -> _WithFiles:
        return replace(section, config_files=tuple(filter(None, map(anchor, section.config_files))))

    info = config.static_info
    return replace(
        config,
        spool=replace(config.spool, dir=anchor(config.spool.dir)),
        on_clip=tuple(str(anchor(w)) if n == 0 and "/" in w else w for n, w in enumerate(config.on_clip)),
        trigger_log_file_path=anchor(config.trigger_log_file_path),
        static_info=replace(
            info,
            vehicle=anchor_files(info.vehicle),
            hardware=anchor_files(info.hardware),
            software=anchor_files(info.software),
        ),
    )
