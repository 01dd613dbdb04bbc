"""Writes an image message as a picture file, without losing any of its values."""

import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from smart_recorder.messages.images import PNG_MAGIC, file_format, preview, to_pixels

_PNG_COLOUR_TYPES = {3: 2, 4: 6}  # by the number of channels


def _png(pixels: NDArray[Any]) -> bytes:
    """Pillow cannot write 16-bit colour."""
    height, width, channels = pixels.shape
    rows = np.ascontiguousarray(pixels, ">u2").reshape(height, -1).view(np.uint8)
    chunks = (
        b"IHDR" + struct.pack(">IIBB3x", width, height, 16, _PNG_COLOUR_TYPES[channels]),
        b"IDAT" + zlib.compress(np.pad(rows, ((0, 0), (1, 0))).tobytes(), 1),  # each row starts with filter 0
        b"IEND",
    )
    return PNG_MAGIC + b"".join(struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)


def write_picture(folder: Path, stem: str, image: Any) -> str:
    """Returns the file's name, or raises ValueError. Values that no picture format holds go into `stem.npy` too."""
    if kind := file_format(image):  # it came compressed, and is not compressed again
        (path := folder / f"{stem}.{kind}").write_bytes(image.data.tobytes())
        return path.name
    pixels, path = to_pixels(image), folder / f"{stem}.png"
    channels = pixels.shape[2]
    if pixels.dtype == np.uint16 and channels in (3, 4):
        path.write_bytes(_png(pixels))
    elif pixels.dtype in (np.uint8, np.uint16) and channels in (1, 3, 4):
        Image.fromarray(pixels[..., 0] if channels == 1 else pixels).save(path, compress_level=1)
    elif channels == 1 and (np.can_cast(pixels.dtype, np.int32) or pixels.dtype.kind == "f"):
        plane = pixels[..., 0]
        with np.errstate(over="ignore", invalid="ignore"):
            Image.fromarray(plane.astype("f4" if plane.dtype.kind == "f" else "i4")).save(
                path := path.with_suffix(".tiff")
            )
        if pixels.dtype == np.float64:
            np.save(path.with_suffix(".npy"), plane)
    else:
        preview(pixels).save(path, compress_level=1)
        np.save(path.with_suffix(".npy"), pixels)
    return path.name
