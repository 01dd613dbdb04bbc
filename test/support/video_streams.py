"""Real encoders' streams of tiny pictures, each encoded once, and the messages that carry them."""

import struct
from fractions import Fraction
from functools import cache

import numpy as np
import pytest

from smart_recorder.core.model import Channel

FRAMES, GOP, SIDE = 120, 20, 64
_X264 = f"keyint={GOP}:min-keyint={GOP}:scenecut=0:threads=1"
_X265 = f"keyint={GOP}:min-keyint={GOP}:scenecut=0:log-level=none:pools=none:frame-threads=1:info=0"
# By name: the codec, the encoder and its options.
STREAMS = {
    "h264": ("h264", "libx264", {"x264-params": f"{_X264}:bframes=0"}),
    "h264_open": ("h264", "libx264", {"x264-params": f"{_X264}:bframes=2:b-adapt=0:open-gop=1"}),
    "h264_refresh": ("h264", "libx264", {"x264-params": f"{_X264}:bframes=0:intra-refresh=1:ref=1"}),
    "h264_once": ("h264", "libx264", {"x264-params": f"{_X264}:bframes=0", "flags": "+global_header"}),
    "h265": ("h265", "libx265", {"x265-params": f"{_X265}:bframes=0"}),
    "h265_open": ("h265", "libx265", {"x265-params": f"{_X265}:bframes=2:b-adapt=0:open-gop=1"}),
    "h265_once": ("h265", "libx265", {"x265-params": f"{_X265}:bframes=0", "flags": "+global_header"}),
    "vp8": ("vp8", "libvpx", {"g": str(GOP), "keyint_min": str(GOP)}),
    "vp9": ("vp9", "libvpx-vp9", {"g": str(GOP), "keyint_min": str(GOP), "cpu-used": "8"}),
    "av1": ("av1", "libsvtav1", {"g": str(GOP), "preset": "12", "svtav1-params": "lp=1"}),
}
_DECODERS = {"h265": "hevc", "av1": "libdav1d"}


@cache
def encoded(name):
    """Each packet, and whether the encoder calls it a key frame. Headers that are sent once are in the first."""
    av = pytest.importorskip("av")
    _, encoder, options = STREAMS[name]
    if encoder not in av.codecs_available:
        pytest.skip(f"PyAV has no {encoder}")
    context = av.CodecContext.create(encoder, "w")
    context.width = context.height = SIDE
    context.pix_fmt, context.time_base, context.framerate, context.options = "yuv420p", Fraction(1, 10), 10, options
    scene, packets = np.random.default_rng(0).integers(0, 256, (8, 64, 3), np.uint8).repeat(8, 0).repeat(8, 1), []
    for number in range(FRAMES):
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(scene[:, number : number + SIDE]), "rgb24")
        frame.pts = number
        packets += context.encode(frame)
    stream = [(bytes(packet), packet.is_keyframe) for packet in (*packets, *context.encode(None))]
    if name.endswith("_once"):
        stream[0] = bytes(context.extradata) + stream[0][0], True
    return stream


def pictures(codec, packets):
    """What FFmpeg makes of (number, packet): the pixels of each packet that gives a picture, by its number."""
    av = pytest.importorskip("av")
    context, frames = av.CodecContext.create(_DECODERS.get(codec, codec), "r"), []
    context.thread_count = 1
    for number, data in packets:
        packet = av.Packet(data)
        packet.pts = number
        try:
            frames += context.decode(packet)
        except av.error.FFmpegError:
            continue
    return {frame.pts: frame.to_ndarray().tobytes() for frame in (*frames, *context.decode(None))}


_LINE = "=" * 80
_USED = (
    f"\n{_LINE}\nMSG: std_msgs/Header\nbuiltin_interfaces/Time stamp\nstring frame_id"
    f"\n{_LINE}\nMSG: builtin_interfaces/Time\nint32 sec\nuint32 nanosec\n"
)
_HEADER, _FFMPEG = "std_msgs/Header header,", "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
CARRIERS = {
    "foxglove": (
        "foxglove_msgs/msg/CompressedVideo",
        "builtin_interfaces/Time timestamp,string frame_id,uint8[] data,string format",
    ),
    "image": ("sensor_msgs/msg/CompressedImage", f"{_HEADER}string format,uint8[] data"),
    "ffmpeg": (
        _FFMPEG,
        f"{_HEADER}int32 width,int32 height,string encoding,uint64 pts,uint8 flags,bool is_bigendian,uint8[] data",
    ),
    "old_ffmpeg": (
        _FFMPEG,
        f"{_HEADER}uint8[] data,int32 img_width,int32 img_height,string encoding,uint64 pts,uint8 flags",
    ),
    "theora": (
        "theora_image_transport/msg/Packet",
        f"{_HEADER}uint8[] data,int32 b_o_s,int32 e_o_s,int64 granulepos,int64 packetno",
    ),
}


def video_channel(carrier, topic="/camera/video", **more):
    name, fields = CARRIERS[carrier]
    return Channel(topic, name, fields.replace(",", "\n") + _USED, "ros2msg", **more)


def video_payload(carrier, codec, data, stamp, flags=0):
    """In CDR, with the frame id `camera`."""
    out = bytearray(struct.pack("<iII7s", *divmod(stamp, 10**9), 7, b"camera"))
    fields = [field.split() for field in CARRIERS[carrier][1].split(",")]
    for kind, name in (field for field in fields[1:] if field[1] != "frame_id"):
        body = {"uint8[]": data, "string": codec.encode() + b"\0"}.get(kind)
        code = {"int64": "<q", "uint64": "<Q", "uint8": "B", "bool": "B"}.get(kind, "<I")
        out += bytes(-len(out) % struct.calcsize(code))
        out += struct.pack(code, flags * (name == "flags") if body is None else len(body)) + (body or b"")
    return b"\0\1\0\0" + bytes(out)
