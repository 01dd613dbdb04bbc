"""Serializes the few flat messages that we make ourselves, with no message package installed."""

import struct


def to_cdr(*fields: int | str | bytes | bool) -> bytes:
    """An int has 32 bits, a bool is one byte, and bytes are a `uint8[]`. Nested types are given field by field."""
    out = bytearray(b"\0\1\0\0")
    for value in fields:
        if isinstance(value, bool):
            out.append(value)
            continue
        out += bytes(-len(out) % 4)
        if isinstance(value, int):
            out += struct.pack("<I", value & 0xFFFFFFFF)
        else:
            content = value.encode(errors="surrogateescape") + b"\0" if isinstance(value, str) else value
            out += struct.pack("<I", len(content))
            out += content
    return bytes(out)
