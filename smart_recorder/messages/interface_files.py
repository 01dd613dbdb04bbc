"""Finds a type's .msg, .idl, .srv or .action file, and gives the type as the text of a .msg file."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from smart_recorder.core.errors import InputError
from smart_recorder.core.type_names import PLACEHOLDER_FIELD
from smart_recorder.messages.decoders.idl import parse_idl
from smart_recorder.messages.decoders.services import PARTS, SECTION_END
from smart_recorder.messages.definitions import short_name
from smart_recorder.messages.descriptions import idl_constants

MAX_FILE_SIZE = 1 << 20
_MAX_ENTRIES = 1_000_000
_KINDS = "msg", "srv", "action"
_SUFFIXES = ".msg", ".srv", ".action", ".idl"  # the IDL is generated from the others, and has lost their defaults


def ament_prefixes() -> list[Path]:
    return [Path(prefix) for prefix in os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep) if prefix]


def installed_files(type_name: str) -> list[Path]:
    """Those that may define `pkg/Name`, in the order of AMENT_PREFIX_PATH."""
    package = type_name.partition("/")[0]
    paths = (
        prefix / "share" / package / kind / f"{stem}{suffix}"
        for prefix in ament_prefixes()
        for stem in _stems(type_name)
        for kind in _KINDS
        for suffix in _SUFFIXES
    )
    return [path for path in paths if os.path.isfile(path)]  # noqa: PTH113 - it does not raise for a closed folder


def _stems(type_name: str) -> list[str]:
    name = type_name.partition("/")[2]
    return list(dict.fromkeys([name, name.partition("_")[0]]))


class Folders:
    """Source trees, install trees, or folders of loose files."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders

    def files(self, type_name: str) -> list[Path]:
        """Those that may define `pkg/Name`. A file that lies in no package stands for that name in any package."""
        found = [entry for stem in _stems(type_name) for entry in self._index.get(stem, ())]
        package = type_name.partition("/")[0]
        return list(dict.fromkeys(path for wanted in (package, "") for owner, path in found if owner == wanted))

    @cached_property
    def _index(self) -> dict[str, list[tuple[str, Path]]]:
        index: dict[str, list[tuple[str, Path]]] = defaultdict(list)
        for top in self._folders:
            for folder, names in _walk(top):
                home = folder.parent if folder.name in _KINDS else folder
                declared = _declared_package(home)
                owners = [declared] if declared else [home.name, ""] if top in (folder, home) else [home.name]
                for path in sorted((folder / name for name in names), key=lambda path: _SUFFIXES.index(path.suffix)):
                    index[path.stem] += [(owner, path) for owner in owners]
        return index


def _walk(top: Path) -> Iterator[tuple[Path, list[str]]]:
    """Follows links, as `colcon build --symlink-install` makes them, but enters each folder once."""
    seen, entries = set(), 0
    for folder, folders, names in os.walk(top, followlinks=True):
        if (entries := entries + len(folders) + len(names)) > _MAX_ENTRIES:
            raise InputError(f"{top} holds more than {_MAX_ENTRIES} files; name a folder nearer to the definitions")
        if (real := os.path.realpath(folder)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if names := [name for name in names if name.endswith(_SUFFIXES) and not name.startswith(".")]:
            yield Path(folder), names


def _declared_package(folder: Path) -> str:
    path = folder / "package.xml"
    found = re.search(r"<name>\s*(\w+)\s*</name>", _read(path)) if path.is_file() else None
    return found[1] if found else ""


def _read(path: Path) -> str:
    if not path.is_file() or path.stat().st_size > MAX_FILE_SIZE:
        raise InputError(f"{path} is not a file of at most {MAX_FILE_SIZE} bytes")
    return path.read_text(encoding="utf-8-sig", errors="replace")


def text_in(path: Path, type_name: str) -> str | None:
    """None if the file does not define `pkg/Name`. Raises InputError or OSError if it cannot be read."""
    package, name = type_name.split("/")
    part = name[len(path.stem) + 1 :]
    if path.suffix == ".msg":
        return None if part else _read(path)
    if path.suffix == ".idl" and (text := _from_idl(_read(path), type_name)) is not None:
        return text
    recipe = PARTS.get(path.parent.name if path.suffix == ".idl" else path.suffix[1:], {}).get(part)
    if isinstance(recipe, str):
        return recipe.format(f"{package}/{path.stem}")
    sections = SECTION_END.split(_read(path))
    return sections[recipe] if recipe is not None and recipe < len(sections) and path.suffix != ".idl" else None


def _from_idl(source: str, type_name: str) -> str | None:
    for name, struct in parse_idl(source, type_name).items():
        if short_name(name) == type_name:
            constants = "".join(f"{line}\n" for line in idl_constants(source, name))
            return constants + msg_text((), struct.fields.items())
    return None


def msg_text(constants: Any, fields: Any) -> str:
    """From rosbags' description of one type."""
    lines = [f"{kind} {name}={str(value).lower() if kind == 'bool' else value}\n" for name, kind, value in constants]
    lines += [f"{_spelling(kind)} {name}\n" for name, kind in fields if name != PLACEHOLDER_FIELD]
    return "".join(lines) or "\n"


def _spelling(field: Any) -> str:
    kind, detail = field
    if kind.name == "NAME":
        return short_name(detail)
    if kind.name == "BASE":
        return f"{detail[0]}<={detail[1]}" if detail[1] else str(detail[0])
    item, length = detail
    return _spelling(item) + (f"[{length}]" if kind.name == "ARRAY" else f"[<={length}]" if length else "[]")
