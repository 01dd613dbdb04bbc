"""Progress through a source, told by the time reached."""

from collections.abc import Callable

from smart_recorder.bags.storage import Storage

Progress = Callable[[float], None]

_STEPS = 500


def by_time(source: Storage, progress: Progress | None, low: float = 0, high: float = 1) -> Callable[[int], None]:
    span = max(1, source.end - source.start)
    due = source.start

    def reach(time: int) -> None:
        nonlocal due
        if progress and time >= due:
            due = time + span // _STEPS
            progress(low + (high - low) * (time - source.start) / span)

    return reach
