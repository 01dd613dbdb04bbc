"""Turns what a store holds back into ordinary bags."""

import hashlib
import json
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from smart_recorder.bags.storage import Storage
from smart_recorder.bags.writer import BagWriter
from smart_recorder.clips.layout import CLIP_FILE, SAMPLED_FILE
from smart_recorder.clips.manifest import Manifest
from smart_recorder.clips.sinks import fill, keep_side_data
from smart_recorder.core import files, formatting
from smart_recorder.core.draft import drafted
from smart_recorder.core.errors import DamageError, InputError
from smart_recorder.core.typed_json import from_json
from smart_recorder.desk.catalog.catalog import Catalog, Entry
from smart_recorder.sources import open_source
from smart_recorder.store import layout
from smart_recorder.store.client import Store

Progress = Callable[[float], None]

_THREADS = 8
_FILE_NAME = re.compile(rf".+\.hyf|attachment_[0-9]+\.bin|{re.escape(SAMPLED_FILE)}")


def download_bag(catalog: Catalog, entry: Entry, output: Path, progress: Progress | None = None) -> int:
    """Writes the event's clip as a rosbag2 folder with its clip.json, and returns the number of messages.

    The output appears whole or not at all. Raises UnavailableError, DamageError, StoreError or InputError.
    """
    stored = catalog.stored_files(entry)
    with drafted(output, catalog.clip_folder(entry)) as draft:
        return _write_clip(catalog, entry, stored, draft, progress)


def download_mcap(catalog: Catalog, entry: Entry, output: Path, progress: Progress | None = None) -> int:
    """Like `download_bag`, but as one MCAP file."""
    stored = catalog.stored_files(entry)
    with drafted(output, catalog.clip_folder(entry), folder=False) as draft, _scratch(draft) as bag:
        count = _write_clip(catalog, entry, stored, bag, progress)
        first, *others = bag.glob("*.mcap")
        if others:
            raise InputError("the clock stepped back during this clip, so it does not fit one file; get it as a bag")
        first.replace(draft)
    return count


@contextmanager
def _scratch(beside: Path) -> Iterator[Path]:
    """Not in /tmp, which may be small."""
    with TemporaryDirectory(dir=beside.parent) as folder:
        yield Path(folder)


def _write_clip(
    catalog: Catalog, entry: Entry, stored: Sequence[layout.StoredFile], bag: Path, progress: Progress | None
) -> int:
    try:
        manifest = catalog.manifest(entry)
    except FileNotFoundError:
        raise DamageError(f"the {CLIP_FILE} of event {entry.event.id} is missing") from None
    name = entry.clip.name if entry.clip and layout.is_plain(entry.clip.name) else "clip"
    damage = entry.clip.damage if entry.clip else ()
    with _scratch(bag) as segments:
        if not (folder := catalog.clip_folder(entry)):
            fetch_segments(catalog.store, entry.origin, stored, segments, progress)
            if not damage:  # or it is known to hold less than the manifest says
                write_manifest(segments, manifest)
        count = copy_messages(folder or segments, BagWriter(bag, name))[0]
    write_manifest(bag, manifest, damage)
    return count


def copy_messages(folder: Path, writer: BagWriter) -> tuple[int, Storage]:
    """Returns their number and their source. Raises DamageError if any are damaged, or fewer than clip.json says."""

    def check(source: Storage) -> None:
        if source.damage:
            raise DamageError(f"it is damaged: {source.damage[0].replace(f'{folder}/', '').replace(f'{folder}: ', '')}")

    try:
        source = open_source(folder)
    except InputError as error:
        raise DamageError(f"it cannot be read: {error}") from None
    check(source)
    keep_side_data(writer, source.side_data())
    count = fill(writer, source.channels_matching(None), source.messages())
    check(source)
    return count, source


def write_manifest(folder: Path, content: bytes, damage: Sequence[str] = ()) -> None:
    """Writes the robot's clip.json, with `files` naming those in this folder, and the `damage` among its notes."""
    try:
        values = json.loads(content)
        from_json(Manifest, values)
    except (ValueError, RecursionError, DamageError) as error:
        raise DamageError(f"the clip's {CLIP_FILE} is damaged: {error}") from None
    if damage:
        values["complete"] = False
        values["notes"] = [*values.get("notes", ()), *(f"damaged on the robot: {line}" for line in damage)]
    values["files"] = sorted(path.name for path in folder.iterdir())
    files.replace_text(folder / CLIP_FILE, json.dumps(values, indent=2) + "\n")


def fetch_segments(
    store: Store, robot: str, stored: Sequence[layout.StoredFile], folder: Path, progress: Progress | None = None
) -> None:
    """Each part is checked against its name, and each file against its size."""
    for file in stored:
        if not layout.is_plain(file.name) or not _FILE_NAME.fullmatch(file.name):
            raise DamageError(f"{file.name[:200]!r} is not the name of a segment or an attachment")
        if not 0 <= file.size <= len(file.parts) * layout.PART_SIZE:
            raise DamageError(f"the parts of {file.name} cannot make up its size")
    if not stored or len({file.name for file in stored}) < len(stored):
        raise DamageError("the store's record lists no segment, or one of them twice")
    total, done = sum(file.size for file in stored), 0
    if total > shutil.disk_usage(folder).free:
        raise InputError(f"the download takes {formatting.size(total)}, which is more than the disk has free")
    with ThreadPoolExecutor(_THREADS) as pool:
        for file in stored:
            with (folder / file.name).open("wb") as output:
                for start in range(0, len(file.parts), _THREADS):
                    for part in pool.map(lambda name: _part(store, robot, name), file.parts[start : start + _THREADS]):
                        done += output.write(part)
                    if output.tell() > file.size:
                        break
                    if progress:
                        progress(done / max(total, 1))
                if output.tell() != file.size:
                    raise DamageError(f"the parts of {file.name} do not make up its {file.size} bytes")


def _part(store: Store, robot: str, sha256: str) -> bytes:
    if not re.fullmatch("[0-9a-f]{64}", sha256):
        raise DamageError(f"{sha256[:200]!r} is not the name of a part")
    key = layout.part_key(robot, sha256)
    try:
        content = store.get(key, limit=layout.PART_SIZE)
    except FileNotFoundError:
        raise DamageError(f"{key} is missing from the store") from None
    if hashlib.sha256(content).hexdigest() != sha256:
        raise DamageError(f"{key} is damaged: its content does not fit its name")
    return content
