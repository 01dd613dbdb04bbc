"""Encodes an image message as a picture file, without losing any of its values."""

import io
import struct
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from smart_recorder.messages.images import PNG_MAGIC, file_format, preview, to_pixels

_PNG_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}  # by the number of channels
_SUBTRACT_LEFT = 1  # PNG's filter of that name


def _png(pixels: NDArray[Any]) -> bytes:
    """Pillow cannot write 16-bit colour, and takes several times as long for the rest."""
    height, width, channels = pixels.shape
    rows = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).reshape(height, -1).view(np.uint8)
    step, filtered = channels * pixels.itemsize, np.empty((height, 1 + rows.shape[1]), np.uint8)
    filtered[:, 0], filtered[:, 1:] = _SUBTRACT_LEFT, rows
    filtered[:, 1 + step :] -= rows[:, :-step]
    deflate = zlib.compressobj(1, strategy=zlib.Z_RLE)
    chunks = (
        b"IHDR" + struct.pack(">IIBB3x", width, height, 8 * pixels.itemsize, _PNG_COLOUR_TYPES[channels]),
        b"IDAT" + deflate.compress(filtered.data) + deflate.flush(),
        b"IEND",
    )
    return PNG_MAGIC + b"".join(struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)


def _saved(picture: Image.Image, kind: str) -> bytes:
    picture.save(file := io.BytesIO(), kind)
    return file.getvalue()


def _npy(values: NDArray[Any]) -> bytes:
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def picture_files(image: Any) -> dict[str, bytes]:
    """By suffix, the picture first. Values that no picture format holds go into `npy` too. Raises ValueError."""
    if kind := file_format(image):  # it came compressed, and is not compressed again
        return {kind: image.data.tobytes()}
    pixels = to_pixels(image)
    channels = pixels.shape[2]
    if pixels.dtype in (np.uint8, np.uint16) and channels in _PNG_COLOUR_TYPES:
        return {"png": _png(pixels)}
    if channels == 1 and (np.can_cast(pixels.dtype, np.int32) or pixels.dtype.kind == "f"):
        plane = pixels[..., 0]
        with np.errstate(over="ignore", invalid="ignore"):
            tiff = _saved(Image.fromarray(plane.astype("f4" if plane.dtype.kind == "f" else "i4")), "tiff")
        return {"tiff": tiff, "npy": _npy(plane)} if pixels.dtype == np.float64 else {"tiff": tiff}
    return {"png": _saved(preview(pixels), "png"), "npy": _npy(pixels)}
