"""Keeps a run's events.jsonl in step with its journal."""

from pathlib import Path

from smart_recorder.clips.events import append_events, read_events, update_events
from smart_recorder.clips.trigger_log import TriggerLog
from smart_recorder.core import files
from smart_recorder.core.model import Event
from smart_recorder.restorer.journal import Journal
from smart_recorder.restorer.problems import Problems
from smart_recorder.runs.layout import CLIPS, EVENTS_FILE


class EventList:
    def __init__(self, folder: Path, journal: Journal, trigger_log: TriggerLog, problems: Problems) -> None:
        self._path = folder / EVENTS_FILE
        self._journal = journal
        self._trigger_log, self._problems = trigger_log, problems
        self._listed: dict[str, Event] | None = None
        self._logged: set[str] = set()

    @property
    def is_current(self) -> bool:
        return self._listed is not None and not self._unlike(self._listed)

    def write(self) -> None:
        """Adds the events that it lacks, which is all if it was removed. Then it corrects those that have changed."""
        if not self._journal.begun:  # or the list would pass for that of a run without a journal
            return
        if self._listed is None or not self._path.is_file():
            self._listed = self._read()
            self._logged.update(self._listed)
        listed = self._listed
        events = self._unlike(self._listed)
        changed = [event for event in events if event.id in listed]
        if new := [event for event in events if event.id not in listed]:
            self._listed = None  # a write that fails may still leave lines, so the file is then read again
            append_events(self._path, new)
            self._listed = listed
            self._trigger_log.append([event for event in new if event.id not in self._logged])
            listed.update((event.id, event) for event in new)
            self._logged.update(event.id for event in new)
        if changed:
            update_events(self._path, changed)
            listed.update((event.id, event) for event in changed)

    def _unlike(self, listed: dict[str, Event]) -> list[Event]:
        events = self._journal.events.values()
        return [event for event in events if (line := listed.get(event.id)) is not event and line != event]

    def _read(self) -> dict[str, Event]:
        clips = self._path.with_name(CLIPS)
        if self._path.is_dir():
            self._problems.set_aside(self._path, "it is not a file")
        for folder in (clips.parent, clips):
            if folder.is_file():
                self._problems.set_aside(folder, "it is not a folder")
        files.make_folder(clips)
        files.append_lines(self._path, [])
        return {event.id: event for event in read_events(self._path, self._problems.report)}
