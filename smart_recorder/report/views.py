"""What the lidar and the camera saw at a moment, as small pictures."""

import base64
import contextlib
import io
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from smart_recorder.bags.storage import Storage
from smart_recorder.core.errors import InputError
from smart_recorder.core.units import SECOND
from smart_recorder.messages.clouds import CLOUD_TYPE, finite_points
from smart_recorder.messages.images import IMAGE_TYPES, to_picture
from smart_recorder.sources.recorded import decoded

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
    caption: str
    address: str


def views(source: Storage, time: int) -> list[View]:
    found = []
    for types, draw in (((CLOUD_TYPE,), _from_above), (IMAGE_TYPES, _camera)):
        topics = {channel.topic for channel in source.counts if channel.type in types}
        for topic in sorted(topics, key=lambda name: ("radar" in name or "depth" in name, name)):
            spans = ((time - reach, time + reach) for reach in (SECOND // 8, SECOND))
            near = next(filter(None, (list(decoded(source, topic, *span)) for span in spans)), None)
            with contextlib.suppress(InputError, ValueError):
                if near:
                    found.append(draw(topic, min(near, key=lambda item: abs(item[0] - time))[1]))
                    break
    return found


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
    picture = to_picture(image)
    if picture.mode in ("I;16", "I", "F"):
        depth = np.nan_to_num(np.asarray(picture, float), posinf=0, neginf=0)
        picture = Image.fromarray((255 * depth / (depth.max() or 1)).clip(0, 255).astype(np.uint8))
    picture = picture.convert("RGB")
    picture.thumbnail((_CAMERA_SIDE, _CAMERA_SIDE))
    return View(topic, _address(picture, "jpeg"))
