"""Some old recordings have the whole config in their static info. A cut or an upload hides the secrets in it."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.config.public import public_file, without_recorded_secrets
from smart_recorder.core.batch import Batch
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.redaction import without_url_credentials
from smart_recorder.core.topics import STATIC_INFO_TOPIC
from smart_recorder.messages.definitions import MessageType, with_definition

_TYPE = "smart_recorder/msg/StaticInfo"


def without_old_secrets(batches: Iterable[Batch], warn: Callable[[str], None]) -> Iterator[Batch]:
    """Only a static info that holds a secret is changed, and each such topic gets one warning."""
    warned: set[str] = set()

    def public(message: Message) -> Message:
        if message.channel.type != _TYPE or (data := _public_data(message.data)) is None:
            return message
        if (topic := message.channel.topic) not in warned:
            warned.add(topic)
            warn(f"the parts of the recorder's config in {topic} that may be secret are hidden in the output")
        return message._replace(data=data)

    for batch in batches:
        yield Batch.of(map(public, batch)) if batch.where(lambda channel: channel.type == _TYPE) else batch


def has_old_secrets(source: Storage) -> bool:
    channels = [channel for channel in source.counts if channel.type == _TYPE]
    return bool(channels) and any(_public_data(message.data) for message in source.messages(selecting(channels)))


def _public_data(data: bytes) -> bytes | None:
    """None if there is nothing to hide."""
    if not MessageType(_channel()).fits(data):
        return None
    info = _store().deserialize_cdr(data, _TYPE)
    public = _public(info)
    before, after = (bytes(_store().serialize_cdr(value, _TYPE)) for value in (info, public))
    return None if before == after else after


def _public(value: Any, name: str = "") -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = (field.name for field in dataclasses.fields(value))
        return dataclasses.replace(value, **{name: _public(getattr(value, name), name) for name in names})
    if isinstance(value, list):
        return list(map(_public, value))
    if name == "recorder_config":
        return without_recorded_secrets(value)
    if isinstance(value, str):
        return without_url_credentials(public_file(value) if name == "content" else value)
    return value


@cache
def _channel() -> Channel:
    return with_definition(Channel(STATIC_INFO_TOPIC, _TYPE))


@cache
def _store() -> Typestore:
    store = get_typestore(Stores.EMPTY)
    store.register(get_types_from_msg(_channel().definition, _TYPE))
    return store
