"""The pictures of the report, which are part of its page."""

import base64
import io
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from PIL import Image

from smart_recorder.core.errors import InputError
from smart_recorder.previews.views import DRAWERS, Content, Views
from smart_recorder.sources.sensors import sensor_content, sensor_messages, unsupported_topics


class View(NamedTuple):
    """Without an `address`, the caption says what is not shown, and why."""

    caption: str
    address: str = ""


class ReportViews(Views):
    """Adds a caption and a data URL to each picture, and says what cannot be shown."""

    def at(self, time: int) -> list[View]:
        """One cloud and one image, and the name of each that was tried before them."""
        found = []
        for types in DRAWERS:
            for topic in self._ranked(types):
                content = self._nearest(topic, types, time)
                found.append(_view(topic, content, types) if content else View(f"{topic} has no message within 1 s"))
                if found[-1].address:
                    break
        return found

    def unshown(self) -> Iterator[str]:
        """Names each topic of clouds or images whose start cannot be drawn, whether or not an event needs it."""
        yield from unsupported_topics(self._source)
        for types in DRAWERS:
            for topic in self._topics(types):
                if (content := self._first(topic, types)) and not (view := _view(topic, content, types)).address:
                    yield view.caption

    def _first(self, topic: str, types: tuple[str, ...]) -> Content | None:
        if track := self._tracks.get(topic):
            return partial(track.image, track.first_key_frame())
        first = next(sensor_messages(self._source, topic, types), None)
        return partial(sensor_content, first) if first else None


def _view(topic: str, content: Content, types: tuple[str, ...]) -> View:
    try:
        caption, picture = DRAWERS[types](topic, content())
        return View(caption, _address(picture))
    except (InputError, ValueError) as error:
        return View(f"a message of {topic} cannot be shown: {error}")


def _address(picture: Image.Image) -> str:
    kind = "png" if picture.mode == "P" else "jpeg"
    picture.save(data := io.BytesIO(), kind, quality=72)
    return f"data:image/{kind};base64,{base64.b64encode(data.getvalue()).decode()}"
