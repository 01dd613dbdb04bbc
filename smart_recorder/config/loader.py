"""Reads a config from a file or a preset, and writes one back out."""

from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import yaml

from smart_recorder import files, options
from smart_recorder.config.schema import Config, Hardware, Software, Vehicle
from smart_recorder.words import InputError

MAX_FILE_SIZE = 1 << 20

_WithFiles = TypeVar("_WithFiles", Vehicle, Hardware, Software)


def load_config(source: str | Path | None = None) -> Config:
    """`source` is a file or the name of a preset. Paths in a file are relative to that file."""
    if not source:
        return Config()
    path = _find(source)
    try:
        if path.stat().st_size > MAX_FILE_SIZE:
            raise InputError(f"{path} is over the limit of {MAX_FILE_SIZE} bytes for a config")
        with path.open("rb") as file:
            root = yaml.compose(file, yaml.SafeLoader)
        config = Config() if root is None else options.fill(Config, root, "the config")
    except OSError as error:
        raise InputError(f"cannot read the config {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise InputError(f"{path}, line {line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not UTF-8 text: {' '.join(str(error).split())}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply") from None
    return _anchor_paths(config, path.absolute().parent)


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
        trigger_log_file_path=anchor(config.trigger_log_file_path),
        static_info=replace(
            info,
            vehicle=anchor_files(info.vehicle),
            hardware=anchor_files(info.hardware),
            software=anchor_files(info.software),
        ),
    )
