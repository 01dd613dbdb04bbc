"""Finds a trigger class by the `type` in a config."""

from smart_recorder.core.errors import InputError
from smart_recorder.core.spelling import suggestion
from smart_recorder.triggers.base import Trigger
from smart_recorder.triggers.bumper_crash import BumperCrash
from smart_recorder.triggers.condition import Condition
from smart_recorder.triggers.drive_event import DriveEvent
from smart_recorder.triggers.emergency_mode import EmergencyMode
from smart_recorder.triggers.hard_brake import HardBrake
from smart_recorder.triggers.regular_interval import RegularInterval
from smart_recorder.triggers.silence import Silence
from smart_recorder.triggers.small_topics import SmallTopics
from smart_recorder.triggers.swerve import Swerve

ENTRY_POINT_GROUP = "smart_recorder.triggers"
BUILT_IN: dict[str, type[Trigger]] = {
    "bumper_crash": BumperCrash,
    "condition": Condition,
    "drive_event": DriveEvent,
    "emergency_mode": EmergencyMode,
    "hard_brake": HardBrake,
    "regular_interval": RegularInterval,
    "silence": Silence,
    "small_topics": SmallTopics,
    "swerve": Swerve,
}


def find_trigger(type_name: str) -> type[Trigger]:
    """A built-in name, the name of an entry point, or `module:Class`."""
    if type_name in BUILT_IN:
        return BUILT_IN[type_name]
    from importlib.metadata import EntryPoint, entry_points  # late, since few configs need it

    plug_ins = {point.name: point for point in entry_points(group=ENTRY_POINT_GROUP)}
    if type_name not in plug_ins and ":" not in type_name:
        known = [*BUILT_IN, *plug_ins]
        raise InputError(f"unknown trigger type '{type_name}'; {suggestion(type_name, known)}")
    try:
        found = (plug_ins.get(type_name) or EntryPoint(type_name, type_name, ENTRY_POINT_GROUP)).load()
    except Exception as error:  # the user's module may raise anything
        raise InputError(f"cannot load the trigger '{type_name}': {type(error).__name__}: {error}") from None
    if not (isinstance(found, type) and issubclass(found, Trigger)):
        raise InputError(f"'{type_name}' is not a subclass of smart_recorder.Trigger")
    return found
