"""Finds out which vehicle recorded a run."""

import contextlib
import socket
from collections.abc import Sequence
from pathlib import Path

from smart_recorder.bags.storage import selecting
from smart_recorder.clips.events import read_events
from smart_recorder.clips.vehicle import vehicle_name
from smart_recorder.config.schema import Config
from smart_recorder.core import files
from smart_recorder.core.errors import Error
from smart_recorder.core.topics import STATIC_INFO_TOPIC, is_own
from smart_recorder.runs.contents import RunContents, digest
from smart_recorder.runs.layout import EVENTS_FILE
from smart_recorder.sources import open_source


def vehicle_of_runs(newest_runs: Sequence[Path], config: Config) -> str:
    """Asks the events first, since an output of post_process is often uploaded by another machine."""
    for run in () if config.static_info.vehicle.name else newest_runs[:20]:
        with contextlib.suppress(OSError, Error):
            for event in read_events(run / EVENTS_FILE, lambda _: None):
                if event.vehicle:
                    return event.vehicle
    return vehicle_name(config, (), socket.gethostname())


def vehicle_of_old_events(run: RunContents, config: Config, state: Path) -> str:
    """Returns the vehicle for the events that name none. The answer is saved, since it costs opening a bag."""
    if all(event.vehicle for event in run.events.values()):
        return ""
    saved = state / "vehicles" / digest(run.name)
    if not saved.exists():
        files.make_folder(saved.parent)
        files.replace_text(saved, recorded_vehicle(run, config))
    return saved.read_text(errors="replace")


def recorded_vehicle(run: RunContents, config: Config) -> str:
    for item in (*run.clips.values(), *run.continuous)[:3]:
        with contextlib.suppress(OSError, Error):
            source = open_source(item.path)
            if channels := [channel for channel in source.counts if is_own(channel.topic, STATIC_INFO_TOPIC)]:
                return vehicle_name(config, source.messages(selecting(channels)))
    return vehicle_name(config, ())
