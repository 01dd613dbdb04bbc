"""The numbers that /diagnostics and `smart_recorder status` show. A line in `FIGURES` adds one to both."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from smart_recorder.core.formatting import duration, moment, size
from smart_recorder.core.units import SECOND
from smart_recorder.restorer.status.snapshot import Snapshot


class RecorderStats(NamedTuple):
    """The fields of the message that the figures need. Each topic is a TopicStats message."""

    queued_bytes: int = 0
    topics: Sequence[Any] = ()


class Figure(NamedTuple):
    """`key` is for programs, and never changes once it is released. `measure` gives None for what is not known."""

    key: str
    label: str
    measure: Callable[[Snapshot, RecorderStats], float | None]
    show: Callable[[Any], str] = str


def _total(counter: str) -> Callable[[Snapshot, RecorderStats], int]:
    return lambda _, recorder: sum(getattr(topic, counter) for topic in recorder.topics)


def _upload(name: str) -> Callable[[Snapshot, RecorderStats], int | None]:
    return lambda restorer, _: getattr(restorer.upload, name) if restorer.upload else None


def _last_upload(restorer: Snapshot, _: RecorderStats) -> int | None:
    return restorer.upload.last_success // SECOND if restorer.upload and restorer.upload.last_success else None


FIGURES = (
    Figure("pre_roll", "Pre-roll", lambda restorer, _: round(restorer.pre_roll, 1), "{:.1f} s".format),
    Figure("history", "History", lambda restorer, _: restorer.history and round(restorer.history, 1), duration),
    Figure("pending_clips", "Pending clips", lambda restorer, _: restorer.pending_clips),
    Figure("finished_clips", "Finished clips", lambda restorer, _: restorer.finished_clips),
    Figure("topic_count", "Topics", lambda _, recorder: len(recorder.topics)),
    Figure("received", "Messages received", _total("received")),
    Figure("dropped", "Messages dropped", _total("dropped")),
    Figure("lost", "Messages lost", _total("lost")),
    Figure("queued_bytes", "Queue", lambda _, recorder: recorder.queued_bytes, size),
    Figure("spool_bytes", "Spool", lambda restorer, _: restorer.spool_bytes, size),
    Figure("history_bytes", "History on disk", lambda restorer, _: restorer.history_bytes, size),
    Figure("free_disk_bytes", "Free disk", lambda restorer, _: restorer.free_bytes, size),
    Figure("deletions", "Deletions", lambda restorer, _: restorer.deletions),
    Figure("deleted_bytes", "Deleted", lambda restorer, _: restorer.deleted_bytes, size),
    Figure("segments_pruned_early", "Segments pruned early", lambda restorer, _: restorer.early_prunings),
    Figure("failed_hooks", "Failed hooks", lambda restorer, _: restorer.failed_hooks),
    Figure("pending_hooks", "Pending hooks", lambda restorer, _: restorer.pending_hooks),
    Figure("problems", "Problems", lambda restorer, _: restorer.problems),
    Figure("upload_backlog_clips", "Clips to upload", _upload("backlog_clips")),
    Figure("upload_backlog_bytes", "Upload backlog", _upload("backlog_bytes"), size),
    Figure("uploaded_clips", "Uploaded clips", _upload("uploaded_clips")),
    Figure("upload_lost_clips", "Clips never uploaded", _upload("lost_clips")),
    Figure("upload_last_success", "Last upload success", _last_upload, lambda seconds: moment(seconds * SECOND)),
    Figure("deleted_only_copies", "Only copies deleted", lambda restorer, _: restorer.deleted_only_copies),
)


def measure_figures(restorer: Snapshot, recorder: RecorderStats) -> dict[str, float]:
    values = ((figure.key, figure.measure(restorer, recorder)) for figure in FIGURES)
    return {key: value for key, value in values if value is not None}
