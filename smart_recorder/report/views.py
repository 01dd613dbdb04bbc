"""What the lidar and the camera saw at a moment, as small pictures."""

import base64
import io
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from smart_recorder.bags.storage import Storage
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Message
from smart_recorder.core.units import SECOND
from smart_recorder.messages.clouds import CLOUD_TYPE, finite_points
from smart_recorder.messages.images import IMAGE_TYPES, preview, to_pixels
from smart_recorder.sources.sensors import sensor_content, sensor_messages, topics_of, unsupported_topics

_SIDE, _CAMERA_SIDE = 400, 480
_REACHES = 2, 5, 10, 20, 30, 50, 80
_BACKGROUND, _RING, _VEHICLE = 0, 1, 2
_PALETTE = [
    (13, 19, 28),
    (44, 56, 72),
    (255, 110, 70),
    (62, 120, 190),
    (70, 175, 190),
    (120, 210, 150),
    (245, 225, 110),
]


class View(NamedTuple):
    """Without an `address`, the caption says what is not shown, and why."""

    caption: str
    address: str = ""


def views(source: Storage, time: int) -> list[View]:
    """One cloud and one image, and the name of each that was tried before them."""
    found = []
    for types, draw in _DRAWERS.items():
        for topic in sorted(topics_of(source, *types), key=lambda name: ("radar" in name or "depth" in name, name)):
            spans = ((time - reach, time + reach) for reach in (SECOND // 8, SECOND))
            if near := next(filter(None, (list(sensor_messages(source, topic, types, *span)) for span in spans)), None):
                found.append(_view(topic, min(near, key=lambda message: abs(message.time - time)), draw))
            else:
                found.append(View(f"{topic} has no message within 1 s"))
            if found[-1].address:
                break
    return found


def unshown(source: Storage) -> Iterator[str]:
    """Names each topic of clouds or images whose first message cannot be drawn, whether or not an event needs it."""
    yield from unsupported_topics(source)
    for types, draw in _DRAWERS.items():
        for topic in topics_of(source, *types):
            first = next(sensor_messages(source, topic, types), None)
            if first and not (view := _view(topic, first, draw)).address:
                yield view.caption


def _view(topic: str, message: Message, draw: Callable[[str, Any], View]) -> View:
    try:
        return draw(topic, sensor_content(message))
    except (InputError, ValueError) as error:
        return View(f"a message of {topic} cannot be shown: {error}")


def _address(picture: Image.Image, kind: str) -> str:
    picture.save(data := io.BytesIO(), kind, quality=72)
    return f"data:image/{kind};base64,{base64.b64encode(data.getvalue()).decode()}"


def _from_above(topic: str, cloud: Any) -> View:
    points = finite_points(cloud)
    x, y, z = (points[axis].astype(float) for axis in "xyz")
    if not len(x):
        raise ValueError("the cloud is empty")
    reach = next((reach for reach in _REACHES if reach >= np.quantile(np.hypot(x, y), 0.9)), _REACHES[-1])
    picture = Image.new("P", (_SIDE, _SIDE), _BACKGROUND)
    for inset in (0, _SIDE // 4):
        ImageDraw.Draw(picture).ellipse((inset, inset, _SIDE - 1 - inset, _SIDE - 1 - inset), outline=_RING)
    inside = (np.abs(x) < reach) & (np.abs(y) < reach)
    rows, columns = (((reach - axis[inside]) / (2 * reach) * _SIDE).astype(int).clip(0, _SIDE - 1) for axis in (x, y))
    pixels, ground = np.array(picture), np.quantile(z, 0.05)
    np.maximum.at(pixels, (rows, columns), (3 + np.digitize(z[inside] - ground, (0.3, 1.0, 2.2))).astype(np.uint8))
    picture = Image.frombytes("P", picture.size, pixels.tobytes())
    picture.putpalette([part for colour in _PALETTE for part in colour])
    middle = _SIDE // 2
    ImageDraw.Draw(picture).polygon(
        [(middle, middle - 7), (middle - 5, middle + 6), (middle + 5, middle + 6)], _VEHICLE
    )
    return View(
        f"{topic} from above, coloured by height. x is up; rings at {reach / 2:g} and {reach} m",
        _address(picture, "png"),
    )


def _camera(topic: str, image: Any) -> View:
    picture = preview(to_pixels(image))
    picture.thumbnail((_CAMERA_SIDE, _CAMERA_SIDE))
    return View(topic, _address(picture, "jpeg"))


_DRAWERS: dict[tuple[str, ...], Callable[[str, Any], View]] = {(CLOUD_TYPE,): _from_above, IMAGE_TYPES: _camera}
