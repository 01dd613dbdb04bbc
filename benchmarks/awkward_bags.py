"""Made-up recordings in which keeping topics and messages apart costs the most."""

import json
import struct
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from smart_recorder import Channel, Message

SECOND, START = 10**9, 1_700_000_000 * 10**9
STAMPED = "std_msgs/Header header\nfloat64 value\n"
_random = np.random.default_rng(0)


def _messages(rows: Iterable[tuple[float, Channel, bytes]]) -> list[Message]:
    times = ((START + round(seconds * SECOND), channel, data) for seconds, channel, data in rows)
    return sorted((Message(channel, time, data, time) for time, channel, data in times), key=lambda m: m.time)


def _topics(count: int, kind: str = "made_up/msg/Blob", definition: str = "uint8[] data\n") -> list[Channel]:
    return [Channel(f"/robot/part_{number}/state", kind, definition, "ros2msg") for number in range(count)]


def _blob(data: bytes) -> bytes:
    return b"\0\1\0\0" + struct.pack("<I", len(data)) + data


def _stamped(seconds: float, rest: bytes) -> bytes:
    return b"\0\1\0\0" + struct.pack("<iII4s", *divmod(START + round(seconds * SECOND), SECOND), 4, b"map") + rest


def _ticks(topics: list[Channel], count: int, period: float) -> Iterator[tuple[float, Channel, int]]:
    return (((n + k / len(topics)) * period, topic, n) for n in range(count) for k, topic in enumerate(topics))


def _readings(topics: int, count: int, period: float, *, has_clock: bool = True) -> list[Message]:
    ticks = _ticks(_topics(topics, "made_up/msg/Reading", STAMPED), count, period)
    values = iter(np.round(20 + _random.normal(size=topics * count), 1))
    return _messages((t, c, _stamped(t * has_clock, struct.pack("<d", next(values)))) for t, c, _ in ticks)


def _blobs(topics: int, count: int, period: float, content: Callable[[int], bytes]) -> list[Message]:
    """Every topic sends the same at each tick."""
    contents = [_blob(content(number)) for number in range(count)]
    return _messages((t, c, contents[n]) for t, c, n in _ticks(_topics(topics), count, period))


def _images(topics: int, count: int, pixels: Callable[[int], np.ndarray]) -> list[Message]:
    def image(seconds: float, rows: np.ndarray) -> bytes:
        head = struct.pack("<III6sBxII", *rows.shape, 6, b"mono8", 0, rows.shape[1], rows.size)
        return _stamped(seconds, head + rows.tobytes())

    channels = _topics(topics, "sensor_msgs/msg/Image", STAMPED)
    return _messages((t, c, image(t, pixels(n))) for t, c, n in _ticks(channels, count, 0.1))


def _long_definitions() -> list[Message]:
    def definition() -> str:
        return "".join(f"uint8 CODE_{_random.bytes(8).hex()}={n}\n" for n in range(200)) + "uint8[] data\n"

    topics = [Channel(f"/t{n}", f"made_up/msg/T{n}", definition(), "ros2msg") for n in range(100)]
    return _messages((t, c, _blob(b"ok")) for t, c, _ in _ticks(topics, 3, 1))


def _pictures(topics: int, count: int) -> list[Message]:
    """As JPEGs are: the same tables, and then noise."""
    tables, ticks = _random.bytes(620), _ticks(_topics(topics), count, 0.1)
    return _messages((t, c, _blob(tables + _random.bytes(int(_random.integers(17000, 22000))))) for t, c, _ in ticks)


def _text(_: int) -> bytes:
    return json.dumps({f"sensor_{n}": round(value, 3) for n, value in enumerate(_random.normal(size=200))}).encode()


_SCENE, _MAP = _random.integers(100, 140, (400, 640), np.uint8), _random.bytes(900_000)

BAGS: dict[str, Callable[[], list[Message]]] = {
    "5 topics at 1 Hz": lambda: _readings(5, 600, 1),
    "20 topics, once in 10 minutes": lambda: _readings(20, 500, 600),
    "20 topics whose stamps stand still": lambda: _readings(20, 500, 1, has_clock=False),
    "500 topics at 1 Hz": lambda: _readings(500, 40, 1),
    "3,000 topics with one message each": lambda: _readings(3000, 1, 1),
    "100 long definitions": _long_definitions,
    "Empty messages": lambda: _blobs(3, 5000, 1, lambda _: b""),
    "The same text on 50 topics": lambda: _blobs(50, 30, 1, _text),
    "Text": lambda: _blobs(1, 1000, 1, _text),
    "Noise of 100 kB": lambda: _blobs(1, 60, 1, lambda _: _random.bytes(100_000)),
    "The same noise on 2 topics": lambda: _blobs(2, 40, 0.05, lambda _: _random.bytes(100_000)),
    "A map of 900 kB, repeated": lambda: _blobs(1, 12, 5, lambda _: _MAP),
    "JPEG-like, 1 topic": lambda: _pictures(1, 300),
    "JPEG-like, 100 topics": lambda: _pictures(100, 2),
    "A still image": lambda: _images(1, 30, lambda _: _SCENE),
    "A scrolling image": lambda: _images(1, 30, lambda n: np.roll(_SCENE, 7 * n, axis=0)),
    "Small images of noise": lambda: _images(2, 100, lambda _: _random.integers(0, 256, (130, 130), np.uint8)),
    "Black images": lambda: _images(1, 10, lambda _: np.zeros((1500, 2000), np.uint8)),
}
