"""What a piece of a video stream needs from earlier pieces, read from its first bits without a decoder."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto


class Picture(Enum):
    NONE = auto()  # only headers or notes
    KEY = auto()  # it and all that follow decode without earlier pictures
    OPEN_KEY = auto()  # likewise, except for the LEADING pictures right after it
    LEADING = auto()  # right after an OPEN_KEY, it may refer to pictures before that
    DELTA = auto()
    PART = auto()  # further slices or bytes of the picture before


@dataclass
class Contents:
    """`picture` is the first one, if there are several."""

    picture: Picture = Picture.NONE
    headers: dict[tuple[int, int], bytes] = field(default_factory=dict)  # by kind and id
    recovery: int | None = None  # decoding may start here, and is right after this many more reference pictures
    is_reference: bool = True
    starts_midway: bool = False  # its first bytes are the rest of a unit that an earlier message began


# The kinds of header without which no picture decodes.
REQUIRED_HEADERS = {"h264": {7, 8}, "h265": {32, 33, 34}, "av1": {1}, "theora": {0x80, 0x81, 0x82}}

_START_CODE = b"\0\0\1"
_LEADING_START_CODE = re.compile(rb"\x00{2,64}\x01")
_AV1_DELIMITER = b"\x12\x00"
_H264_SEI = b"\x06"  # which can also begin a picture of H.265
_RECOVERY_POINT = 6
_MAX_UNITS = 4096  # before the first slice


class _Bits:
    """Raises IndexError at the end of the data."""

    def __init__(self, data: bytes) -> None:
        self._value, self._left = int.from_bytes(data[:128], "big"), 8 * len(data[:128])

    def read(self, count: int) -> int:
        if count > self._left:
            raise IndexError
        self._left -= count
        return self._value >> self._left & (1 << count) - 1

    def golomb(self) -> int:
        zeros = 0
        while not self.read(1):
            zeros += 1
        return (1 << zeros) - 1 + self.read(zeros)


def _unescaped(unit: bytes) -> bytes:
    return unit.replace(b"\0\0\3", b"\0\0")


def _length_prefixed(data: bytes) -> list[tuple[int, int]]:
    """Where each unit begins and ends. It is empty unless the lengths add up to the data's."""
    bounds: list[tuple[int, int]] = []
    end = 0
    while end + 4 < len(data) and len(bounds) < _MAX_UNITS and (size := int.from_bytes(data[end : end + 4], "big")) > 1:
        bounds.append((end + 4, end := end + 4 + size))
    return bounds if end == len(data) else []


def _starts_with_unit(data: bytes) -> bool:
    return bool(_LEADING_START_CODE.match(data) or _length_prefixed(data))


def nal_units(data: bytes) -> Iterator[bytes]:
    """After start codes, as in Annex B, or after their lengths, as in MP4."""
    if bounds := _length_prefixed(data):
        yield from (data[begin:end] for begin, end in bounds)
        return
    begin = data.find(_START_CODE)
    for _ in range(_MAX_UNITS):
        if begin < 0:
            return
        end = data.find(_START_CODE, begin + 3)
        if unit := data[begin + 3 : end].rstrip(b"\0") if end >= 0 else data[begin + 3 :]:
            yield unit
        begin = end


def _recovery_point(sei: bytes) -> _Bits | None:
    position = 0
    with suppress(IndexError):
        for _ in range(_MAX_UNITS):
            kind_and_size = [0, 0]
            for number in (0, 1):
                while True:
                    kind_and_size[number] += sei[position]
                    position += 1
                    if sei[position - 1] != 255:
                        break
            if kind_and_size[0] == _RECOVERY_POINT:
                return _Bits(sei[position:])
            position += kind_and_size[1]
    return None


def _header_id(kind: int, bits: _Bits) -> int:
    """Reads the id of a parameter set, or 0 if it ends early. H.264 and H.265 number their kinds differently."""
    with suppress(IndexError):
        if kind == 7:
            bits.read(24)  # profile and level
        elif kind == 33:
            sub_layers = bits.read(8) >> 1 & 7
            bits.read(96)  # profile, tier and level
            present = [bits.read(2) for _ in range(8 if sub_layers else 0)][:sub_layers]
            bits.read(sum(88 * (flags >> 1) + 8 * (flags & 1) for flags in present))
        return bits.read(4) if kind == 32 else bits.golomb()
    return 0


