"""Finds a trigger class by the `type` in a config."""

from smart_recorder.options import nearest
from smart_recorder.triggers.base import Trigger
from smart_recorder.triggers.bumper_crash import BumperCrash
from smart_recorder.triggers.drive_event import DriveEvent
from smart_recorder.triggers.emergency_mode import EmergencyMode
from smart_recorder.triggers.hard_brake import HardBrake
from smart_recorder.triggers.regular_interval import RegularInterval
from smart_recorder.triggers.small_topics import SmallTopics
from smart_recorder.triggers.swerve import Swerve
from smart_recorder.words import InputError

BUILT_IN: dict[str, type[Trigger]] = {
    "bumper_crash": BumperCrash,
    "drive_event": DriveEvent,
    "emergency_mode": EmergencyMode,
    "hard_brake": HardBrake,
    "regular_interval": RegularInterval,
    "small_topics": SmallTopics,
    "swerve": Swerve,
}


def find_trigger(type_name: str) -> type[Trigger]:
    if type_name not in BUILT_IN:
        raise InputError(f"unknown trigger type '{type_name}'; the nearest is '{nearest(type_name, BUILT_IN)}'")
    return BUILT_IN[type_name]
