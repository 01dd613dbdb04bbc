"""Pictures as an MP4 file that browsers play."""

import io
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from PIL import Image

from smart_recorder.core.units import SECOND
from smart_recorder.messages.video.encoder import VideoEncoder, load_av

_TICKS_A_SECOND = 1000


def to_mp4(pictures: Sequence[tuple[int, Image.Image]], quality: int) -> bytes:
    """Takes the rising times of at least two pictures of one size. The video begins with the first."""
    av, encoder, file = load_av("a preview video"), VideoEncoder(quality=quality), io.BytesIO()
    frames = [frame for n, (_, picture) in enumerate(pictures) for frame in encoder.encode(np.asarray(picture), n)]
    frames += encoder.flush()
    ticks = [(time - pictures[0][0]) * _TICKS_A_SECOND // SECOND for time, _ in pictures]
    ticks.append(2 * ticks[-1] - ticks[-2])
    # The demuxer finds the size and the parameter sets, which the MP4's header needs.
    with av.open(io.BytesIO(frames[0].data), format="h264") as bare, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream_from_template(bare.streams.video[0])
        for frame in frames:
            packet = av.Packet(frame.data)
            packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, _TICKS_A_SECOND), frame.is_key
            packet.pts = packet.dts = ticks[frame.number]
            packet.duration = ticks[frame.number + 1] - ticks[frame.number]
            container.mux(packet)
    return file.getvalue()
