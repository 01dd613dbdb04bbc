"""Writes a folder of Cyber records, split by size and time. Apollo reads no compressed chunk, so none is."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

from smart_recorder.bags.cyber.descriptors import tree_of
from smart_recorder.bags.cyber.layout import FIRST_SECTION, INDEX_CACHES, SECTION, Header, Section, field, fields
from smart_recorder.bags.cyber.side_data import header_info
from smart_recorder.core import files
from smart_recorder.core.batch import Batch
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.side_data import SideData
from smart_recorder.core.units import FOREVER, SECOND

_CHUNK_SIZE = 16 << 20
_CHUNK_TIME = 20 * SECOND
_MAX_FILES = 100_000  # their numbers have five digits


class CyberWriter:
    """As in Apollo, `max_size` counts the messages' own bytes, and each file lists every channel."""

    def __init__(self, folder: Path, name: str, *, max_size: int = FOREVER, max_time: int = FOREVER) -> None:
        files.make_folder(folder)
        self._folder, self._stem = folder, name.partition(".record")[0].lstrip(".") or "records"
        self._max_size, self._max_time = max_size, max_time
        self._channels: dict[str, Channel] = {}
        self._file: _RecordFile | None = None
        self._files = 0
        self._info = b""

    def write_side_data(self, side_data: SideData) -> list[str]:
        """Call it once, before any message. Returns a line for each thing that the format has no place for."""
        self._info, rest = header_info(side_data)
        return [f"{name} has no place in a Cyber record" for name in rest.names()]

    def add_channel(self, channel: Channel) -> None:
        """Lists a channel even if no message follows."""
        if channel.serialization != "protobuf":
            raise InputError(f"{channel.topic} is {channel.serialization}, but a Cyber record holds only protobuf")
        self._channels.setdefault(channel.topic, channel)

    def write_batch(self, batch: Batch) -> None:
        for message in batch:
            self.write(message)

    def write(self, message: Message) -> None:
        channel = message.channel
        if channel.topic not in self._channels:
            self.add_channel(channel)
        if self._file and self._starts_file(self._file, message):
            self._split()
        self._channels[channel.topic] = channel
        self._open().write(message)

    def close(self) -> None:
        if not self._files:
            self._open()
        self._split()

    def abort(self) -> None:
        if self._file:
            self._file.abort()
            self._file = None

    def _starts_file(self, file: "_RecordFile", message: Message) -> bool:
        """A file has room for one description of each channel, and time never runs backwards in it."""
        stored = file.channels.get(message.channel.topic, message.channel)
        return (
            (stored is not message.channel and stored != message.channel)
            or not file.end <= message.time < file.begin + self._max_time
            or file.raw_size + len(message.data) > self._max_size
        )

    def _open(self) -> "_RecordFile":
        if self._file is None:
            if self._files >= _MAX_FILES:
                raise InputError(f"there would be over {_MAX_FILES} Cyber records; raise the segment size or time")
            settings = field(Header.SEGMENT_INTERVAL, self._max_time) + field(Header.SEGMENT_RAW_SIZE, self._max_size)
            path = self._folder / f"{self._stem}.record.{self._files:05}"
            self._file, self._files = _RecordFile(path, settings + self._info), self._files + 1
        return self._file

    def _split(self) -> None:
        if self._file:
            self._file.close(list(self._channels.values()))
            self._file = None
            files.sync(self._folder)


class _RecordFile:
    def __init__(self, path: Path, settings: bytes) -> None:
        self.channels: dict[str, Channel] = {}
        self.begin = self.end = self.raw_size = 0
        self._settings = settings
        self._counts: Counter[str] = Counter()
        self._descriptions: dict[str, tuple[int, str, bytes]] = {}  # the position, type and tree of each channel
        self._chunk_entries: list[bytes] = []
        self._body = bytearray()
        self._chunk_begin = self._chunk_count = self._chunk_raw_size = 0
        self._file = path.open("xb")
        self._write_header(b"")

    def write(self, message: Message) -> None:
        channel, time, size = message.channel, message.time, len(message.data)
        if time < 0:
            raise InputError(f"a message on {channel.topic} has the time {time}, which a Cyber record cannot hold")
        if len(self._body) >= _CHUNK_SIZE or time - self._chunk_begin > _CHUNK_TIME:
            self._flush()
        if channel.topic not in self.channels:
            self._describe(channel)
        if not self._counts:
            self.begin = time
        if not self._chunk_count:
            self._chunk_begin = time
        self._body += field(1, fields(channel.topic, time, bytes(message.data)))
        self._counts[channel.topic] += 1
        self._chunk_count += 1
        self._chunk_raw_size += size
        self.end, self.raw_size = time, self.raw_size + size

    def close(self, channels: list[Channel]) -> None:
        for channel in channels:
            if channel.topic not in self.channels:
                self._describe(channel)
        self._flush()
        entries = [
            _index_entry(Section.CHANNEL, position, fields(self._counts[topic], topic, type_name, tree))
            for topic, (position, type_name, tree) in self._descriptions.items()
        ]
        totals = {
            Header.INDEX_POSITION: self._write_section(Section.INDEX, b"".join(entries + self._chunk_entries)),
            Header.CHUNK_NUMBER: len(self._chunk_entries) // 2,
            Header.CHANNEL_NUMBER: len(self.channels),
            Header.BEGIN_TIME: self.begin,
            Header.END_TIME: self.end,
            Header.MESSAGE_NUMBER: self._counts.total(),
            Header.SIZE: self._file.tell(),
            Header.IS_COMPLETE: 1,
        }
        self._write_header(b"".join(field(*item) for item in totals.items()))
        self._file.flush()
        files.sync_open(self._file)
        self._file.close()

    def abort(self) -> None:
        with suppress(OSError):  # closing writes what is buffered, and the disk may be full
            self._file.close()

    def _describe(self, channel: Channel) -> None:
        tree = tree_of(channel)
        position = self._write_section(Section.CHANNEL, fields(channel.topic, channel.type, tree))
        self.channels[channel.topic], self._descriptions[channel.topic] = channel, (position, channel.type, tree)

    def _flush(self) -> None:
        if not (count := self._chunk_count):
            return
        begin, size = self._chunk_begin, self._chunk_raw_size
        header = self._write_section(Section.CHUNK_HEADER, fields(begin, self.end, count, size))
        body = self._write_section(Section.CHUNK_BODY, self._body)
        self._chunk_entries += (
            _index_entry(Section.CHUNK_HEADER, header, fields(count, begin, self.end, size)),
            _index_entry(Section.CHUNK_BODY, body, fields(count)),
        )
        self._body, self._chunk_count, self._chunk_raw_size = bytearray(), 0, 0

    def _write_section(self, kind: Section, content: bytes | bytearray) -> int:
        position = self._file.tell()
        self._file.writelines((SECTION.pack(kind, len(content)), content))
        return position

    def _write_header(self, totals: bytes) -> None:
        version = fields(1, 0, 0, _CHUNK_TIME)  # 1.0, with no compression
        header = version + totals + field(Header.CHUNK_RAW_SIZE, _CHUNK_SIZE) + self._settings
        self._file.seek(0)
        self._file.write((SECTION.pack(Section.HEADER, len(header)) + header).ljust(FIRST_SECTION, b"\0"))


def _index_entry(kind: Section, position: int, cache: bytes) -> bytes:
    return field(1, fields(kind, position) + field(INDEX_CACHES[kind], cache))
