"""Decodes a topic's video, in any codec that FFmpeg knows, into raw images."""

import re
from typing import Any, NamedTuple

from smart_recorder.core.errors import raise_if_out_of_memory
from smart_recorder.core.model import Channel
from smart_recorder.core.units import SECOND
from smart_recorder.messages.cdr_writer import to_cdr
from smart_recorder.messages.definitions import with_definition
from smart_recorder.messages.video.bitstreams import PARSERS, Picture, nal_units
from smart_recorder.messages.video.encoder import START_CODE, load_av, stated_shape
from smart_recorder.messages.video.packets import VideoPacket

MAX_DELAY = 32  # the most pictures that a decoder holds back

_DECODERS = {"h265": "hevc", "av1": "libdav1d"}  # FFmpeg's own AV1 decoder needs hardware
_MAX_PIXELS = 1 << 27


class DecodedFrame(NamedTuple):
    """`number` came with its packet. `shape` is the picture's before it was padded, if that is known."""

    number: int
    packet: VideoPacket
    shape: tuple[int, ...] | None
    frame: Any = None

    def as_image(self) -> bytes:
        """A serialized sensor_msgs/Image."""
        pixels = self.frame.to_ndarray(format="rgb24")
        if self.shape and all(0 <= pixels.shape[axis] - self.shape[axis] <= 1 for axis in (0, 1)):
            pixels = pixels[: self.shape[0], : self.shape[1], : self.shape[2]]
        height, width, channels = pixels.shape
        header = *divmod(self.packet.stamp, SECOND), self.packet.frame_id
        return to_cdr(
            *header, height, width, "rgb8" if channels == 3 else "mono8", False, width * channels, pixels.tobytes()
        )


def image_channel(topic: str) -> Channel:
    return with_definition(Channel(topic, "sensor_msgs/msg/Image", large=True))


def can_start_at(packet: VideoPacket) -> bool:
    return packet.is_key_frame or packet.contents.recovery is not None


class VideoDecoder:
    """Gives frames in the order in which they are shown. `fault` says why a packet last gave none."""

    def __init__(self, headers: dict[tuple[int, int], bytes] | None = None, *, is_sliced: bool = False) -> None:
        """`headers` are the codec's, from before the first packet. Raises InputError without PyAV."""
        self._av = load_av("decoding video")
        self.fault = ""
        self._headers = dict(headers or {})
        self._codec = ""
        self._context: Any = None
        self._shape: tuple[int, ...] | None = None
        self._sent: dict[int, DecodedFrame] = {}
        self._last: Any = None
        self._unsent: tuple[int, VideoPacket, bytearray] | None = None
        self._unrecovered = 0  # how many more pictures are wrong, after a start without a key frame
        self._is_sliced = is_sliced  # whether a picture may go on in further packets

    def decode(self, packet: VideoPacket, number: int) -> list[DecodedFrame]:
        """The numbers must rise."""
        frames, contents = [], packet.contents
        if self._codec and packet.codec != self._codec:
            frames, self._headers = self.flush(), {}
        self._codec = packet.codec
        if contents.picture == Picture.PART:
            self._is_sliced = True
            if self._unsent:
                self._unsent[2].extend(packet.data if contents.starts_midway else self._plain(packet))
            return frames
        if contents.starts_midway:  # it holds pieces of two pictures, so neither has a message or a stamp of its own
            self._is_sliced, self._unsent = True, None
            frames += self.flush()
            self.fault = "its messages do not begin and end where its pictures do"
            return frames
        frames += self._send()
        self._headers |= contents.headers
        if contents.picture == Picture.NONE:
            return frames
        is_first = self._context is None
        if is_first and packet.codec in PARSERS and not can_start_at(packet):
            self.fault = self.fault or "no key frame comes before it"
        elif not is_first or self._open():
            self._unrecovered = (contents.recovery or 0) if is_first else self._unrecovered
            lacks_headers = is_first or (can_start_at(packet) and not contents.headers)
            self._unsent = number, packet, bytearray(self._in_band_headers() * lacks_headers + self._plain(packet))
        return frames if is_first or self._is_sliced else frames + self._send()

    def flush(self) -> list[DecodedFrame]:
        """The frames that were held back. Decoding then starts again at a key frame."""
        frames = self._send() + (self._receive(None) if self._context else [])
        self._context, self._sent = None, {}
        return frames

    def _open(self) -> bool:
        name = re.split(r"[^\w-]", self._codec.strip().lower())[0]
        try:
            context = self._av.CodecContext.create(_DECODERS.get(name, name), "r")
        except ValueError:
            context = None
        if context is None or context.type != "video":
            self.fault = f"PyAV has no decoder for '{self._codec[:40]}'"
            return False
        context.thread_count, context.options = 1, {"max_pixels": str(_MAX_PIXELS)}  # more threads delay each frame
        if name == "theora":
            context.extradata = b"".join(len(h).to_bytes(4, "big")[2:] + h for _, h in sorted(self._headers.items()))
        self._context = context
        return True

    def _in_band_headers(self) -> bytes:
        prefix = {"h264": START_CODE, "h265": START_CODE, "av1": b""}.get(self._codec)
        return b"" if prefix is None else b"".join(prefix + header for _, header in sorted(self._headers.items()))

    def _plain(self, packet: VideoPacket) -> bytes:
        """With start codes, where the sender put lengths."""
        is_nal_stream = packet.codec in ("h264", "h265")
        return b"".join(START_CODE + unit for unit in nal_units(packet.data)) if is_nal_stream else packet.data

    def _send(self) -> list[DecodedFrame]:
        if not self._unsent:
            return []
        (number, packet, data), self._unsent = self._unsent, None
        if packet.is_key_frame:
            self._shape, self._unrecovered = stated_shape(packet.data), 0
        if not data:  # it would tell FFmpeg that the stream has ended; in Theora it repeats the picture
            is_repeat = self._last is not None and packet.codec == "theora"
            return [DecodedFrame(number, packet, None, self._last)] if is_repeat else []
        if self._unrecovered > 0:
            self._unrecovered -= packet.contents.is_reference
        else:
            self._sent[number] = DecodedFrame(number, packet, self._shape)
        if len(self._sent) > MAX_DELAY:
            del self._sent[next(iter(self._sent))]
        coded = self._av.Packet(bytes(data))
        coded.pts = number
        return self._receive(coded)

    def _receive(self, coded: Any) -> list[DecodedFrame]:
        try:
            frames = self._context.decode(coded)
        except self._av.FFmpegError as error:
            raise_if_out_of_memory(error)
            self.fault = f"FFmpeg says: {error.strerror}"
            return []
        self._last = frames[-1] if frames else self._last
        return [self._sent.pop(frame.pts)._replace(frame=frame) for frame in frames if frame.pts in self._sent]
