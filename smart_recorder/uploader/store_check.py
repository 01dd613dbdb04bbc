"""What `doctor` says of the store. It only reads."""

from collections.abc import Iterator
from pathlib import Path

from smart_recorder.checks.doctor import Finding
from smart_recorder.config.upload import check_store_place
from smart_recorder.core import files
from smart_recorder.core.errors import Error
from smart_recorder.runs.uploads import read_status
from smart_recorder.store.client import Store, require_library
from smart_recorder.store.layout import HEARTBEATS
from smart_recorder.uploader.state import store_state
from smart_recorder.uploader.store_folder import StoreFolder


def check_store(location: str | None, output: Path) -> Iterator[Finding]:
    if not location:
        return
    try:
        check_store_place(location, output)
        is_folder = "://" not in location
        if is_folder:
            state = store_state(output, location)
            robot = str(files.read_object(state / "robot.json").get("robot", "unknown"))
            was_used = any(copy.stat().st_size for copy in state.glob("*.jsonl"))
            StoreFolder(location, state, was_used=was_used).check(robot)
        if is_folder and not Path(location).exists():
            require_library()
            yield Finding("store", f"{location} does not exist, so the uploader will make that folder")
        else:
            Store(location).objects(HEARTBEATS)
            yield Finding("store", f"{location} can be listed; writing to it was not tried")
    except (Error, OSError) as error:
        yield Finding("store", str(error), "correct that or upload.to; until then, clips stay on the robot")
    if last_error := read_status(output).error:
        yield Finding("upload", f"the last attempt failed: {last_error}", f"run: smart_recorder upload {output}")
