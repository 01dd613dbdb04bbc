"""Gives a type support for any type that is published, whether or not it is installed.

The middleware matches a subscription by its type's name, and Zenoh also by its hash. Raw messages are never
deserialized, so a stand-in will do: the type support of std_msgs/String under that name and hash.
"""

import ctypes
import os
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from rclpy.utilities import get_rmw_implementation_identifier

from smart_recorder import _stand_in
from smart_recorder.nodes.definitions import definition, message_class
from smart_recorder.nodes.subscriptions.receiver import type_support

_FAST_DDS, _CYCLONE, _ZENOH = "rmw_fastrtps_cpp", "rmw_cyclonedds_cpp", "rmw_zenoh_cpp"
_KIND_IN_GUID, _WRITER_WITH_KEY = 15, 2  # from the RTPS specification


class ResolvedType(NamedTuple):
    type_support: Any
    definition: str = ""
    why_undefined: str = ""  # empty if the installed definition is the publisher's
    clashes_with_installed: bool = False  # Fast DDS keeps the first size limit that it is given for a type's name


def resolve_type(type_name: str, type_hash: str, publisher_gid: Sequence[int]) -> ResolvedType:
    """Raises ImportError if the type is not installed, and no stand-in can take its place."""
    rmw = get_rmw_implementation_identifier()
    try:
        installed = installed_support(type_name)
    except ImportError as error:
        if obstacle := _obstacle(rmw, type_name, publisher_gid):
            raise ImportError(f"{error}, and {obstacle}") from error
        return ResolvedType(stand_in(type_name, type_hash), why_undefined=str(error))
    own_hash = hash_of(installed)
    if not type_hash or own_hash in ("", type_hash):
        return ResolvedType(installed, definition(type_name))
    # Fast DDS would drop what is larger than the installed version can be. Cyclone takes any size, and would use a
    # stand-in for this process's own publishers too.
    needs_stand_in = rmw != _CYCLONE and not _obstacle(rmw, type_name, publisher_gid)
    support = stand_in(type_name, type_hash) if needs_stand_in else installed
    why = f"the publisher's version of {type_name} is not installed"
    return ResolvedType(support, why_undefined=why, clashes_with_installed=rmw == _FAST_DDS)


@cache
def installed_support(type_name: str) -> Any:
    """Returns the type support for raw subscriptions to an installed type, or raises ImportError.

    From version 9.4.7, rmw_fastrtps_cpp sends a type with a uint8[] on a second channel to subscriptions that have
    "buffer fields". A raw take never reads that channel, and its callback counts all unread messages as new each time.
    So we subscribe with a copy that has none.
    """
    support = type_support(message_class(type_name))
    if get_rmw_implementation_identifier() != _FAST_DDS or not _stand_in.knows_buffers():
        return support
    return _stand_in.create(support, *type_name.split("/"), *_stand_in.hash_of(support), True)


@cache
def stand_in(type_name: str, type_hash: str) -> Any:
    """Only for raw subscriptions. The hash may be empty."""
    found = re.fullmatch(r"RIHS(\d\d)_([0-9a-f]{64})", type_hash)
    version, value = (int(found[1]), bytes.fromhex(found[2])) if found else (0, bytes(32))
    model = type_support(message_class("std_msgs/msg/String"))
    # Fast DDS 3 announces a type's fields if it is shown them, and no publisher would then match. Version 2, whose
    # library is libfastrtps, insists on seeing them but keeps them to itself.
    shows_fields = b"/libfastdds" not in Path("/proc/self/maps").read_bytes()
    shows_fields |= get_rmw_implementation_identifier() != _FAST_DDS
    return _stand_in.create(model, *type_name.split("/"), version, value, shows_fields)


def hash_of(support: Any) -> str:
    """Empty on Humble."""
    version, value = _stand_in.hash_of(support)
    return f"RIHS{version:02}_{value.hex()}" if version else ""


def _obstacle(rmw: str, type_name: str, publisher_gid: Sequence[int]) -> str:
    if not re.fullmatch(r"\w+/\w+/\w+", type_name):
        return "it is not a ROS type"
    if rmw not in (_FAST_DDS, _CYCLONE, _ZENOH):
        return f"{rmw} needs it"
    if rmw == _FAST_DDS and publisher_gid[_KIND_IN_GUID] == _WRITER_WITH_KEY:
        return "DDS needs it because it has keys"
    if rmw == _CYCLONE and cyclone_shares_memory(os.environ.get("CYCLONEDDS_URI", "")):
        return "Cyclone needs it when shared memory is on"
    if rmw == _CYCLONE and _cyclone_compares_fields():
        return "Cyclone needs it from version 11 on"
    return ""


def _cyclone_compares_fields() -> bool:
    """Where Cyclone has dynamic types, ROS announces each type's fields, and a stand-in would match no publisher."""
    library = re.search(r"/.*/libddsc\.so\S*$", Path("/proc/self/maps").read_text(errors="replace"), re.MULTILINE)
    return library is not None and hasattr(ctypes.CDLL(library[0]), "dds_dynamic_type_create")


def cyclone_shares_memory(uri: str) -> bool:
    """Then messages may arrive as C structs, which Cyclone would serialize as if they were strings."""
    paths = (item.strip().removeprefix("file://") for item in uri.split(","))
    files = filter(os.path.isfile, paths)  # unlike Path.is_file, it takes inline XML of any length
    texts = [uri, *(Path(file).read_text(errors="replace") for file in files)]
    settings = re.sub(r"(?s)<!--.*?-->", "", "".join(texts))
    sections = re.findall(r"(?is)<SharedMemory\b.*?(?:</SharedMemory|\Z)", settings)
    return any(not re.search(r"(?i)Enable\W+false", section) for section in sections)
