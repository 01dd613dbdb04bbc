"""Adds a PointCloud2 to each Livox sweep that is played, since rviz cannot read those."""

import logging
from collections.abc import Iterable, Iterator

from smart_recorder.bags.storage import Storage
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.topics import absolute_topic
from smart_recorder.messages.cdr_writer import to_cdr
from smart_recorder.messages.clouds import CLOUD_TYPE
from smart_recorder.messages.definitions import with_definition
from smart_recorder.messages.sensor_types import LIVOX_TYPES
from smart_recorder.sources.sensors import sensor_content

log = logging.getLogger(__name__)


class LivoxClouds:
    """`channels` gives the channel of the clouds for each of sweeps. `notes` has a sentence for each topic."""

    def __init__(self, source: Storage, chosen: Iterable[Channel]) -> None:
        taken = {absolute_topic(channel.topic) for channel in source.counts}
        self.channels: dict[Channel, Channel] = {}
        for sweeps in (channel for channel in chosen if channel.canonical_type in LIVOX_TYPES):
            name = absolute_topic(sweeps.topic)
            while name in taken:
                name += "_points"
            self.channels[sweeps] = with_definition(Channel(name, CLOUD_TYPE, large=True))
        self.notes = sorted({f"{old.topic} is played as clouds on {new.topic}" for old, new in self.channels.items()})

    def with_clouds(self, messages: Iterable[Message]) -> Iterator[Message]:
        warned = set()
        for message in messages:
            yield message
            if clouds := self.channels.get(message.channel):
                try:
                    yield message._replace(channel=clouds, data=_as_point_cloud(message))
                except InputError as error:
                    if clouds not in warned:
                        warned.add(clouds)
                        log.warning("some or all sweeps give no cloud: %s", error)


def _as_point_cloud(sweep: Message) -> bytes:
    cloud = sensor_content(sweep)
    header = cloud.header.stamp.sec, cloud.header.stamp.nanosec, cloud.header.frame_id
    # The one byte of a datatype is padded to four, and so is written like the numbers around it.
    fields = [value for field in cloud.fields for value in (field.name, field.offset, field.datatype, 1)]
    layout = cloud.height, cloud.width, len(cloud.fields), *fields, False, cloud.point_step, cloud.row_step
    return to_cdr(*header, *layout, cloud.data.tobytes(), False)
