"""What a robot's log in the store says. A copy on the robot saves reading it again."""

import os
from collections.abc import Sequence
from pathlib import Path

from smart_recorder.core import files
from smart_recorder.core.errors import DamageError
from smart_recorder.store import layout
from smart_recorder.store.client import Store, StoreError
from smart_recorder.store.layout import ClipListed, ClipLost, ClipStored, ContinuousStored, EventListed, Record
from smart_recorder.uploader.local_runs import digest
from smart_recorder.uploader.uplink import Uplink

_END = b"end of file "  # in the copy, with the file's number
_MAX_FILE = 64 << 20


def fingerprint(record: Record) -> str:
    return digest(layout.log_file([record]))


class RobotLog:
    def __init__(self, robot: str, folder: Path) -> None:
        self.robot = robot
        self.last = 0  # the number of the last file; the first has 1
        self.listed: dict[str, ClipListed] = {}
        self.stored: set[str] = set()
        self.lost: set[str] = set()
        self.continuous: set[tuple[str, str]] = set()
        self.fingerprints: set[str] = set()  # of the records of events and continuous files
        self.event_clips: dict[tuple[str, str], str] = {}  # by the name of the clip's run and the event's id
        self._copy = folder / f"{robot}.jsonl"
        self._load()

    def is_in(self, store: Store) -> bool:
        """False if the store has been emptied."""
        try:
            return not self.last or bool(store.head(layout.log_key(self.robot, self.last)))
        except FileNotFoundError:
            return False

    def emptied(self) -> "RobotLog":
        self._copy.unlink()
        return RobotLog(self.robot, self._copy.parent)

    def catch_up(self, store: Store) -> None:
        """Reads the files that the copy lacks, such as one whose answer a break has cut off."""
        for listed in store.objects(layout.log_prefix(self.robot), after=layout.log_key(self.robot, self.last)):
            number = listed.key.rpartition("/")[2].removesuffix(".jsonl")
            if number.isdecimal() and listed.key == layout.log_key(self.robot, int(number)):
                try:
                    records = [
                        layout.parse_record(line) for line in store.get(listed.key, limit=_MAX_FILE).splitlines()
                    ]
                except DamageError:  # what it held is sent again
                    records = []
                self._keep(int(number), list(filter(None, records)))

    def append(self, records: Sequence[Record], uplink: Uplink) -> None:
        key = layout.log_key(self.robot, self.last + 1)
        if not self.is_in(uplink.store):
            raise StoreError(f"{uplink.store.location} was emptied")
        try:
            uplink.put(key, layout.log_file(records), replace=False)
        except FileExistsError:
            raise StoreError(f"{uplink.store.location}: another uploader has written {key}") from None
        self._keep(self.last + 1, records)

    def _keep(self, number: int, records: Sequence[Record]) -> None:
        files.append_lines(self._copy, [*layout.log_file(records).decode().splitlines(), f"{_END.decode()}{number}"])
        self._apply(number, records)

    def _load(self) -> None:
        """The copy is cut off at any damage, and `catch_up` gets the rest."""
        records: list[Record] = []
        position = whole = 0
        with self._copy.open("a+b") as file:
            file.seek(0)
            for line in file:
                position += len(line)
                try:
                    if line.startswith(_END) and line.endswith(b"\n"):
                        self._apply(int(line[len(_END) :]), records)
                        records, whole = [], position
                    elif record := layout.parse_record(line):
                        records.append(record)
                except (DamageError, ValueError):
                    break
        os.truncate(self._copy, whole)

    def _apply(self, number: int, records: Sequence[Record]) -> None:
        self.last = number
        for record in records:
            if isinstance(record, ClipListed):
                self.listed[record.key] = record
            elif isinstance(record, ClipStored):
                self.stored.add(record.key)
                self.lost.discard(record.key)
            elif isinstance(record, ClipLost):
                self.lost.add(record.key)
            else:
                self.fingerprints.add(fingerprint(record))
            if isinstance(record, ContinuousStored):
                self.continuous.add((record.run, record.name))
            elif isinstance(record, EventListed) and record.clip in self.listed:
                self.event_clips[self.listed[record.clip].run, record.event.id] = record.clip
