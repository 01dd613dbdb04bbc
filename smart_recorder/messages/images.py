"""Image messages as pictures. Each function raises ValueError, with the cause, for an image that it cannot read."""

import io
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from smart_recorder.messages.pixels import raw_pixels
from smart_recorder.messages.rvl import decode_rvl

IMAGE_TYPES = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
PNG_MAGIC = b"\x89PNG\r\n\x1a\n"

_DEPTH_HEADER = struct.Struct("<4xff")  # of compressedDepth: the scale and offset of inverse depth
_PLAIN_MODES = "L", "RGB", "RGBA", "I;16", "I;16B", "I", "F"


def _opened(data: bytes, name: str) -> Image.Image:
    try:
        picture = Image.open(io.BytesIO(data))
        picture.load()
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        raise ValueError(f"the format '{name}' cannot be read") from None
    return picture


def _is_compressed_depth(image: Any) -> bool:
    """The transport's oldest versions do not name themselves, and some drivers name it but send a bare PNG."""
    start = image.data[: _DEPTH_HEADER.size + len(PNG_MAGIC)].tobytes()
    return start.endswith(PNG_MAGIC) or ("compressedDepth" in image.format and not start.startswith(PNG_MAGIC))


def _depth(image: Any) -> NDArray[Any]:
    """16-bit depth is stored as it is. Depth in floats is stored as its inverse in 16 bits, with 0 for unknown."""
    data = image.data.tobytes()
    body = data[_DEPTH_HEADER.size :]
    if "rvl" in image.format and not body.startswith(PNG_MAGIC):
        stored = decode_rvl(body)
    else:
        stored = np.asarray(_opened(body, image.format)).astype(np.uint16)
    if not image.format.lstrip().startswith("32F"):
        return stored
    scale, offset = map(np.float32, _DEPTH_HEADER.unpack_from(data))
    with np.errstate(all="ignore"):
        return np.where(stored, scale / (stored.astype(np.float32) - offset), np.float32("nan"))


def file_format(image: Any) -> str | None:
    """Such as `jpeg`, if the message's data is a whole picture file."""
    if not hasattr(image, "format") or _is_compressed_depth(image):
        return None
    return str(_opened(image.data.tobytes(), image.format).format).lower()


def to_pixels(image: Any) -> NDArray[Any]:
    """The rows, columns and channels of an Image or CompressedImage. A Bayer image stays a grey mosaic."""
    if not hasattr(image, "format"):
        return raw_pixels(image)
    if _is_compressed_depth(image):
        return np.atleast_3d(_depth(image))
    picture = _opened(image.data.tobytes(), image.format)
    return np.atleast_3d(np.asarray(picture if picture.mode in _PLAIN_MODES else picture.convert("RGB")))


def preview(pixels: NDArray[Any]) -> Image.Image:
    """In 8-bit colour, from the first three channels. Values of any other type are scaled to fill that range."""
    shown = pixels[..., :3]
    if shown.dtype != np.uint8:
        with np.errstate(invalid="ignore"):  # a signalling NaN
            values = np.nan_to_num(shown.astype(float), posinf=0, neginf=0) / 2  # so that the span cannot overflow
        low, high = values.min(initial=0), values.max(initial=0)
        shown = ((values - low) / (high - low or 1) * 255).round().astype(np.uint8)
    if shown.shape[2] == 2:
        shown = np.dstack((shown, np.zeros_like(shown[..., 0])))
    return Image.fromarray(shown[..., 0] if shown.shape[2] == 1 else shown).convert("RGB")
