"""The units that ROS's conventions (REP 103) and Apollo's names give to a field."""

import re

_UNITS = {
    r"twist\.linear\.[xyz]|_mps": "m/s",
    r"(twist\.angular|angular_velocity)\.[xyz]": "rad/s",
    r"linear_acceleration\.[xyz]": "m/s²",
    r"pose\.position\.[xyz]": "m",
    r"_percentage": "%",
}


def unit_of(field: str) -> str:
    """Returns nothing for an expression, or for a field whose path does not tell."""
    if not re.fullmatch(r"[\w.]+", field):
        return ""
    return next((unit for pattern, unit in _UNITS.items() if re.search(f"({pattern})$", field)), "")


def with_unit(label: str, field: str) -> str:
    return f"{label}, in {unit}" if (unit := unit_of(field)) else label
