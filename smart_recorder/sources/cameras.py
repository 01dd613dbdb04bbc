"""How the topics of one camera are named. Its CameraInfo lies beside its raw image, and each transport below that."""

import posixpath
import re
from collections.abc import Collection

_TRANSPORT = re.compile(r".*compressed.*|h26[45]|hevc|vp[89]|av1|ffmpeg|foxglove|theora", re.IGNORECASE)


def is_transport(topic: str) -> bool:
    return bool(_TRANSPORT.fullmatch(posixpath.basename(topic)))


def base_topic(topic: str, info_topics: Collection[str]) -> str:
    """Without the transports at its end, as `/camera/image` is for `/camera/image/compressed/h264`."""
    folders = {"/", *map(posixpath.dirname, info_topics)}
    while is_transport(topic) and posixpath.dirname(topic) not in folders:
        topic = posixpath.dirname(topic)
    return topic


def info_topic(image_topic: str, info_topics: Collection[str]) -> str | None:
    folder = posixpath.dirname(base_topic(image_topic, info_topics))
    return next((topic for topic in info_topics if posixpath.dirname(topic) == folder), None)
