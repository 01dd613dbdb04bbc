"""Image messages as pictures."""

import io
import re
from typing import Any

import numpy as np
from PIL import Image

IMAGE_TYPES = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"

_RAW_MODES = {
    "rgb8": ("RGB", "RGB"),
    "bgr8": ("RGB", "BGR"),
    "8UC3": ("RGB", "BGR"),
    "rgba8": ("RGBA", "RGBA"),
    "bgra8": ("RGBA", "BGRA"),
    "mono8": ("L", "L"),
    "8UC1": ("L", "L"),
    "mono16": ("I;16", "I;16"),
    "16UC1": ("I;16", "I;16"),
    "32FC1": ("F", "F;32F"),
}
_YUV_ORDERS = {"yuv422": (1, 0, 2), "uyvy": (1, 0, 2), "yuv422_yuy2": (0, 1, 3), "yuyv": (0, 1, 3)}


def to_picture(image: Any) -> Image.Image:
    """Converts a decoded Image or CompressedImage, or raises ValueError. A Bayer image stays a grey mosaic."""
    if hasattr(image, "format"):
        try:
            picture = Image.open(io.BytesIO(image.data.tobytes()))
            picture.load()
        except (OSError, Image.DecompressionBombError):
            raise ValueError(f"the format '{image.format}' cannot be read") from None
        return picture
    if not image.width * image.height:
        raise ValueError("the image is empty")
    if image.encoding in _YUV_ORDERS:
        luma, blue, red = _YUV_ORDERS[image.encoding]
        rows = image.data.reshape(image.height, -1)[:, : 2 * image.width]
        planes = rows[:, luma::2], rows[:, blue::4].repeat(2, axis=1), rows[:, red::4].repeat(2, axis=1)
        return Image.frombytes("YCbCr", (image.width, image.height), np.dstack(planes).tobytes()).convert("RGB")
    encoding = re.sub(r"^bayer_[rgb]{4}", "mono", image.encoding)
    if encoding not in _RAW_MODES:
        raise ValueError(f"the encoding '{image.encoding}' is not supported")
    mode, layout = _RAW_MODES[encoding]
    layout = {"I;16": "I;16B", "F;32F": "F;32BF"}.get(layout, layout) if image.is_bigendian else layout
    return Image.frombytes(mode, (image.width, image.height), image.data.tobytes(), "raw", layout, image.step)
