"""rosbag2's own zstd compression, of whole files or of each message."""

import math
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import zstandard

from smart_recorder.bags.batching import batched
from smart_recorder.bags.sqlite.pages import page_layout
from smart_recorder.bags.sqlite.reader import is_database
from smart_recorder.bags.storage import Select, Storage, Wrapper, everything
from smart_recorder.core import files
from smart_recorder.core.batch import Batch
from smart_recorder.core.errors import InputError, raise_if_out_of_memory
from smart_recorder.core.model import Message

MAGIC = b"\x28\xb5\x2f\xfd"

_READ_SIZE = 1 << 13  # small, as zstd can expand it 30,000 times
_MAX_RATIO = 1000
_MAX_ZSTD_RATIO = 1 << 15  # four bytes stand for at most a block of 128 KiB
_MIN_HOLE = 16  # zeros, which no reader takes for a record


class CompressedFile(Wrapper):
    """Both storage formats need to seek, so the file is expanded into the temporary folder."""

    def __init__(self, path: Path, open_storage: Callable[[Path], Storage]) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="smart_recorder_")
        expanded = Path(self._scratch.name, path.stem)
        with files.writing_to(expanded):
            problems = _expand(path, expanded)
        with expanded.open("rb") as file:
            if file.read(len(MAGIC)) == MAGIC:
                raise InputError(f"{path} is compressed twice")
        try:
            super().__init__(path, open_storage(expanded))
        except InputError as error:
            raise InputError(str(error).replace(str(expanded), str(path))) from None
        self._inner.name = f"{path} (expanded)"
        self.damage[:] = [line.replace(str(expanded), self._inner.name) for line in self.damage]
        for problem in problems:
            self._report(*problem)


def _expand(path: Path, target: Path) -> list[tuple[str, str]]:
    """Returns the damage. Within a frame each byte depends on those before it, so reading resumes at the next one."""
    problems, first_loss = [], None
    size, position = path.stat().st_size, 0
    with path.open("rb") as source, target.open("w+b") as output:
        while position < size:
            start, written = position, output.tell()
            position, cause = _expand_frame(source, start, output)
            if not cause:
                continue
            first_loss = output.tell() if first_loss is None else first_loss
            found = _next_frame(source, max(start + 1, position))
            problems.append((f"byte {position}", cause if found < size else f"{cause}, and the rest is lost"))
            if (position := found) < size:  # a hole of the right size keeps what follows at its place
                source.seek(start)
                lost = min(_content_size(source.read(18)), _MAX_RATIO * (found - start))
                output.seek(written + lost if written + lost >= output.tell() and lost else output.tell() + _MIN_HOLE)
        end = output.tell()
        output.seek(0)
        header = output.read(32)
        if first_loss is not None and is_database(header) and math.prod(page_layout(header)) != end:
            output.truncate(first_loss)  # pages are found by their position, and would be taken for others
    return problems


def _expand_frame(source: BinaryIO, position: int, output: BinaryIO) -> tuple[int, str]:
    """Returns where the frame ends, or where it fails and why."""
    frame = zstandard.ZstdDecompressor().decompressobj()
    source.seek(position)
    while data := source.read(_READ_SIZE):
        try:
            output.write(frame.decompress(data))
        except zstandard.ZstdError as error:
            raise_if_out_of_memory(error)
            return position, str(error)
        position += len(data)
        if frame.eof:
            return position - len(frame.unused_data), ""
    return position, "the file is cut off"


def _next_frame(source: BinaryIO, position: int) -> int:
    """The end of the file if there is none."""
    while True:
        source.seek(position)
        data = source.read(_READ_SIZE)
        if (found := data.find(MAGIC)) >= 0 or len(data) < _READ_SIZE:
            return position + (found if found >= 0 else len(data))
        position += _READ_SIZE - len(MAGIC)


def _content_size(header: bytes) -> int:
    try:
        return max(0, zstandard.frame_content_size(header))
    except zstandard.ZstdError:
        return 0


class CompressedMessages(Wrapper):
    def __init__(self, inner: Storage) -> None:
        super().__init__(inner.path, inner)

    def index(self, select: Select = everything, *, exact: bool = True) -> Iterator[Batch]:
        return self.batches(select)

    def batches(self, select: Select = everything) -> Iterator[Batch]:
        return batched(self._expanded(select))

    def _expanded(self, select: Select) -> Iterator[Message]:
        decompressor = zstandard.ZstdDecompressor()
        for message in self._inner.messages(select):
            try:
                if _content_size(message.data) > _MAX_ZSTD_RATIO * len(message.data):  # zstandard would allocate it
                    raise ValueError("it claims more bytes than it can hold")
                yield message._replace(data=decompressor.decompress(message.data, max_output_size=1 << 28))
            except (zstandard.ZstdError, ValueError) as error:
                raise_if_out_of_memory(error)
                self._report(f"time {message.time}", f"a message on {message.channel.topic} is unreadable ({error})")
