"""Reads a config from a file or a preset, and writes one back out."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import yaml

from smart_recorder.config import yaml_syntax
from smart_recorder.config.apollo import config_file as apollo
from smart_recorder.config.schema import Config, Hardware, Software, Udp, Vehicle
from smart_recorder.core import files, options
from smart_recorder.core.errors import InputError
from smart_recorder.triggers.registry import BUILT_IN

_WithFiles = TypeVar("_WithFiles", Vehicle, Hardware, Software)
# People leave these at their defaults, but `dump_config` has always written them all.
_KEYS_OF_A_DUMP = {"udp", "link", "cpus", "unclean_shutdown", "min_restore_chunk", "reused_record_num", "stop_timeout"}


def load_config(source: str | Path | None = None) -> Config:
    """`source` is a file or the name of a preset. Paths in a file are relative to that file."""
    if not source:
        return Config()
    path = _find(source)
    content = files.read_small(path, "the config")
    if path.name.endswith(apollo.SUFFIXES):
        config = _overlay_apollo(content, str(path))
    else:
        config = parse_config(content, str(path), is_typed=True)
    return _anchor_paths(config, path.absolute().parent)


def parse_config(content: bytes, name: str, *, is_typed: bool = False) -> Config:
    with reading_yaml(name):
        root = yaml_syntax.compose(content, name)
        if is_typed:
            yaml_syntax.check_as_typed(content, name)
        if root is None:
            return Config()
        _give_dumped_sizes_a_unit(root)
        _check_privacy_is_whole(root)
        return options.fill(Config, root, "the config")


@contextlib.contextmanager
def reading_yaml(name: str) -> Iterator[None]:
    """Turns what goes wrong with the config of this name into an InputError that says how to mend it."""
    try:
        yield
    except options.UnknownKeyError as error:
        raise InputError(f"{error}{_where_it_belongs(error.key)}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise InputError(f"{name}, line {line}: not valid YAML: {error.problem}{_yaml_advice(error)}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{name} is not UTF-8 text: {' '.join(str(error).split())}") from None
    except RecursionError:
        raise InputError(f"{name} is nested too deeply") from None


def trigger_place(source: str, number: int) -> str:
    """For an error in a config that has been loaded: its name, and the line of that trigger if it has one."""
    with contextlib.suppress(InputError, yaml.YAMLError, LookupError, AttributeError):
        root: Any = yaml.compose(files.read_small(_find(source), "the config"), yaml.SafeLoader)
        entry = options.items(options.entries(root, "the config")["triggers"][1], "'triggers'")[number]
        return f"{source}, line {entry.start_mark.line + 1}: "
    return f"{source}: "


def _check_privacy_is_whole(root: yaml.Node) -> None:
    key, value = options.entries(root, "the config").get("privacy", (None, None))
    if key and value and value.value == "":
        raise options.error_at(key, "'privacy' has nothing under it; give it 'topic' and 'when', or remove it")


def _give_dumped_sizes_a_unit(root: yaml.Node) -> None:
    """`dump_config` writes bytes as a bare number, which in a typed file would be a forgotten unit."""
    sections = options.entries(root, "the config")
    if not sections.keys() >= _KEYS_OF_A_DUMP | {"spool", "output"}:
        return
    for section in ("spool", "output"):
        for key, (_, value) in options.entries(sections[section][1], f"'{section}'").items():
            if key in ("segment_size", "min_free") and str(value.value).isdigit():
                value.value += "B"


def _yaml_advice(error: yaml.MarkedYAMLError) -> str:
    if "alias" in f"{error.context} {error.problem}":
        return "; put a pattern that starts with * in quotes"
    if "'\\t'" in str(error.problem):
        return "; indent with spaces, not tabs"
    if "mapping values" in str(error.problem) or "expected ':'" in str(error.problem):
        return "; check the indentation here and on the line before, and that a plain space follows each key's colon"
    return ""


def _where_it_belongs(key: str) -> str:
    places = [f"under '{path}'" if path else "at the top level" for path in _sections_with(key, Config(), "")]
    if key in options.option_names(Udp):
        places.append("in an entry of 'udp'")
    types = [name for name, kind in BUILT_IN.items() if key in options.option_names(kind)]
    if types:
        places.append("in a trigger" if len(types) == len(BUILT_IN) else f"in a trigger of type {' or '.join(types)}")
    return f"; '{key}' is a key {' and '.join(places)}" if places else ""


def _sections_with(key: str, section: Any, path: str) -> Iterator[str]:
    for name, field in options.option_names(section).items():
        if name == key:
            yield path
        if dataclasses.is_dataclass(value := getattr(section, field.name)) and not hasattr(value, "from_yaml"):
            yield from _sections_with(key, value, f"{path}.{name}".lstrip("."))


def _overlay_apollo(content: bytes, name: str) -> Config:
    values = options.plain(load_config(files.shipped("config") / "apollo.yaml"))
    apollo.overlay(values, content, name)
    try:
        return parse_config(yaml_syntax.dump(values).encode(), name)
    except InputError as error:  # its line would be one of our YAML, not of the user's file
        raise InputError(re.sub(r", line \d+:", ":", str(error), count=1)) from None


def config_values(config: Config) -> dict[str, Any]:
    """Gives the config as plain values. Keys that older receipts lack are left out while unused, since post_process
    knows its finished outputs by a digest of them.
    """
    values: dict[str, Any] = options.plain(config)
    if not config.privacy:
        del values["privacy"]
    if config.upload.orders == Config().upload.orders:
        del values["upload"]["orders"]
    if not config.upload.to:
        del values["upload"]
    if not config.namespace:
        del values["namespace"]
    if not config.computer:
        del values["computer"]
    if not config.output.video:
        del values["output"]["video"]
    if not config.topics.include:
        del values["topics"]["include"]
    if not config.topics.sample:
        del values["topics"]["sample"]
    return values


def dump_config(config: Config) -> str:
    return yaml_syntax.dump(config_values(config))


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

    info, store = config.static_info, config.upload.to
    return replace(
        config,
        spool=replace(config.spool, dir=anchor(config.spool.dir)),
        on_clip=tuple(str(anchor(w)) if n == 0 and "/" in w else w for n, w in enumerate(config.on_clip)),
        upload=replace(config.upload, to=store if store and "://" in store else anchor(store)),
        trigger_log_file_path=anchor(config.trigger_log_file_path),
        static_info=replace(
            info,
            vehicle=anchor_files(info.vehicle),
            hardware=anchor_files(info.hardware),
            software=anchor_files(info.software),
        ),
    )
