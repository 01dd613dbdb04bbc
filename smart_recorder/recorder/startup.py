"""What happens before anything is recorded, the same under both launchers."""

import os
import secrets
import shutil
import threading
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from smart_recorder.bags.plugin import load_rosbag2
from smart_recorder.config.limits import check_min_free
from smart_recorder.config.loader import dump_config, load_config
from smart_recorder.config.schema import Config
from smart_recorder.core import files
from smart_recorder.core.errors import InputError
from smart_recorder.recorder.static_info import read_config_files
from smart_recorder.spool.folders import OutputFolder
from smart_recorder.udp.sockets import open_socket

DEFAULT_OUTPUT = "recordings"


def check_storage(config: Config) -> None:
    if config.output.storage != "mcap":
        load_rosbag2(config.output.storage, to_write=True)


def prepare_output(config: Config, root: Path) -> OutputFolder:
    """Raises InputError if a recording with this config could not work."""
    config.check_pre_roll()
    check_storage(config)
    read_config_files(config.static_info)
    if config.on_clip and not shutil.which(config.on_clip[0]):
        raise InputError(f"on_clip: '{config.on_clip[0]}' is not a program; give a list such as [rsync, -a, ...]")
    pinned = {*config.cpus.recorder, *config.cpus.packer, *config.cpus.restorer}.union(*(e.cpus for e in config.udp))
    if pinned and not pinned <= (usable := os.sched_getaffinity(0)):
        raise InputError(f"cannot pin to CPU {min(pinned - usable)}; this process may use {sorted(usable)}")
    if len({entry.topic_name for entry in config.udp}) < len(config.udp):
        raise InputError("two entries under udp have the same topic")
    output = OutputFolder(root, config)
    output.prepare()
    check_min_free(config.output.min_free, output.root)
    return output


class SavedConfig:
    """The copy of the config that restarted nodes and `finish` read."""

    def __init__(self, config: Config, output: OutputFolder) -> None:
        self._path, self._text = output.saved_config, dump_config(config)
        self._lock = threading.Lock()

    def save(self) -> bool:
        """Also puts back a copy that was removed or damaged. A full disk is no reason to stop: room may be made."""
        with self._lock:
            try:
                if not self._path.exists() or self._path.read_bytes() != self._text.encode():
                    files.make_folder(self._path.parent)
                    files.replace_text(self._path, self._text, mode=0o600)  # it may hold secrets
            except OSError:
                return False
        return True


class Overrides(NamedTuple):
    """The flags that take the place of config keys."""

    use_sim_time: bool = False
    spool_dir: Path | None = None

    def apply(self, config: Config) -> Config:
        spool = replace(config.spool, dir=str(self.spool_dir.absolute())) if self.spool_dir else config.spool
        return replace(config, spool=spool, use_sim_time=config.use_sim_time or self.use_sim_time)

    def flags(self) -> list[str]:
        return ["--use-sim-time"] * self.use_sim_time + [f"--spool-dir={self.spool_dir}"] * bool(self.spool_dir)


class Launch:
    """Checks everything that can be checked, then holds the output folder while its nodes run."""

    def __init__(self, config_source: str | None, root: Path, overrides: Overrides) -> None:
        self.config = overrides.apply(load_config(config_source))
        self.output = prepare_output(self.config, root)
        self.output.lock("launcher", "recorder", "restorer").close()
        for source_socket in [open_socket(entry) for entry in self.config.udp]:
            source_socket.close()
        saved = SavedConfig(self.config, self.output)
        self._lock = self.output.lock("launcher", upkeep=saved.save)
        source = self.output.saved_config if saved.save() else config_source
        self.node_arguments = [
            f"--output={self.output.root}",
            f"--launcher={os.getpid()}.{secrets.token_hex(4)}",
            *([f"--config={source}"] if source else []),
            *overrides.flags(),
        ]

    @property
    def stop_limit(self) -> float:
        """After this many seconds, a node that was told to stop is killed."""
        return max(self.config.stop_timeout, 5) + 10

    def close(self) -> None:
        self._lock.close()
