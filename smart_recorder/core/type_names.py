"""The spellings of a message type's name."""

from functools import lru_cache

PLACEHOLDER_FIELD = "structure_needs_at_least_one_member"  # what ROS puts into a type that has no fields

LOG_TYPES = "rcl_interfaces/msg/Log", "rosgraph_msgs/msg/Log"


@lru_cache(maxsize=4096)
def canonical_type(name: str) -> str:
    """The spelling in which to compare a type: `pkg/msg/Name`, or `pkg/srv/Name` and `pkg/action/Name`.

    It is the same for `pkg/Name`, `/pkg/msg/Name`, `pkg::msg::Name`, `pkg::msg::dds_::Name_` and `pkg.msg.Name`.
    Other names, such as protobuf's `apollo.canbus.Chassis`, only lose the signs before them.
    """
    name = name.strip().lstrip("/:.")
    parts = name.replace("::", "/").split("/")
    if len(dotted := name.split(".")) == 3 and len(parts) == 1 and dotted[1] in ("msg", "srv", "action"):
        parts = dotted
    if len(parts) > 2 and parts[-2] == "dds_":
        parts[-2:] = [parts[-1].removesuffix("_")]
    if len(parts) == 2 and "." not in name:
        parts.insert(1, "msg")
    return "/".join(parts)
