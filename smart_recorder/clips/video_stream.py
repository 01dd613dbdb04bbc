"""Follows one video topic, and knows where a decoder could have joined it."""

from typing import NamedTuple

from smart_recorder.core.model import Message
from smart_recorder.core.units import SECOND
from smart_recorder.messages.video.bitstreams import REQUIRED_HEADERS, Contents, Picture
from smart_recorder.messages.video.packets import video_packet

_PREFIX_TIME = SECOND  # messages without a picture belong to the next picture, if it comes this soon


class Header(NamedTuple):
    """A message that holds codec headers, and its steady time."""

    number: int
    time: int
    message: Message
    has_picture: bool


class Entry(NamedTuple):
    """Where decoding can start: at this steady time, after `skip` messages of the same time."""

    time: int
    skip: int
    number: int
    headers: tuple[Header, ...] = ()  # the earlier messages that it needs
    lacks_headers: bool = False


class VideoStream:
    def __init__(self) -> None:
        self.ready: Entry | None = None  # the newest from which the last picture and all later ones are right
        self.open: Entry | None = None  # a newer one, whose leading pictures may still come
        self.newest: Entry | None = None  # of any kind
        self._recovering: list[tuple[Entry, int]] = []  # each with the count of pictures at which it is ready
        self._recovered: Entry | None = None
        self._headers: dict[tuple[int, int], Header] = {}
        self._codec = ""
        self._last = Entry(0, -1, -1)
        self._prefix: Entry | None = None
        self._recovery: int | None = None
        self._pictures = 0

    @property
    def headers(self) -> list[Header]:
        """Those in force, in order."""
        return sorted({header.number: header for header in self._headers.values()}.values())

    def holds(self, message: Message) -> bool:
        """Whether the same bytes gave it a header that is in force."""
        return any(header.message.data == message.data for header in self._headers.values())

    def add(self, message: Message, time: int) -> Picture:
        packet = video_packet(message)
        contents = packet.contents if packet else Contents(Picture.DELTA)
        if packet and packet.codec != self._codec:
            self._codec, self._headers = packet.codec, {}
            self.interrupt()
        last = self._last
        here = self._last = Entry(time, last.skip + 1 if time == last.time else 0, last.number + 1)
        header = Header(here.number, time, message, contents.picture is not Picture.NONE)
        self._headers |= dict.fromkeys(contents.headers, header)
        if self._prefix is None or time - self._prefix.time > _PREFIX_TIME:
            self._prefix = here
        if contents.recovery is not None:
            self._recovery = contents.recovery
        if contents.picture is not Picture.NONE:
            self._add_picture(contents, self._prefix)
            self._prefix = self._recovery = None
        return contents.picture

    def interrupt(self) -> None:
        """Pictures are missing here, so only the headers still count."""
        self.ready = self.open = self.newest = self._prefix = self._recovery = self._recovered = None
        self._recovering = []

    def _add_picture(self, contents: Contents, place: Entry) -> None:
        picture = contents.picture
        if picture is Picture.PART:
            return
        self._pictures += contents.is_reference
        if picture is not Picture.LEADING and self.open:
            self.ready, self.open, self._recovering, self._recovered = self.open, None, [], None
        if picture is Picture.KEY:
            self.ready = self.newest = self._entry(place)
            self._recovering, self._recovered = [], None
        elif picture is Picture.OPEN_KEY:
            self.open = self.newest = self._entry(place)
        elif self._recovery is not None:
            self.newest = self._entry(place)
            self._recovering = [*self._recovering[-63:], (self.newest, self._pictures + self._recovery)]
        while picture is Picture.DELTA and self._recovering and self._recovering[0][1] <= self._pictures:
            # FFmpeg cannot start at every recovery point, but it is right once the next one has passed as well.
            self.ready, self._recovered = self._recovered or self.ready, self._recovering.pop(0)[0]

    def _entry(self, place: Entry) -> Entry:
        required = REQUIRED_HEADERS.get(self._codec, set())
        if required <= {kind for (kind, _), header in self._headers.items() if header.number >= place.number}:
            return place
        earlier = tuple(header for header in self.headers if header.number < place.number)
        return place._replace(headers=earlier, lacks_headers=not required <= {kind for kind, _ in self._headers})
