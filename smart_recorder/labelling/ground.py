"""Tells the ground from the rest of a sweep, with Patchwork++."""

import contextlib
import ctypes
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from smart_recorder.sources.poses import Pose

_LOWEST_MOUNT = 0.1  # metres; a lower value is not taken as the lidar's height above the ground
_STDOUT = 1


@contextlib.contextmanager
def _native_output_discarded() -> Iterator[None]:
    """C++ writes to the file descriptor, past `sys.stdout`."""
    flush = ctypes.CDLL(None).fflush
    flush(None)  # what the caller's own native code has printed is kept
    with Path(os.devnull).open("wb") as nowhere, os.fdopen(os.dup(_STDOUT), "wb") as original:
        os.dup2(nowhere.fileno(), _STDOUT)
        try:
            yield
        finally:
            flush(None)
            os.dup2(original.fileno(), _STDOUT)


def ground_segmenter(mount: Pose | None) -> Any:
    """None if Patchwork++ is not installed."""
    try:
        import pypatchworkpp
    except ImportError:
        return None
    settings = pypatchworkpp.Parameters()
    settings.enable_RNR = False  # its noise filter assumes one vendor's scale of intensity
    if mount and mount.position[2] > _LOWEST_MOUNT:  # Patchwork++ refines this first guess
        settings.sensor_height = mount.position[2]
    with _native_output_discarded():  # its constructor announces itself, even when it is not verbose
        return pypatchworkpp.patchworkpp(settings)
