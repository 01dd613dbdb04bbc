"""What the restorer has promised and done for one run. Each entry is durable before it takes effect."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from smart_recorder.clips.plan import SteadyEvent
from smart_recorder.core import files
from smart_recorder.core.model import Event
from smart_recorder.triggers.ids import unscoped_id


def read_lines(path: Path) -> list[dict[str, Any]]:
    """The JSON lines of a file. Removes a last line that a crash cut off, so that appending can go on."""
    lines, size = [], 0
    if path.exists():
        with path.open("r+b") as file:
            for line in file:
                if not line.endswith(b"\n") or b"\0" in line:
                    file.truncate(size)
                    break
                lines.append(json.loads(line))
                size += len(line)
    return lines


class Journal:
    def __init__(self, path: Path) -> None:
        self.ids: set[str] = set()
        self.pending: dict[str, SteadyEvent] = {}
        self.unlisted: list[Event] = []  # not known to be in events.jsonl
        self.clip_names: set[str] = set()
        self.unannounced: dict[str, dict[str, Any]] = {}
        self.pending_hooks: list[str] = []
        self.continuous: dict[str, Any] | None = None
        self.evictions: list[tuple[int, int, str]] = []
        self.begun = self.finished = False
        self._path = path
        for entry in read_lines(path):
            self._apply(entry)

    def begin(self) -> None:
        self._append([{"begun": True}])

    def add_events(self, events: Sequence[SteadyEvent]) -> None:
        self._append([{"event": asdict(steady.event), "offset": steady.offset} for steady in events])

    def add_clip(self, name: str, events: Sequence[Event], *, complete: bool) -> None:
        """Says that the clip's draft is whole, and only has to be moved into place."""
        self._append([{"clip": name, "ids": [event.id for event in events], "complete": complete}])

    def add_announcement(self, name: str) -> None:
        self._append([{"announced": name}])

    def add_hook_done(self, name: str) -> None:
        self._append([{"handed_over": name}])

    def add_continuous(self, progress: dict[str, Any]) -> None:
        self._append([{"continuous": progress}])

    def add_eviction(self, begin: int, end: int, cause: str) -> None:
        self._append([{"evicted": [begin, end, cause]}])

    def finish(self) -> None:
        self._append([{"finished": True}])

    def _append(self, entries: list[dict[str, Any]]) -> None:
        if entries:
            files.make_folder(self._path.parent)
            files.append_lines(self._path, map(json.dumps, entries))
        for entry in entries:
            self._apply(entry)

    def _apply(self, entry: dict[str, Any]) -> None:
        self.begun = True
        if "event" in entry:
            event = Event(**entry["event"])
            self.ids.add(unscoped_id(event))
            self.pending[event.id] = SteadyEvent(event, entry["offset"])
            self.unlisted.append(event)
        elif "clip" in entry:
            self.clip_names.add(entry["clip"])
            events = [self.pending.pop(event_id).event for event_id in entry["ids"]]
            self.unannounced[entry["clip"]] = {"events": events, "complete": entry["complete"]}
        elif "announced" in entry:
            self.unannounced.pop(entry["announced"], None)
            self.pending_hooks.append(entry["announced"])
        elif "handed_over" in entry:
            self.pending_hooks.remove(entry["handed_over"])
        elif "continuous" in entry:
            self.continuous = entry["continuous"]
        elif "evicted" in entry:
            self.evictions = [*self.evictions[-999:], tuple(entry["evicted"])]
        elif "finished" in entry:
            self.finished = True
