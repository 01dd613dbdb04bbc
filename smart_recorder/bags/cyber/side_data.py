"""What a Cyber record holds beside its messages, as metadata records that every format can carry."""

from collections.abc import Mapping
from dataclasses import replace

from smart_recorder.bags.cyber.layout import Fields, Header, field
from smart_recorder.core.side_data import Metadata, SideData

# It goes into hyperframes too, so that unpacking them gives Cyber records again.
ORIGIN = Metadata("smart_recorder.origin", {"format": "cyber"})

_HEADER_RECORD = "apollo.cyber.header"
_KEYS = {Header.MAP_INFO: ("map_name", "map_version"), Header.VEHICLE_INFO: ("vehicle_name",)}
_MAX_INFO = 1800  # the header's numbers need the rest of its room


def side_data_of(header: Fields) -> SideData:
    values = {
        key: text
        for number, keys in _KEYS.items()
        for place, key in enumerate(keys, 1)
        if (text := Fields(header.content(number)).text(place))
    }
    return SideData(metadata=[ORIGIN, *[Metadata(_HEADER_RECORD, values)] * bool(values)])


def without_origin(side_data: SideData) -> SideData:
    return replace(side_data, metadata=[record for record in side_data.metadata if record != ORIGIN])


def header_info(side_data: SideData) -> tuple[bytes, SideData]:
    """The header's fields for the map and the vehicle, and the side data that has no place in a Cyber record."""
    rest = without_origin(side_data)
    for record in rest.metadata:
        if record.name == _HEADER_RECORD and len(info := _encode(record.values)) <= _MAX_INFO:
            rest.metadata.remove(record)
            return info, rest
    return b"", rest


def _encode(values: Mapping[str, str]) -> bytes:
    parts = {
        number: b"".join(field(place, values[key]) for place, key in enumerate(keys, 1) if key in values)
        for number, keys in _KEYS.items()
    }
    return b"".join(field(number, part) for number, part in parts.items() if part)
