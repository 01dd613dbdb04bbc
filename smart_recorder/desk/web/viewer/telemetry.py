"""The numbers of a clip's small topics, as lines to plot."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.core.errors import InputError
from smart_recorder.core.topics import NAMESPACE
from smart_recorder.messages.clouds import CLOUD_TYPE
from smart_recorder.messages.images import IMAGE_TYPES
from smart_recorder.messages.sensor_types import ros_type
from smart_recorder.messages.video.packets import is_video
from smart_recorder.previews.logs import log_channels
from smart_recorder.previews.signals import Floats
from smart_recorder.previews.units import with_unit
from smart_recorder.tables.topic import PUBLISH_TIME, TIME, TopicTable

_MAX_TOPICS, _MAX_LINES = 60, 40
_NOT_PLOTTED = CLOUD_TYPE, *IMAGE_TYPES, "tf2_msgs/msg/TFMessage", "sensor_msgs/msg/CameraInfo"


@dataclass(frozen=True)
class Plot:
    title: str
    times: NDArray[np.int64]
    lines: dict[str, Floats]


def plots(source: Storage, note: Callable[[str], None]) -> Iterator[Plot]:
    """Yields one for each topic with a number that changes. Arrays and stamps are left out."""
    logs = log_channels(source)
    channels = [
        channel
        for channel, count in source.counts.items()
        if count and not (channel.large or is_video(channel) or channel in logs or f"{NAMESPACE}/" in channel.topic)
        if ros_type(channel) not in _NOT_PLOTTED
    ]
    topics = sorted({channel.topic for channel in channels})
    if len(topics) > _MAX_TOPICS:
        note(f"Of {len(topics)} small topics, the first {_MAX_TOPICS} by name are plotted.")
    for topic in topics[:_MAX_TOPICS]:
        own = [channel for channel in channels if channel.topic == topic]
        try:
            table = TopicTable(source, own).table(source.batches(selecting(own)))
        except InputError as error:
            note(f"{topic} cannot be plotted: {error}.")
            continue
        lines = {}
        for name, column in zip(table.column_names, table.columns, strict=True):
            is_number = (
                pa.types.is_floating(column.type) or pa.types.is_integer(column.type) or column.type == pa.bool_()
            )
            if is_number and name not in (TIME, PUBLISH_TIME) and not name.startswith(("header.", "stamp.")):
                values = column.cast(pa.float64(), safe=False).to_numpy()
                if len(np.unique(values[np.isfinite(values)])) > 1:
                    lines[with_unit(name, name)] = values
        if len(lines) > _MAX_LINES:
            note(f"Of {topic}, the first {_MAX_LINES} fields that change are plotted.")
        if lines:
            yield Plot(topic, table[TIME].to_numpy(), dict(list(lines.items())[:_MAX_LINES]))
