"""Stores integers with rANS, choosing each one's table by those before it. native/rans.hpp is the compiled twin."""

import struct
from typing import Any

import numpy as np

from smart_recorder.core.errors import DamageError
from smart_recorder.hyperframe.chunks import Input, as_array, chunk
from smart_recorder.hyperframe.codecs.best import kernels
from smart_recorder.hyperframe.codecs.best.integers import Unsigned

CONTEXTS = _NONE, _LEVEL, _PREVIOUS, _REPEATS = range(4)
IN_PIECES = 4  # added to a kind: four pieces of the values take turns, which decodes faster
_TOKENS, _DIRECT, _MAX_WEIGHT = 168, 64, 63
_SCALE, _LOW = 4096, 1 << 16


def encode_modelled(values: Unsigned, kind: int) -> list[bytes]:
    contexts, tokens, weights, words, bits = kernels.compiled.encode_modelled(kind, np.ascontiguousarray(values, "<u4"))
    return [struct.pack("<BBBII", kind, contexts, tokens, len(words), len(bits)), chunk(as_array(weights)), words, bits]


def decode_modelled(coded: Input, count: int, dtype: "np.dtype[Any]") -> Unsigned:
    kind, contexts, tokens, words_size, bits_size = coded.unpack("<BBBII")
    if kind & ~IN_PIECES not in CONTEXTS or not 0 < contexts <= _TOKENS or not 0 < tokens <= _TOKENS:
        raise DamageError(f"{contexts} contexts of kind {kind} with {tokens} tokens are not valid")
    weights = coded.chunk(contexts * tokens)
    if weights.max() > _MAX_WEIGHT:
        raise DamageError(f"a token's weight of {weights.max()} is over the limit of {_MAX_WEIGHT}")
    values = np.empty(count, "<u4")
    decode = kernels.compiled.decode_modelled if kernels.compiled else _decode
    if not decode(kind, tokens, weights.tobytes(), coded.take(words_size), coded.take(bits_size), values):
        raise DamageError(f"modelled integers do not decode to {count} values")
    return values.astype(dtype, copy=False)


def _slots(weights: bytes) -> list[tuple[int, int, int]]:
    """For each slot of a context's scale: its token, the token's share of the scale, and its start."""
    amounts = {token: 2 + weight % 2 << weight // 2 for token, weight in enumerate(weights) if weight}
    total, slots = sum(amounts.values()), list[tuple[int, int, int]]()
    sizes = {token: 1 + amount * (_SCALE - len(amounts)) // total for token, amount in amounts.items()}
    if sizes:
        sizes[weights.index(max(weights))] += _SCALE - sum(sizes.values())
    for token, size in sizes.items():
        slots += [(token, size, len(slots))] * size
    return slots


def _decode(kind: int, tokens: int, weights: bytes, words: memoryview, bits: memoryview, values: Unsigned) -> bool:
    lanes, histories = (4, 4) if kind & IN_PIECES else (2, 1)
    if len(words) < 4 * lanes or len(words) % 2:
        return False
    tables = [_slots(weights[start : start + tokens]) for start in range(0, len(weights), tokens)]
    states = list(struct.unpack_from(f"<{lanes}I", words))
    unread, out = np.frombuffer(words[4 * lanes :], "<u2")[::-1].tolist(), values.data
    contexts, memories = [0] * histories, [0] * histories  # a memory is the level, or the last token
    kind, bit = kind & ~IN_PIECES, 0
    try:
        for n in range(len(values)):
            lane, history = n % lanes, n % histories
            slot = states[lane] & 4095
            token, size, start = tables[contexts[history]][slot]
            state = size * (states[lane] >> 12) + slot - start
            states[lane] = state if state >= _LOW else state << 16 | unread.pop()
            value = token
            if token >= _DIRECT:
                extra = token // 4 - 12
                ahead = int.from_bytes(bits[bit >> 3 : (bit >> 3) + 5], "little") >> (bit & 7)
                value = 4 + token % 4 << extra | ahead & (1 << extra) - 1
                bit += extra
            out[n] = value
            if kind == _LEVEL:
                memories[history] = (3 * memories[history] >> 2) + 8 * value.bit_length()
                contexts[history] = memories[history] >> 4
            elif kind == _PREVIOUS:
                contexts[history] = token
            elif kind == _REPEATS:
                contexts[history] = 2 * contexts[history] + (token != memories[history]) & 127
                memories[history] = token
    except IndexError:  # a context without a table, or no word left
        return False
    in_turns = values[: len(values) - len(values) % histories]
    in_turns[:] = in_turns.reshape(-1, histories).T.flatten()
    return states == [_LOW] * lanes and not unread and (bit + 7) // 8 == len(bits)
