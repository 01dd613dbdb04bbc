"""Size limits that cannot have been meant. Obeying one would delete recordings or flood the disk with files."""

import shutil
from pathlib import Path
from typing import Annotated

from smart_recorder.core import formatting
from smart_recorder.core.errors import InputError
from smart_recorder.core.options import NeedsUnit, Range, Size, StatedSize

Quota = Annotated[Size, Range(100_000, 2**62)]
SizeWithUnit = Annotated[Size, NeedsUnit(below=10_000)]

DEFAULT_MIN_FREE = Size(2 * 10**9)


def check_min_free(min_free: int | None, folder: Path) -> None:
    """Raises InputError if even an empty disk would not have that much free.

    The default is never refused, even where a preset or a saved config spells it out. See `usable_min_free`.
    """
    total = shutil.disk_usage(folder).total
    if min_free and min_free != DEFAULT_MIN_FREE and 0 < total <= min_free:  # some network file systems report no size
        place = min_free.place if isinstance(min_free, StatedSize) else ""
        raise InputError(
            f"{place}output.min_free is {formatting.size(min_free)}, but the whole disk of {folder} holds "
            f"{formatting.size(total)}, so every recording would be deleted; lower it, or set it to null"
        )


def usable_min_free(min_free: int | None, folder: Path) -> int:
    """On a disk that is too small for the default, a tenth of the disk takes its place."""
    total = shutil.disk_usage(folder).total
    if min_free == DEFAULT_MIN_FREE and 0 < total <= DEFAULT_MIN_FREE:
        return total // 10
    return min_free or 0
