"""Parses a hyperframe stream that arrives in pieces."""

from collections.abc import Iterator
from operator import attrgetter

from smart_recorder.core.errors import DamageError
from smart_recorder.core.model import Message
from smart_recorder.hyperframe.chunks import Buffer
from smart_recorder.hyperframe.scanner import Damage, Frame, Scanner


class _Tail:
    """The bytes of a stream from some position on."""

    def __init__(self) -> None:
        self.data = bytearray()
        self.size = 0

    def read(self, position: int, size: int) -> bytes:
        start = position - (self.size - len(self.data))
        with memoryview(self.data) as view:
            return bytes(view[start : start + size])


class StreamParser:
    """Takes bytes in any pieces, and finds its place again after garbage. `damage` says what it skipped."""

    def __init__(self) -> None:
        self.damage: list[str] = []
        self._scanner = Scanner(thorough=True, many_streams=True)
        self._tail = _Tail()

    def feed(self, data: Buffer) -> list[Message]:
        """The messages of the hyperframes that `data` completes."""
        self._tail.data += data
        self._tail.size += len(data)
        return list(self._parse(final=False))

    def finish(self) -> list[Message]:
        """What can be read of an incomplete end."""
        return list(self._parse(final=True))

    def _parse(self, *, final: bool) -> Iterator[Message]:
        for block in self._scanner.scan(self._tail, final=final):
            if isinstance(block, Damage):
                self.damage.append(str(block))
            elif isinstance(block, Frame):
                messages = []
                for entry in block.entries:
                    try:
                        messages += self._scanner.messages(self._tail, entry)
                    except DamageError as error:
                        self.damage.append(str(Damage(entry.position, entry.size, str(error))))
                yield from sorted(messages, key=attrgetter("order"))
        del self._tail.data[: len(self._tail.data) - (self._tail.size - self._scanner.position)]
