"""Writes a folder store from the records of store/layout.py, without the uploader."""

import hashlib
import json
import tempfile
from dataclasses import asdict
from pathlib import Path

from smart_recorder.clips.manifest import read_manifest
from smart_recorder.convert.packing import pack
from smart_recorder.core.model import Event
from smart_recorder.store import layout

from support import SECOND, samples


def event(name, seconds=0, **values):
    """`name` is its id, and `seconds` count from the start of the samples."""
    time = samples.START + round(seconds * SECOND)
    usual = {"trigger": "hard_brake", "description": "", "vehicle": "rover", "run": "run"}
    return Event(id=name, **{"time": time, "begin": time - SECOND, "end": time + SECOND, **usual, **values})


class StoredRobot:
    """One robot's share of the store in `root`."""

    def __init__(self, root, robot="rover-0001"):
        self.root, self.robot, self.next_number = Path(root), robot, 1

    def put(self, key, content):
        path = self.root / key
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    def log(self, *records):
        """Adds one file to the log. Bytes go in as they are."""
        content = b"".join(r if isinstance(r, bytes) else layout.log_file([r]) for r in records)
        self.next_number += 1
        return self.put(layout.log_key(self.robot, self.next_number - 1), content)

    def events(self, *events, clip=None):
        return self.log(*(layout.EventListed(one, clip) for one in events))

    def heartbeat(self, vehicle="rover", time=samples.START, **values):
        content = json.dumps(asdict(layout.Heartbeat(vehicle, time, **values)))
        return self.put(layout.heartbeat_key(self.robot), content.encode())

    def list_clip(self, folder, key="clip", previews=None, events=None):
        """A real clip's manifest and events, and these previews by name."""
        manifest, previews = read_manifest(folder), previews or {}
        for name, content in {layout.MANIFEST: (folder / layout.MANIFEST).read_bytes(), **previews}.items():
            self.put(layout.clip_file_key(self.robot, key, name), content)
        size, run = sum(path.stat().st_size for path in folder.iterdir()), folder.parents[1].name
        listed = layout.ClipListed(key, run, folder.name, manifest.priority, size, manifest.complete, tuple(previews))
        return self.log(listed, *(layout.EventListed(one, key) for one in events or manifest.events))

    def store_clip(self, folder, key="clip"):
        return self.log(layout.ClipStored(key, self.packed(folder)))

    def packed(self, source, part_size=layout.PART_SIZE):
        """Stores the parts of a recording, and gives its files."""
        stored = []
        with tempfile.TemporaryDirectory() as scratch:
            pack(source, Path(scratch, "packed"), "zstd")
            for path in sorted(Path(scratch, "packed").glob("*.hyf")):
                content = path.read_bytes()
                parts = [content[start : start + part_size] for start in range(0, len(content), part_size)]
                names = tuple(hashlib.sha256(part).hexdigest() for part in parts)
                for name, part in zip(names, parts, strict=True):
                    self.put(layout.part_key(self.robot, name), part)
                stored.append(layout.StoredFile(path.name, len(content), names))
        return tuple(stored)
