"""Cuts an archive's long window into shorter ones where that costs little, since damage then costs less."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from smart_recorder.core.model import Message
from smart_recorder.core.units import SECOND
from smart_recorder.hyperframe.bundling import stored_size
from smart_recorder.hyperframe.layout import FRAME_HEADER_SIZE
from smart_recorder.hyperframe.subframe import SubFrame

_PIECES = 8, 3
_SHORTEST = 2 * SECOND
_ALWAYS, _AT_MOST = 0.002, 0.015  # shares of the window's size
_PER_MESSAGE = 8  # bytes, which is half of what an MCAP's index takes
_WHEN_NEARLY_EMPTY = 4096  # bytes, for a window that takes less than that for each message


class Piece(NamedTuple):
    messages: Sequence[Message]
    subframes: list[SubFrame]


def code_in_pieces(messages: Sequence[Message], encode: Callable[[Sequence[Message]], list[SubFrame]]) -> list[Piece]:
    whole = [Piece(messages, encode(messages))]
    most = min(len(messages), (messages[-1].time - messages[0].time) // _SHORTEST)
    for count in dict.fromkeys(min(count, most) for count in _PIECES) if most > 1 else ():
        cuts = itertools.pairwise(len(messages) * number // count for number in range(count + 1))
        pieces = [Piece(messages[start:end], encode(messages[start:end])) for start, end in cuts]
        if _size(pieces) <= _limit(_size(whole), len(messages)):
            return pieces
    return whole


def _size(pieces: Sequence[Piece]) -> int:
    return sum(FRAME_HEADER_SIZE + stored_size(piece.subframes) for piece in pieces)


def _limit(size: int, messages: int) -> float:
    spare = _PER_MESSAGE * messages
    return size + _ALWAYS * size + min(spare, _AT_MOST * size + _WHEN_NEARLY_EMPTY * (size < spare))
