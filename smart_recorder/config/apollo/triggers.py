"""Points the built-in triggers at Apollo's channels and fields, in a recording that has them."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

from smart_recorder.config.apollo.channels import CHASSIS, DRIVE_EVENT
from smart_recorder.config.schema import Config
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel
from smart_recorder.messages.definitions import MessageType
from smart_recorder.triggers.spec import TriggerSpec

_BUMPERS = "front_bumper_event", "back_bumper_event"
_WATCHED: dict[str, tuple[str, Any]] = {
    "drive_event": (DRIVE_EVENT, None),
    "emergency_mode": (CHASSIS, "driving_mode"),
    "hard_brake": (CHASSIS, "speed_mps"),
    "swerve": (CHASSIS, "steering_percentage"),
    "bumper_crash": (CHASSIS, _BUMPERS),
}


def for_apollo(config: Config, channels: Collection[Channel]) -> Config:
    """Changes only a `topic` or a `field` that is at its default. The config's names must have been resolved."""
    if not any(channel.serialization == "protobuf" and channel.topic.startswith("/apollo/") for channel in channels):
        return config
    present, warnings = {channel.topic for channel in channels}, []

    def adapt(spec: TriggerSpec) -> TriggerSpec:
        if spec.type not in _WATCHED:
            return spec
        topic, field = _WATCHED[spec.type]
        settings: Any = spec.settings
        default: Any = TriggerSpec.default(spec.type).settings
        if settings.topic == config.namespace + default.topic and settings.topic not in present:
            settings = replace(settings, topic=topic)
        if settings.topic == topic and settings.field == default.field:
            settings = replace(settings, field=field)
            if field is _BUMPERS and settings.enabled:
                bumpers = _bumpers(channels)
                settings = replace(settings, field=bumpers or field, enabled=bool(bumpers))
                if not bumpers and not config.has_default_triggers:
                    warnings.append(
                        f"trigger {settings.name} cannot fire: this Apollo's {CHASSIS} has no bumper fields"
                    )
        return spec._replace(settings=settings)

    triggers = tuple(map(adapt, config.triggers))
    return replace(config, triggers=triggers, stated_triggers=config.triggers, warnings=tuple(warnings))


def _bumpers(channels: Collection[Channel]) -> tuple[str, ...]:
    """Those that the chassis has. It has had them only since 2022, but Apollo's stock config enables their trigger."""
    known = []
    for channel in (channel for channel in channels if channel.topic == CHASSIS):
        with suppress(InputError):  # the engine reports it
            message_type = MessageType(channel)
            known.append(message_type.fields(message_type.name))
    return tuple(name for name in _BUMPERS if not known or any(name in fields for fields in known))
