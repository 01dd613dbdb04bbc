"""Layout 8, written from docs/spec/hyperframes.md."""

import struct

from support.spec_chunks import chunk, from_planes, unpack

KEPT = {1: 7, 2: 4, 4: 3, 8: 2}


def fields(stream, count, stride):
    (length,) = unpack(stream, "<H")
    modes, groups, low, high = (chunk(stream, length) for _ in range(4))
    symbols = {}
    for group in sorted(set(groups)):
        members = [field for field in range(length) if groups[field] == group]
        joined = chunk(stream, count * len(members))
        symbols |= {field: joined[n * count : (n + 1) * count] for n, field in enumerate(members)}
    extra = "".join(f"{byte:08b}"[::-1] for byte in chunk(stream, *unpack(stream, "<I")))
    table, filled = ([bytearray() for _ in range(count)] for _ in range(2))
    used = 0
    for field, mode in enumerate(modes):
        size, distance = 2 ** (mode & 3), low[field] + 256 * high[field]
        kept, endian, sums = KEPT[size], "big" if mode & 4 else "little", [0] * (mode >> 3 & 3)
        for row, symbol in enumerate(symbols[field]):
            is_gap = symbol >= (8 * size - kept + 1) * 2**kept
            bits = 0 if is_gap else max(symbol // 2**kept - 1, 0)
            folded = (
                0 if is_gap else (symbol - bits * 2**kept) * 2**bits + int("0" + extra[used : used + bits][::-1], 2)
            )
            value, used = -(folded + 1) // 2 if folded % 2 else folded // 2, used + bits
            for level, total in enumerate(sums):
                value = sums[level] = total + value
            if distance:
                value += int.from_bytes((filled if mode & 32 else table)[row][-distance:][:size], endian)
            filled[row] += (value % 256**size).to_bytes(size, endian)
            table[row] += bytes(size) if is_gap else filled[row][-size:]
    assert ((used + 7) // 8 * 8, len(table[0])) == (len(extra), stride)
    return table


def rows(stream, size):
    stride, length = unpack(stream, "<HI")
    spans = list(struct.iter_unpack("<II", from_planes(chunk(stream, 8 * length), 8)))
    count = sum(own for _, own in spans)
    others = chunk(stream, size - count * stride)
    palettes = []
    for _ in range(*unpack(stream, "<B")):
        word, start, entries = unpack(stream, "<BBI")
        places = [start + n * word for n, flag in enumerate(chunk(stream, (stride - start) // word)) if flag]
        palettes.append((word, places, fields(stream, entries, word)))
    table = fields(stream, count, stride)
    for word, places, entries in palettes:
        for row in table:
            for place in places:
                row[place : place + word] = entries[int.from_bytes(row[place : place + word], "little")]
    data = b""
    for gap, own in spans:
        data, others, table = data + others[:gap] + b"".join(table[:own]), others[gap:], table[own:]
    return data + others
