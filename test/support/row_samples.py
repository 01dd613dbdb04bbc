"""Messages that are no cloud or image, but have a structure to find."""

import struct

import numpy as np

from smart_recorder.core.model import Channel, Message

from support import samples


def scan(seed=0, count=24, endian="<", head=b"lidar"):
    """A header and packets of a made-up sensor: six blocks of a mark, an angle and ten returns, and then a counter."""
    random = np.random.default_rng(seed)
    echo = [("range", f"{endian}u2"), ("strength", "u1")]
    blocks = np.zeros(6 * count, [("mark", "u1"), ("angle", f"{endian}u4"), ("returns", echo, 10)])
    blocks["mark"], blocks["angle"] = 0xA5, 70_000 + 37 * np.arange(len(blocks))
    ranges = 900 * np.arange(1, 11) + np.cumsum(random.integers(-9, 10, (len(blocks), 10)), axis=0)
    blocks["returns"]["range"] = ranges * (random.random(ranges.shape) > 0.1)
    blocks["returns"]["strength"] = 20 * np.arange(10) + random.integers(0, 3, ranges.shape)
    tails = (np.arange(count, dtype="<u8") * 553_000 + seed).view(np.uint8).reshape(count, 8)
    return head + np.hstack((blocks.view(np.uint8).reshape(count, -1), tails)).tobytes()


def readings(count=300, seed=0):
    """Of one size: a stamp, a smooth double, doubles scaled from integers, and floats of which some are infinite."""
    random = np.random.default_rng(seed)
    scaled, ranges = random.integers(-40, 40, (count, 3)) * 0.00981, random.integers(500, 530, (count, 6)) * 0.001
    ranges[random.random(ranges.shape) < 0.2] = np.inf
    return [
        struct.pack("<4s2Id3d6f16x", b"\0\1", n // 50, n % 50 * 20_000_000, 9 + n * 1e-4, *scaled[n], *ranges[n])
        for n in range(count)
    ]


def slow_topics(topics=30, count=20, period=1):
    channels = [Channel(f"/slow{number}", "made_up/msg/Value", "float64 value\n") for number in range(topics)]
    values = np.random.default_rng(0).normal(size=topics * count).round(1)
    return [
        Message(channels[n % topics], samples.at(n * period / topics), struct.pack("<4sd", b"\0\1", value), n, n)
        for n, value in enumerate(values)
    ]


def mixed():
    """Something for each part of layout 8, and for a bundle."""
    series = [scan(0), scan(1, 25)], [scan(2, 48, ">")], [*readings()[:99], b"odd one", *readings()[99:]]
    channels = [Channel(f"/rows{number}", "made_up/msg/Rows") for number in range(len(series))]
    messages = slow_topics(5, 9) + [
        Message(channel, samples.at(n / 50), data, 0)
        for channel, own in zip(channels, series, strict=True)
        for n, data in enumerate(own)
    ]
    return [message._replace(order=n) for n, message in enumerate(sorted(messages, key=lambda m: m.time))]
