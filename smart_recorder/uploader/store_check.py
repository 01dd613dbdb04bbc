"""What `doctor` says of the store. It only reads."""

from collections.abc import Iterator
from pathlib import Path

from smart_recorder.checks.doctor import Finding
from smart_recorder.config.upload import check_store_place
from smart_recorder.core.errors import Error
from smart_recorder.runs.uploads import read_status
from smart_recorder.store.client import Store, require_library
from smart_recorder.store.layout import HEARTBEATS


def check_store(location: str | None, output: Path) -> Iterator[Finding]:
    if not location:
        return
    try:
        check_store_place(location, output)
        if "://" not in location and not Path(location).exists():
            require_library()
            yield Finding("store", f"{location} does not exist, so the uploader will make that folder")
        else:
            Store(location).objects(HEARTBEATS)
            yield Finding("store", f"{location} can be listed; writing to it was not tried")
    except (Error, OSError) as error:
        yield Finding("store", str(error), "correct that or upload.to; until then, clips stay on the robot")
    if last_error := read_status(output).error:
        yield Finding("upload", f"the last attempt failed: {last_error}", f"run: smart_recorder upload {output}")
