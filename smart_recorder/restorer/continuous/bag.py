"""Writes a run's small topics, each message once, across crashes and failed writes."""

import contextlib
import logging
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from smart_recorder.bags import metadata
from smart_recorder.bags.formats import open_storage
from smart_recorder.bags.plugin.writer import DRAFT_SUFFIX
from smart_recorder.bags.writer import BagWriter
from smart_recorder.clips.sinks import open_bag
from smart_recorder.config.schema import Output
from smart_recorder.core import files
from smart_recorder.core.batch import Batch
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Message
from smart_recorder.core.options import Size
from smart_recorder.core.units import FOREVER
from smart_recorder.restorer.continuous.file_list import finished_files, index_after_uploaded, index_of
from smart_recorder.restorer.journal import ContinuousSaved, Journal, Progress
from smart_recorder.restorer.problems import Problems
from smart_recorder.runs.layout import CONTINUOUS

log = logging.getLogger(__name__)

_ANY_EPOCH = -1
_MAX_APPENDED = 4096  # an append looks at all that it is offered, and may take just one


class Continuous:
    """Making one finishes the file that a crash left open. After an error, `abort` it and make another."""

    def __init__(self, folder: Path, scratch: Path, journal: Journal, output: Output, problems: Problems) -> None:
        self._folder = folder
        self._journal = journal
        self._progress = journal.continuous or Progress(output.storage)
        self._wants_split = False
        if folder.is_file():
            problems.set_aside(folder, "it is not a folder")
        if self._progress.storage != output.storage and any(folder.glob("*.mcap")):
            self._progress = replace(self._progress, storage="mcap")  # the files are better evidence
        size = min(output.segment_size, (output.max_size or FOREVER) // 10)  # only finished files can make room
        self._output = replace(output, storage=self._progress.storage, segment_size=Size(size))
        finished = finished_files(folder, self._progress.storage, problems, self._progress.open_index)
        if self._progress.open_index is not None:
            self._salvage(self._progress.open_index, scratch)
        shutil.rmtree(scratch, ignore_errors=True)
        if finished and not journal.continuous:
            self._salvage(index_of(finished[-1].name), scratch)
        self._salvage_unjournaled(scratch)
        self._writer = open_bag(folder, CONTINUOUS, self._output)
        self._writer.next_index = max(self._writer.next_index, index_after_uploaded(folder))
        self._order, self._ties = self._progress.order, self._progress.ties

    def write(self, batch: Batch, epoch: int) -> None:
        """Takes the run's small messages in order, from any point up to where it left off."""
        orders = batch.rows["order"]
        batch = batch[orders > np.maximum.accumulate(np.append(self._order - 1, orders))[:-1]]
        while batch:
            progress = self._progress
            count = 0
            if progress.open_index is not None and epoch == progress.epoch and not self._wants_split:
                count = self._writer.append(batch[:_MAX_APPENDED])
            if count:
                self._order = int(batch.rows["order"][count - 1]) + 1
            else:
                self._write_one(batch[0], epoch)
            batch = batch[count or 1 :]

    def _write_one(self, message: Message, epoch: int) -> None:
        progress = self._progress
        self._order = message.order + 1
        if progress.open_index is None and progress.epoch in (epoch, _ANY_EPOCH) and message.time <= progress.time:
            self._ties -= message.time == progress.time
            if message.time < progress.time or self._ties >= 0:
                return
        if epoch != progress.epoch or self._wants_split or self._writer.starts_file(message):
            self._wants_split = False
            self._writer.split()
            self._save(Progress(progress.storage, message.order, self._writer.next_index, epoch))
        self._writer.write(message)

    @property
    def open_bytes(self) -> int:
        """The size of the file that is being written."""
        paths = self._folder.glob(f"{CONTINUOUS}_{self._progress.open_index}.*")
        return sum(map(files.size_of, paths))

    def split_soon(self) -> None:
        """Has the next message start a new file, since only a finished one can be deleted."""
        self._wants_split = True

    def sync(self) -> None:
        self._writer.sync()

    def close(self) -> None:
        self._writer.close()
        if self._progress.open_index is not None:
            self._save(Progress(self._progress.storage, self._order))

    def abort(self) -> None:
        self._writer.abort()

    def _save(self, progress: Progress) -> None:
        self._journal.add(ContinuousSaved(progress))
        self._progress = progress

    def _salvage_unjournaled(self, scratch: Path) -> None:
        """A file follows the listed ones only if the journal has lost the line that told of it."""
        while True:
            index = 1 + max((index_of(info.name) for info in metadata.load_files(self._folder)), default=-1)
            if not any(self._folder.glob(f"{CONTINUOUS}_{index}.*")):
                return
            self._progress = replace(self._progress, epoch=_ANY_EPOCH)
            self._salvage(index, scratch)
            shutil.rmtree(scratch, ignore_errors=True)
            if not self._finished_file(f"{CONTINUOUS}_{index}"):
                return

    def _salvage(self, index: int, scratch: Path) -> None:
        """Turns what can be read of an unfinished file into a finished one. It can be interrupted and repeated."""
        stem = f"{CONTINUOUS}_{index}"
        if not self._finished_file(stem):
            self._set_aside(stem, scratch)
            writer = BagWriter(self._folder, CONTINUOUS, storage=self._output.storage)
            writer.next_index = index
            try:
                for message in _readable(next(scratch.iterdir(), None), self._output.storage):
                    writer.write(message)
                writer.split()
            finally:
                writer.abort()
        time, ties = -1, 0
        for message in _readable(self._finished_file(stem), self._output.storage):
            ties = ties + 1 if message.time == time else 1
            time = message.time
        self._save(replace(self._progress, open_index=None, time=time, ties=ties))
        log.info("finished the interrupted file %s", self._folder / stem)

    def _finished_file(self, stem: str) -> Path | None:
        paths = (self._folder / info.name for info in metadata.load_files(self._folder))
        return next((path for path in paths if path.stem == stem), None)

    def _set_aside(self, stem: str, scratch: Path) -> None:
        """If `scratch` already holds the original, what is in the bag is a copy that was interrupted."""
        files.make_folder(scratch)
        draft = self._folder / (stem + DRAFT_SUFFIX)
        remains = sorted(path for path in (*self._folder.glob(f"{stem}.*"), *draft.glob("*_0.*")) if path.is_file())
        if remains and not any(scratch.iterdir()):
            files.move(remains[0], scratch / remains[0].name)
        for path in remains:
            path.unlink(missing_ok=True)
        shutil.rmtree(draft, ignore_errors=True)


def _readable(path: Path | None, storage: str) -> Iterator[Message]:
    if path and path.exists():
        with contextlib.suppress(InputError):  # the crash came before even the header was on disk
            yield from open_storage(path, storage).messages()
