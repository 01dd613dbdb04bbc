"""The names of the vehicle and the computer that an event is stored with."""

import contextlib
from collections.abc import Iterable

from smart_recorder.config.schema import Config
from smart_recorder.core.computers import computer_of
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Message
from smart_recorder.core.redaction import without_url_credentials
from smart_recorder.messages.definitions import MessageType


def vehicle_name(config: Config, static_info: Iterable[Message], host: str = "") -> str:
    """What the recording says of itself goes first, since one config may be used on the recordings of many vehicles."""
    name = ""
    for message in static_info:
        with contextlib.suppress(InputError, ValueError, AttributeError):
            info = MessageType(message.channel).decode(message.data)
            name, host = str(info.vehicle.name), str(info.hardware.host_name)
            break
    default = (host + config.namespace).lstrip("/") or "unknown"
    return name or without_url_credentials(config.static_info.vehicle.name) or default


def computer_name(static_info: Iterable[Message], default: str) -> str:
    """Returns the computer that made the recording, or the default if the recording does not say."""
    for message in static_info:
        with contextlib.suppress(InputError, ValueError, AttributeError):
            return computer_of(MessageType(message.channel).decode(message.data).header.frame_id) or default
    return default
