"""Deletes parts of a run, and keeps the run's own lists true. A full disk has room for those only afterwards."""

import contextlib
import time
from collections.abc import Iterator, Sequence

from smart_recorder.bags import metadata
from smart_recorder.clips.events import append_events
from smart_recorder.core import files
from smart_recorder.restorer.continuous.file_list import finished_files
from smart_recorder.restorer.problems import Problems
from smart_recorder.runs.contents import Item
from smart_recorder.runs.layout import DELETED_FILE

_UNLINK_TIME = 1.0  # seconds for one batch; long enough to be worth rewriting a week's metadata.yaml


def frees_room(item: Item, device: int) -> bool:
    """Says whether deleting it gives that disk anything. It does not if a backup has hard links to its files."""
    paths = [item.path / name for name in item.members] if item.is_clip else [item.path]
    with contextlib.suppress(OSError):
        return any(status.st_nlink == 1 and status.st_dev == device for status in (path.stat() for path in paths))
    return True


def delete_clip(clip: Item) -> Iterator[Item]:
    """Yields the clip once it is gone."""
    for name in clip.members:
        (clip.path / name).unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # someone's notes may be in it
        clip.path.rmdir()
    with contextlib.suppress(OSError):
        append_events(clip.folder / DELETED_FILE, clip.events)
    yield clip
    files.sync(clip.path.parent)


def delete_continuous(items: Sequence[Item], storage: str, problems: Problems, *, is_active: bool) -> Iterator[Item]:
    """Deletes files of one run, and yields each once it is gone. Their list is rewritten once, since that is slow."""
    folder = items[0].path.parent
    # An active run's writer repairs the list, since only that knows which file is open.
    listed = metadata.load_files(folder) if is_active else finished_files(folder, storage, problems)
    deadline = time.monotonic() + _UNLINK_TIME
    try:
        for item in items:
            item.path.unlink(missing_ok=True)
            yield item
            if time.monotonic() > deadline:
                break
    finally:
        if left := [info for info in listed if (folder / info.name).exists()]:
            with contextlib.suppress(OSError):  # on a disk that is still full; the next deletion tries again
                metadata.store_files(folder, left)
        else:
            (folder / metadata.FILE_NAME).unlink(missing_ok=True)
        files.sync(folder)
