"""The pixels of an image that video can stand in for."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from smart_recorder.messages.images import to_pixels

_JPEG_MAGIC = b"\xff\xd8\xff"
_BAYER = re.compile(r"bayer_(rggb|bggr|gbrg|grbg)8")
_WIDE = re.compile(r"(16|32|64)[USF]|(mono|bayer_[rgb]{4}|rgba?|bgra?)16")
_MEASUREMENT = re.compile(r"depth|disparity|mask|label|segment", re.IGNORECASE)


def camera_pixels(topic: str, image: Any) -> NDArray[np.uint8]:
    """Rows, columns and 1 or 3 channels of an Image or CompressedImage. A ValueError says why there are none."""
    is_compressed = hasattr(image, "format")
    encoding = (image.format if is_compressed else image.encoding).strip()
    if _WIDE.match(encoding) or "compressedDepth" in encoding:
        raise ValueError(f"video would ruin '{encoding}', which is depth or has more than 8 bits")
    if is_compressed and image.data[:3].tobytes() != _JPEG_MAGIC:
        raise ValueError(f"it is compressed as '{encoding}', and its bytes are not JPEG")
    pixels = to_pixels(image)
    channels = pixels.shape[2]
    if pixels.dtype != np.uint8 or channels not in (1, 3, 4):
        raise ValueError(f"video would ruin '{encoding}', which is neither grey nor colour")
    if channels == 4 and pixels[..., 3].min() != pixels[..., 3].max():
        raise ValueError("video would lose its alpha channel")
    if channels == 1 and (bayer := _BAYER.match(encoding)):
        return _demosaiced(pixels[..., 0], bayer[1])
    if channels == 1 and (word := _MEASUREMENT.search("/".join(topic.removesuffix("/compressed").split("/")[-2:]))):
        raise ValueError(f"it has one channel and '{word[0]}' in its name, so its values may be measurements")
    return pixels[..., :3]


def _demosaiced(mosaic: NDArray[Any], pattern: str) -> NDArray[np.uint8]:
    """By bilinear interpolation. Mirroring at the edges keeps the pattern."""
    if min(mosaic.shape) < 2:
        raise ValueError("it is smaller than a Bayer pattern")
    planes = np.zeros((3, *mosaic.shape), np.uint16)
    for place, colour in enumerate(pattern):
        row, column = divmod(place, 2)
        planes["rgb".index(colour), row::2, column::2] = mosaic[row::2, column::2]
    red, green, blue = np.pad(planes, ((0, 0), (1, 1), (1, 1)), "reflect")

    def spread(plane: NDArray[Any]) -> Any:
        rows = plane[:-2] + 2 * plane[1:-1] + plane[2:]
        return rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]

    cross = 4 * green[1:-1, 1:-1] + green[:-2, 1:-1] + green[2:, 1:-1] + green[1:-1, :-2] + green[1:-1, 2:]
    return np.dstack([((fourfold + 2) >> 2).astype(np.uint8) for fourfold in (spread(red), cross, spread(blue))])
