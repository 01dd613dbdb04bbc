"""The definitions that a type might have, for a recording that stores none."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from os.path import commonpath
from pathlib import Path
from typing import Any

from smart_recorder.core import files
from smart_recorder.core.errors import InputError
from smart_recorder.core.type_names import canonical_type
from smart_recorder.messages.definitions import join_definition, short_name
from smart_recorder.messages.interface_files import Folders, installed_files, msg_text, text_in

# Humble is first, since bags have stored their definitions from Iron on.
_DISTROS = "HUMBLE", "JAZZY", "GALACTIC", "FOXY", "IRON", "KILTED", "LYRICAL", "ELOQUENT", "DASHING"
_NOETIC = "NOETIC"
_FIELD = re.compile(r"(?m)^[ \t]*(\w+/)?(?:\w+/)?([A-Z]\w*)(?:\[[^\]\n]*\])?[ \t]+\w")
_MAX_FILES = 16
_MAX_TYPES = 1000
# The standard types, other than ROS 2's internal ones, whose fields differ between distros.
_CHANGED = re.compile(
    r"sensor_msgs/Range|shape_msgs/SolidPrimitive|lifecycle_msgs/TransitionEvent|visualization_msgs/\w*Marker\w*"
)


class _Lacking(Exception):
    pass


@cache
def _distro(name: str) -> dict[str, Any]:
    from rosbags.typesys import Stores, get_typestore

    name = f"ROS{1 if name == _NOETIC else 2}_{name}"
    types = get_typestore(Stores[name]).fielddefs if name in Stores.__members__ else {}
    return {short_name(type_name): entry for type_name, entry in types.items()}


def _standard_text(distro: str, type_name: str) -> str | None:
    if not (entry := _distro(distro).get(type_name)):
        return None
    newer = _distro("JAZZY").get(type_name) if distro != _NOETIC else None
    return msg_text(*(newer if newer and newer[1] == entry[1] else entry))  # it has more constants


def _used_types(text: str, package: str) -> list[str]:
    return [
        "std_msgs/Header" if (owner, name) == ("", "Header") else f"{owner or package + '/'}{name}"
        for owner, name in _FIELD.findall(text)
    ]


class Search:
    """Looks in the user's folders, then in AMENT_PREFIX_PATH, then in the standard types of each distro."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = Folders(folders)
        self.problems: dict[str, str] = {}  # by type, why a file for it could not be used

    def may_know_better(self, type_name: str) -> bool:
        """Whether a stored definition is worth checking: `ros2 bag convert` stores its own distro's, fitting or not."""
        if "/" not in canonical_type(type_name):
            return False
        return bool(_CHANGED.fullmatch(name := short_name(type_name)) or self._folders.files(name))

    def candidates(self, type_name: str, *, ros1: bool = False) -> Iterator[str]:
        if not re.fullmatch(r"\w{1,200}/\w+/\w{1,200}", canonical_type(type_name), re.ASCII):
            return
        root, seen = short_name(type_name), set()
        distros = (_NOETIC,) if ros1 else _DISTROS
        given, installed = self._folders.files(root)[:_MAX_FILES], installed_files(root)[:_MAX_FILES]
        own = files.shipped("msg") / f"{root.partition('/')[2]}.msg"
        installed += [own] if root.startswith("smart_recorder/") and own.exists() else []
        # What is installed is likely to be ROS 2's namesake of a ROS 1 type.
        for path in [*given, None, *installed] if ros1 else [*given, *installed, None]:
            for distro in distros:
                try:
                    text = self._join(root, path, distro)
                except _Lacking as error:
                    if str(error):
                        self.problems.setdefault(type_name, str(error))
                    continue
                if text not in seen:
                    seen.add(text)
                    yield text

    def _join(self, root: str, path: Path | None, distro: str) -> str:
        count = 0

        def parts(name: str) -> tuple[str, list[str]]:
            nonlocal count
            if (count := count + 1) > _MAX_TYPES:
                raise _Lacking(f"{path} uses more than {_MAX_TYPES} types")
            text = next((text for read in self._places(name, root, path, distro) if (text := read()) is not None), None)
            if text is None:
                raise _Lacking(f"{path} uses {name}, which was not found" if path and name != root else "")
            return text, _used_types(text, name.partition("/")[0])

        return join_definition(root, parts)

    def _places(self, name: str, root: str, path: Path | None, distro: str) -> list[Callable[[], str | None]]:
        standard = partial(_standard_text, distro, name)
        if path is None:
            return [standard]
        if name == root:
            return [partial(_file_text, path, name)]
        # Of several versions, the one that lies nearest to the file that uses it.
        given = sorted(self._folders.files(name), key=lambda other: -len(commonpath([other, path])))
        own = [path.with_name(f"{name.partition('/')[2]}.msg")] if path.parent == files.shipped("msg") else []
        near = [partial(_file_text, other, name) for other in (*given, *filter(Path.exists, own))]
        installed = [partial(_file_text, other, name) for other in installed_files(name)]
        # The first candidate takes what is installed, and the later ones try each distro in its place.
        return [*near, *installed, standard] if distro == _DISTROS[0] else [*near, standard, *installed]


def _file_text(path: Path, type_name: str) -> str | None:
    try:
        return text_in(path, type_name)
    except (OSError, InputError) as error:
        raise _Lacking(f"{path} cannot be used: {error}") from None
