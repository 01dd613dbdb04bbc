"""Compares the runs on a robot with its log: what the store has not been told, and what it has not been sent."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from smart_recorder.clips.layout import CLIP_FILE
from smart_recorder.core.model import Event
from smart_recorder.runs.layout import CLIPS, EVENTS_FILE
from smart_recorder.runs.uploads import Uploaded, forget_uploaded, note_uploaded, read_uploaded
from smart_recorder.store.layout import ClipListed, ClipLost, EventListed, Record
from smart_recorder.uploader.local_runs import Item, LocalRun, item_key
from smart_recorder.uploader.robot_log import RobotLog, fingerprint


@dataclass
class Due:
    """Of one run."""

    records: list[Record] = field(default_factory=list)  # those that wait for no upload
    unlisted: dict[Item, list[Record]] = field(default_factory=dict)  # clips, with the records of their events
    unsent: list[Item] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.records or self.unsent or self.problems)


class Comparison:
    """Of one run. Its notes name the logs that know of it: ours, and those of the names that the robot had before."""

    def __init__(self, run: LocalRun, location: str, own: RobotLog, log_of: Callable[[str], RobotLog]) -> None:
        self._run, self._location, self._own = run, location, own
        self._all_notes = read_uploaded(run.folder)
        self._notes = [note for note in self._all_notes if note.store == location]
        self._earlier = [log_of(robot) for robot in {note.robot for note in self._notes} - {own.robot, ""}]

    def due(self, vehicle: str, *, continuous: bool) -> Due:
        run, due = self._run, Due(problems=self._run.problems)
        items = [*run.clips.values(), *(run.continuous if continuous else ())]
        due.unsent = [item for item in items if not self._is_stored(item)]
        due.unlisted = {item: [] for item in due.unsent if item.is_clip and item.key not in self._own.listed}
        lost: set[str] = set()
        for event in run.events.values():
            clip, key, name = run.clips.get(run.clip_names.get(event.id, "")), None, event.clip
            if clip:
                key, name = clip.key, clip.name
            elif listed := self._listed_before(event):
                key, name = listed.key, listed.name
            elif event.id in run.deleted and not self._is_elsewhere(name := run.deleted[event.id].clip or name):
                key = item_key(name or "deleted", run.name, name or event.id)
                if key not in lost and key not in self._own.listed:
                    due.records += [ClipListed(key, run.name, name or "", event.priority, 0, False), ClipLost(key)]
                    lost.add(key)
            described = replace(event, vehicle=event.vehicle or vehicle, run=event.run or run.name, clip=name)
            if not self._is_told(record := EventListed(described, key)):
                (due.unlisted.get(clip, due.records) if clip else due.records).append(record)
        return due

    def correct_notes(self, due: Due) -> None:
        """Makes uploaded.jsonl say what the logs say, since retention goes by it."""
        folder, noted = self._run.folder, {note.path for note in self._notes}
        stored = {item.relative: self._is_stored(item) for item in (*self._run.clips.values(), *self._run.continuous)}
        with contextlib.suppress(FileNotFoundError):
            if wrong := {path for path in noted if not stored.get(path, True)}:
                forget_uploaded(folder, self._location, wrong)
            missing = [path for path, is_stored in stored.items() if is_stored and path not in noted]
            if (due.records or due.unsent) and all(note.robot != self._own.robot for note in self._notes):
                missing.append(EVENTS_FILE)
            for path in missing:
                note_uploaded(folder, Uploaded(path, self._location, self._own.robot))

    def _is_stored(self, item: Item) -> bool:
        logs = self._own, *self._earlier
        if item.is_clip:
            return any(item.key in log.stored for log in logs)
        is_noted = any(note.path == item.relative for note in self._notes)  # a later run may have the same name
        return is_noted and any((item.run, item.name) in log.continuous for log in logs)

    def _is_elsewhere(self, clip: str | None) -> bool:
        return any(note.path == f"{CLIPS}/{clip}" and note.store != self._location for note in self._all_notes)

    def _listed_before(self, event: Event) -> ClipListed | None:
        for log in (self._own, *self._earlier):
            key = log.event_clips.get((self._run.name, event.id))
            if key and (log is self._own or key in log.stored):
                return log.listed[key]
        return None

    def _is_told(self, record: EventListed) -> bool:
        """A clip that is left to send under this name needs its events under this name."""
        mark = fingerprint(record)
        if any(record.clip in log.stored for log in self._earlier) and record.clip not in self._own.listed:
            return True
        return mark in self._own.fingerprints or (
            record.clip is None and any(mark in log.fingerprints for log in self._earlier)
        )


def vanished(log: RobotLog, root: Path, present: Collection[str]) -> Iterator[ClipListed]:
    """The listed clips that were never stored and are gone. The keys in `present` need no look at the disk."""
    for key in sorted(log.listed.keys() - log.stored - log.lost - set(present)):
        clip = log.listed[key]
        folders: Sequence[Path] = (root / clip.run, root) if clip.run == root.name else (root / clip.run,)
        if not any((folder / CLIPS / clip.name / CLIP_FILE).exists() for folder in folders):
            yield clip
