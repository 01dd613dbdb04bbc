"""rosbag2's own zstd compression, of whole files or of each message."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import zstandard

from smart_recorder.bags.storage import Select, Storage, Wrapper, everything
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel, Message

MAGIC = b"\x28\xb5\x2f\xfd"

_READ_SIZE = 1 << 13  # small, as zstd can expand it 30,000 times


class CompressedFile(Wrapper):
    """Both storage formats need to seek, so the file is expanded into the temporary folder."""

    def __init__(self, path: Path, open_storage: Callable[[Path], Storage]) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="smart_recorder_")
        expanded = Path(self._scratch.name, path.stem)
        problem = _expand(path, expanded)
        with expanded.open("rb") as file:
            if file.read(len(MAGIC)) == MAGIC:
                raise InputError(f"{path} is compressed twice")
        try:
            super().__init__(path, open_storage(expanded))
        except InputError as error:
            raise InputError(str(error).replace(str(expanded), str(path))) from None
        self._inner.name = f"{path} (expanded)"
        self.damage[:] = [line.replace(str(expanded), self._inner.name) for line in self.damage]
        if problem:
            self._report(*problem)


def _expand(path: Path, target: Path) -> tuple[str, str] | None:
    frame = zstandard.ZstdDecompressor().decompressobj()
    with path.open("rb") as source, target.open("wb") as output:
        try:
            while data := source.read(_READ_SIZE):
                while data:
                    if frame.eof:
                        frame = zstandard.ZstdDecompressor().decompressobj()
                    output.write(frame.decompress(data))
                    data = frame.unused_data
        except zstandard.ZstdError as error:
            return f"byte {source.tell()}", str(error)
        return None if frame.eof else (f"byte {source.tell()}", "the file is cut off")


class CompressedMessages(Wrapper):
    def __init__(self, inner: Storage) -> None:
        super().__init__(inner.path, inner)

    def sizes(self) -> Iterator[tuple[Channel, int, int]]:
        return Storage.sizes(self)

    def messages(self, select: Select = everything) -> Iterator[Message]:
        decompressor = zstandard.ZstdDecompressor()
        for message in self._inner.messages(select):
            try:
                yield message._replace(data=decompressor.decompress(message.data, max_output_size=1 << 28))
            except (zstandard.ZstdError, MemoryError) as error:
                self._report(f"time {message.time}", f"a message on {message.channel.topic} is unreadable ({error})")
