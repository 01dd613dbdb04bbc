"""Whether the spool may keep a history, and how much of its disk that must leave free."""

import re
import shutil
from pathlib import Path

from smart_recorder.config.limits import DEFAULT_MIN_FREE, usable_min_free
from smart_recorder.config.schema import MB, Config, Spool

_WORKING_ROOM = 200 * MB


def is_in_memory(folder: Path) -> bool:
    table = Path("/proc/self/mounts")
    mounts = [line.split()[1:3] for line in table.read_text(errors="replace").splitlines()] if table.exists() else []
    kinds = {Path(re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), place)): kind for place, kind in mounts}
    folder = folder.resolve()
    return next((kinds[place] for place in (folder, *folder.parents) if place in kinds), "") in ("tmpfs", "ramfs")


def keeps_history(config: Config, spool: Path) -> bool:
    """The default max_size does not count as set, even where a preset or a saved config spells it out."""
    has_own_limit = config.spool.max_size not in (None, Spool.max_size)
    return config.spool.max_age != 0 and (has_own_limit or not is_in_memory(spool))


def history_reserve(config: Config, spool: Path, root: Path) -> int:
    """Gives the bytes that stay free on the spool's disk. Both folders must exist."""
    working_room = min(max(_WORKING_ROOM, 2 * config.spool.segment_size), shutil.disk_usage(spool).total // 10)
    if spool.stat().st_dev == root.stat().st_dev and config.output.min_free is not None:
        return max(working_room, usable_min_free(config.output.min_free, root))
    return working_room if is_in_memory(spool) else max(working_room, usable_min_free(DEFAULT_MIN_FREE, spool))