def _h264(data: bytes, found: Contents) -> None:
    for unit in nal_units(data):
        kind, bits = unit[0] & 31, _Bits(_unescaped(unit[1:64]))
        if kind in (7, 8):
            found.headers[kind, _header_id(kind, bits)] = unit
        elif kind == 6 and (point := _recovery_point(_unescaped(unit[1:]))):
            found.recovery = point.golomb()
        elif kind in (1, 2, 5):
            found.picture, found.is_reference = Picture.DELTA, bool(unit[0] & 0x60)
            if bits.golomb():  # the number of its first macroblock
                found.picture = Picture.PART
            elif kind == 5:
                found.picture = Picture.KEY
            elif (slice_type := bits.golomb() % 5) == 1:
                found.picture = Picture.LEADING
            elif slice_type in (2, 4) and found.recovery == 0:
                found.picture = Picture.OPEN_KEY
            return


def _h265(data: bytes, found: Contents) -> None:
    for unit in nal_units(data):
        kind, bits = unit[0] >> 1 & 63, _Bits(_unescaped(unit[2:192]))
        if unit[0] & 1 or unit[1] >> 3:  # not the base layer
            continue
        if kind in (32, 33, 34):
            found.headers[kind, _header_id(kind, bits)] = unit
        elif kind == 39 and (point := _recovery_point(_unescaped(unit[2:]))):
            code = point.golomb()
            found.recovery = (code + 1) // 2 if code % 2 else 0  # it is signed
        elif kind < 32:
            if not bits.read(1):
                found.picture = Picture.PART
            elif 16 <= kind <= 21:
                found.picture = Picture.OPEN_KEY if kind == 21 else Picture.KEY
            else:
                found.picture = Picture.LEADING if 6 <= kind <= 9 else Picture.DELTA
            return


def _vp8(data: bytes, found: Contents) -> None:
    found.picture = Picture.KEY if not data[0] & 1 and data[3:6] == b"\x9d\x01\x2a" else Picture.DELTA


def _vp9(data: bytes, found: Contents) -> None:
    """A superframe starts with its first frame, and has its index at the end."""
    bits, found.picture = _Bits(data), Picture.DELTA
    marker, profile = bits.read(2), bits.read(2)
    bits.read(profile == 3)
    if marker == 2 and not bits.read(2) and bits.read(26) & 0xFFFFFF == 0x498342:  # a new frame, of the key type
        found.picture = Picture.KEY


def _av1(data: bytes, found: Contents) -> None:
    position, is_still = 0, False
    for _ in range(_MAX_UNITS):
        start, head = position, data[position]
        position += 2 if head & 4 else 1
        size = 0 if head & 2 else len(data)
        for shift in range(0, 56, 7) if head & 2 else ():
            size |= (data[position] & 127) << shift
            position += 1
            if data[position - 1] < 128:
                break
        kind = head >> 3 & 15
        if kind == 1:
            found.headers[1, 0], is_still = data[start : position + size], bool(data[position] & 8)
        elif kind in (3, 6):  # a key frame is new, of the key type, and shown at once
            found.picture = Picture.KEY if is_still or data[position] >> 4 == 1 else Picture.DELTA
            return
        elif kind == 4:
            found.picture = Picture.PART
            return
        position += size


def _theora(data: bytes, found: Contents) -> None:
    """An empty packet repeats the picture before."""
    if data[1:7] == b"theora" and data[0] & 0x80:
        found.headers[data[0], 0] = data
    else:
        found.picture = Picture.KEY if data and data[0] < 0x40 else Picture.DELTA


PARSERS: dict[str, Callable[[bytes, Contents], None]] = {
    "h264": _h264,
    "h265": _h265,
    "vp8": _vp8,
    "vp9": _vp9,
    "av1": _av1,
    "theora": _theora,
}


def codec_of(data: bytes) -> str:
    """The codec that a message's first bytes show, if any. Most frames of VP8, VP9 and Theora show none."""
    if data.startswith(_AV1_DELIMITER):
        return "av1"
    units = nal_units(data) if _starts_with_unit(data) else ()
    unit = next((unit for unit in units if len(unit) > 1 and not unit.startswith(_H264_SEI)), None)
    if unit is None or unit[0] & 0x80:
        return ""
    if unit[0] % 2 == 0 and 1 <= unit[1] <= 7:  # the base layer, and a temporal id
        return "h265"
    return "h264" if unit[0] & 31 in (1, 5, 7, 8, 9) else ""


def contents_of(codec: str, data: bytes) -> Contents:
    """Of data that ends early, it gives what came before. Data of which nothing is understood counts as DELTA."""
    found = Contents()
    with suppress(IndexError):
        PARSERS[codec](data, found)
    is_nal_stream = codec in ("h264", "h265") and next(nal_units(data), None)
    if data and found == Contents() and not is_nal_stream and codec != "av1":
        found.picture = Picture.DELTA
    if data and codec in ("h264", "h265") and not _starts_with_unit(data):
        found.starts_midway = True
        found.picture = found.picture if is_nal_stream else Picture.PART
    return found
