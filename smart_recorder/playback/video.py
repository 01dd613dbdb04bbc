"""Adds raw images to the video that is played, since rviz and most nodes cannot read that."""

import logging
from collections.abc import Collection, Iterable, Iterator

from smart_recorder.bags.storage import Storage
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.topics import absolute_topic
from smart_recorder.messages.video.decoder import DecodedFrame, VideoDecoder, image_channel
from smart_recorder.messages.video.lossy import lossy_topics
from smart_recorder.messages.video.packets import video_packet
from smart_recorder.sources.cameras import base_topic, is_transport
from smart_recorder.sources.sensors import topics_of
from smart_recorder.sources.video import video_channels

log = logging.getLogger(__name__)


class VideoImages:
    """`channels` gives the channel of the images for each of video. `notes` has a sentence for each video topic."""

    def __init__(self, source: Storage, chosen: Collection[Channel]) -> None:
        videos = video_channels(source)
        names = _image_topics(source, videos)
        # Frames that stayed exact share the topic, and so its QoS.
        recorded = {absolute_topic(c.topic): c for c in source.counts if c.serialization == "cdr"}
        self.channels = {
            c: recorded.get(names[c.topic]) or image_channel(names[c.topic]) for c in videos if c in chosen
        }
        topics = sorted({channel.topic for channel in self.channels})
        self.notes = [f"the video on {topic} is played as images on {names[topic]}" for topic in topics]
        self._warned: set[str] = set()
        try:
            if topics:
                VideoDecoder()
        except InputError as error:
            self.channels, self.notes = {}, [f"{topic} is not played as images: {error}" for topic in topics]

    def with_images(self, messages: Iterable[Message], start: int) -> Iterator[Message]:
        """Of the frames that lead in to `start`, only the newest becomes an image."""
        decoders = {images: VideoDecoder() for images in self.channels.values()}
        newest: dict[Channel, DecodedFrame] = {}
        time = start

        def as_images(images: Channel, frames: Iterable[DecodedFrame], time: int) -> Iterator[Message]:
            for frame in frames:
                yield Message(images, time, frame.as_image(), time)

        def end_lead_in() -> Iterator[Message]:
            while newest:
                images, frame = newest.popitem()
                yield from as_images(images, [frame], start)

        for number, message in enumerate(messages):
            if (time := message.time) > start and newest:
                yield from end_lead_in()
            if message.channel.serialization == "cdr":
                yield message
            if (images := self.channels.get(message.channel)) and (packet := video_packet(message)):
                frames = decoders[images].decode(packet, number)
                if time > start:
                    yield from as_images(images, frames, time)
                elif frames:
                    newest[images] = frames[-1]
                if decoders[images].fault:
                    self._warn(message.channel.topic, decoders[images].fault)
        yield from end_lead_in()
        for images, decoder in decoders.items():
            yield from as_images(images, decoder.flush(), time)

    def _warn(self, topic: str, cause: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            log.warning("some or all frames of %s give no image: %s", topic, cause)


def _image_topics(source: Storage, videos: Iterable[Channel]) -> dict[str, str]:
    """Beside the camera's CameraInfo, where subscribers look for that. Our own video goes back to its raw topic."""
    infos, lossy = topics_of(source, "sensor_msgs/msg/CameraInfo"), lossy_topics(source.counts)
    types = {absolute_topic(channel.topic): channel.canonical_type for channel in source.counts}
    names: dict[str, str] = {}
    for topic in sorted({channel.topic for channel in videos}):
        original = absolute_topic(lossy[topic].source) if topic in lossy else ""
        name = base_topic(original or absolute_topic(topic), infos)
        if (
            name != original
            or types.get(name, "sensor_msgs/msg/Image") != "sensor_msgs/msg/Image"
            or is_transport(name)
        ):
            name += "_decoded" * is_transport(name)
            while name in types or name in names.values():
                name += "_decoded"
        names[topic] = name
    return names
