"""The reading half of the rosbag2 storage plugin, which native/rosbag2/ runs as a child process.

Standard input is a socket. Each request is a line, and its reply is two numbers and a body: whether it failed, and the
body's size. A number has 64 bits in the host's order, and a text is its size and its bytes. A failure's body says why.

    describe          the metadata as YAML, the size on disk, the number of topics, their names, and then for each
                      type its name, encoding, definition and hash
    read TIME WANTED  starts at that time, on the topics whose digit in WANTED is 1, and replies as `more` does
    more              some messages, each as topic number, time, publish time and data; none at the end
"""

import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from smart_recorder.bags import metadata
from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.core import files
from smart_recorder.core.errors import DamageError, Error
from smart_recorder.sources import open_source

_NUMBER = struct.Struct("=q")
_REPLY = struct.Struct("=qq")
_MESSAGE = struct.Struct("=qqqq")
_BLOCK_SIZE = 1 << 20


def _text(text: str) -> bytes:
    encoded = text.encode(errors="surrogateescape")
    return _NUMBER.pack(len(encoded)) + encoded


class _Session:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._blocks: Iterator[bytes] = iter(())
        self._next: bytes | None = None
        self._error: Error | OSError | None = None

    @cached_property
    def _source(self) -> Storage:
        source = open_source(self._path)
        source.check_one_time_line()
        return source

    @cached_property
    def _topics(self) -> list[str]:
        return list(self._source.topic_counts())

    def answer(self, request: str, time: str = "", wanted: str = "") -> bytes:
        if request == "describe":
            return self._describe()
        if request == "read":
            self._blocks = self._read(int(time), wanted)
            self._next = self._error = None
        self.read_ahead()
        if self._error:
            raise self._error
        block, self._next = self._next, None
        return block or b""

    def read_ahead(self) -> None:
        """Decodes the next block while the plugin hands out the last."""
        if self._next is None:
            try:
                self._next = next(self._blocks, b"")
            except (Error, OSError) as error:
                self._error = error

    def _describe(self) -> bytes:
        source = self._source
        listing = metadata.format_files([metadata.archive_info(source.counts, source.span)], source.side_data())
        parts = [_text(listing), _NUMBER.pack(files.size_of(self._path)), _NUMBER.pack(len(self._topics))]
        parts += map(_text, self._topics)
        for channel in {channel.type: channel for channel in source.counts if channel.definition}.values():
            parts += map(_text, (channel.type, channel.definition_encoding, channel.definition, channel.type_hash))
        return b"".join(parts)

    def _read(self, start: int, wanted: str) -> Iterator[bytes]:
        """Gives all that can be read, and then raises DamageError if that is not all, as `Reader` does."""
        source = self._source
        numbers = {topic: number for number, topic in enumerate(self._topics) if wanted[number] == "1"}
        channels = [channel for channel in source.counts if channel.topic in numbers]
        block = bytearray()
        for channel, time, data, publish_time, _ in source.messages(selecting(channels, start)):
            block += _MESSAGE.pack(numbers[channel.topic], time, publish_time, len(data))
            block += data
            if len(block) >= _BLOCK_SIZE:
                yield bytes(block)
                block.clear()
        if block:
            yield bytes(block)
        if source.damage:
            raise DamageError(f"the recording is damaged: {'; '.join(source.damage)}")


def main() -> None:
    session = _Session(Path(sys.argv[1]))
    with socket.socket(fileno=sys.stdin.fileno()) as plugin, suppress(ConnectionError):
        for line in plugin.makefile():
            try:
                failed, body = False, session.answer(*line.split())
            except (Error, OSError) as error:
                failed, body = True, str(error).encode(errors="backslashreplace")
            plugin.sendall(_REPLY.pack(failed, len(body)))
            plugin.sendall(body)
            session.read_ahead()
