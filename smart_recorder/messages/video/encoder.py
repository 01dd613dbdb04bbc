"""Encodes pictures as H.264 in the form that Foxglove asks for.

That is Annex B with no B-frames, one packet for each picture, and the parameter sets with every key frame.
"""

import re
from fractions import Fraction
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from smart_recorder.core.errors import InputError, describe
from smart_recorder.core.extras import require
from smart_recorder.messages.video.bitstreams import nal_units

# Encoders spend fewer bits on a frame that is shown for less time. A fixed rate makes `quality` mean the same for all.
_NOMINAL_RATE = 10
_MAX_KEY_FRAME_DISTANCE = 250
_OPTIONS = {
    "libx264": "crf={quality} preset=veryfast tune=zerolatency forced-idr=1",
    "h264_nvenc": "rc=vbr cq={quality} b=0 delay=0 zerolatency=1 forced-idr=1",
    "h264_qsv": "global_quality={quality} async_depth=1 forced_idr=1",
    "h264_amf": "rc=cqp qp_i={quality} qp_p={quality} forced_idr=1",
}
_OTHER_OPTIONS = "qmin={quality} qmax={quality} b=50M"
_SHARED_OPTIONS = f"bf=0 g={_MAX_KEY_FRAME_DISTANCE} colorspace=smpte170m color_range=tv"

START_CODE = b"\0\0\0\1"
_IDR, _SPS, _PPS = 5, 7, 8
# H.264 in 4:2:0 has only even sizes, and no grey. An SEI message under this UUID gives the picture's true shape.
_SHAPE_UUID = bytes.fromhex("8c1f6e52d7a94b3fa4e1539b27c6f08d")
_SHAPE = re.compile(re.escape(_SHAPE_UUID) + rb"(\d{1,5})x(\d{1,5})x([13])\x80")


class EncodedFrame(NamedTuple):
    number: int
    data: bytes
    is_key: bool


def load_av(purpose: str) -> ModuleType:
    return require("av", extra="video", purpose=purpose)


class VideoEncoder:
    """`quality` is a quantizer such as x264's CRF, so lower is better."""

    def __init__(self, name: str = "libx264", quality: int = 23) -> None:
        self._av = load_av("encoding video")
        self._name = name
        options = f"{_SHARED_OPTIONS} {_OPTIONS.get(name, _OTHER_OPTIONS)}".format(quality=quality)
        self._options = dict(option.split("=") for option in options.split())
        self._reformatter = self._av.video.reformatter.VideoReformatter()
        self._context: Any = None
        self._shape: tuple[int, ...] = ()
        self._parameter_sets: list[bytes] = []

    def encode(self, pixels: NDArray[np.uint8], number: int, *, key: bool = False) -> list[EncodedFrame]:
        """Takes rows, columns and 1 or 3 channels, of any size. The numbers must rise.

        Returns the frames that are ready, in order. libx264 gives each at once, but hardware may hold some back.
        After a ValueError those are lost, and the next picture is a key frame.
        """
        try:
            ready = self.flush() if pixels.shape != self._shape else []
            height, width, channels = self._shape = pixels.shape
            padded = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 3 - channels)), "edge")
            self._context = self._context or self._open(*padded.shape[:2])
            frame = self._av.VideoFrame.from_ndarray(padded, format="rgb24")
            frame = self._reformatter.reformat(frame, format=self._context.pix_fmt, interpolation="AREA")
            frame.pts = number
            if key:
                frame.pict_type = self._av.video.frame.PictureType.I
            return ready + [self._finished(packet) for packet in self._context.encode(frame)]
        except (self._av.FFmpegError, ValueError) as error:
            self._context = None
            height, width = pixels.shape[:2]
            raise ValueError(f"{self._name} cannot encode {width}x{height}: {describe(error)}") from None

    def flush(self) -> list[EncodedFrame]:
        """The frames that were held back, as far as they can be had. The next picture is a key frame."""
        context, self._context = self._context, None
        try:
            return [self._finished(packet) for packet in context.encode(None)] if context else []
        except self._av.FFmpegError:
            return []

    def _open(self, height: int, width: int) -> Any:
        context = self._av.CodecContext.create(self._name, "w")
        formats = [known.name for known in context.codec.video_formats or ()]
        context.pix_fmt = "nv12" if "nv12" in formats and "yuv420p" not in formats else "yuv420p"
        context.width, context.height = width, height
        context.time_base, context.framerate = Fraction(1, _NOMINAL_RATE), Fraction(_NOMINAL_RATE)
        context.thread_count = 1  # a robot has other work, and the bytes then do not depend on its number of cores
        context.options = dict(self._options)
        context.open()
        self._parameter_sets = []
        return context

    def _finished(self, packet: Any) -> EncodedFrame:
        units = list(nal_units(bytes(packet)))
        sets = [unit for unit in units if unit[0] & 31 in (_SPS, _PPS)]
        self._parameter_sets = sets or self._parameter_sets
        picture = next((place for place, unit in enumerate(units) if unit[0] & 31 == _IDR), None)
        if picture is not None:
            units[picture:picture] = [*(() if sets else self._parameter_sets), _shape_message(*self._shape)]
        return EncodedFrame(packet.pts, b"".join(START_CODE + unit for unit in units), picture is not None)


def _shape_message(height: int, width: int, channels: int) -> bytes:
    payload = _SHAPE_UUID + b"%dx%dx%d" % (height, width, channels)
    return b"\x06\x05" + bytes([len(payload)]) + payload + b"\x80"


def stated_shape(key_frame: bytes) -> tuple[int, ...] | None:
    """The rows, columns and channels of the picture that was encoded, if this encoder made the key frame."""
    found = _SHAPE.search(key_frame)
    return tuple(map(int, found.groups())) if found else None


def check_encoder(name: str, quality: int) -> None:
    """Raises InputError unless it works here. FFmpeg also lists the encoders whose hardware is absent."""
    av = load_av("output.video")
    h264 = av.Codec("h264", "r").id

    def writes_h264(candidate: str) -> bool:
        try:
            return bool(av.Codec(candidate, "w").id == h264)
        except ValueError:
            return False

    if not writes_h264(name):
        known = ", ".join(sorted(filter(writes_h264, av.codecs_available - {"h264"}))) or "none"
        raise InputError(f"output.video: PyAV has no H.264 encoder '{name}'; it has {known}")
    encoder, grey = VideoEncoder(name, quality), np.full((240, 320, 3), 128, np.uint8)
    try:
        frames = [frame for number in range(4) for frame in encoder.encode(grey, number, key=number == 2)]
    except ValueError as error:
        raise InputError(f"output.video: the encoder does not work on this machine: {error}") from None
    frames += encoder.flush()
    if [frame.number for frame in frames] != [0, 1, 2, 3] or not (frames[0].is_key and frames[2].is_key):
        raise InputError(f"output.video: the encoder {name} does not give frames in order with key frames on request")
