"""Checks a machine against a config. It changes nothing."""

import array
import contextlib
import fcntl
import os
import shlex
import shutil
import socket
import struct
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from smart_recorder.checks.costs import existing_parent
from smart_recorder.checks.survey import Survey
from smart_recorder.config.default_topics import why_none_can_fire, with_found_topics
from smart_recorder.config.schema import LATE_EVENT_TIME, Config
from smart_recorder.core import files
from smart_recorder.spool.folders import OutputFolder
from smart_recorder.triggers.base import inputs_of
from smart_recorder.triggers.silence import glob_covers
from smart_recorder.udp.sockets import least_rmem_max, sysctl_line

_DDS_BUFFER, _BACKLOG, _COALESCING = 8 << 20, 5000, 100
_BIG_MESSAGE = 512 << 10  # Fast DDS's default shared memory
_STOCK_RMEM_MAX = 212992
_UDP_HEADROOM = 2  # the next large message can come before the last one is read
_OLD_PROFILE_VARIABLE, _WITH_FAST_DDS_2 = "FASTRTPS_DEFAULT_PROFILES_FILE", ("humble", "iron", "jazzy")
_SIOCETHTOOL, _GET_COALESCING = 0x8946, 0x0E
_PROBE_BYTES, _HEADROOM = 64 << 20, 2


class Finding(NamedTuple):
    """One with no `fix` is good news."""

    subject: str
    text: str
    fix: str = ""


class Observation(NamedTuple):
    """What was seen of the running robot. `udp_capacity` is 0 unless the recorder would choose to receive by UDP."""

    distro: str
    rmw: str
    survey: Survey
    largest_message: int
    types: dict[str, str]  # of the topics that are published
    problems: list[str]
    udp_capacity: int = 0


def check_network(config: Config, largest_message: int, udp_capacity: int, root: Path = Path("/")) -> Iterator[Finding]:
    """The kernel's limits matter only for what our pools of sockets cannot hold."""
    overflows_dds = largest_message > max(_BIG_MESSAGE, udp_capacity // _UDP_HEADROOM)
    buffer = max([_DDS_BUFFER if overflows_dds else 0, *map(least_rmem_max, config.udp)])
    is_busy = buffer > _STOCK_RMEM_MAX
    settings = [
        ("socket buffers", "rmem_max", buffer, sysctl_line(buffer)),
        ("backlog", "netdev_max_backlog", _BACKLOG * is_busy, f"sudo sysctl -w net.core.netdev_max_backlog={_BACKLOG}"),
    ]
    for subject, name, needed, fix in settings:
        with contextlib.suppress(FileNotFoundError):  # a container may hide them
            value = int((root / "proc/sys/net/core" / name).read_text())
            is_low = value < needed
            yield Finding(subject, f"net.core.{name} is {value}" + f", under {needed}" * is_low, fix * is_low)
    delays = {card.parent.name: _coalescing(card.parent.name) for card in sorted(root.glob("sys/class/net/*/device"))}
    for name, delay in delays.items():
        yield judge_coalescing(name, delay, has_udp=bool(config.udp))


def judge_coalescing(card: str, microseconds: int | None, *, has_udp: bool) -> Finding:
    if microseconds is None:
        return Finding("interrupt coalescing", f"{card} has no such setting")
    text = f"{card} holds packets for {microseconds} µs"
    if has_udp and microseconds > _COALESCING:
        return Finding(
            "interrupt coalescing", f"{text}, which blurs their times", f"sudo ethtool -C {card} rx-usecs 50"
        )
    return Finding("interrupt coalescing", text)


def _coalescing(card: str) -> int | None:
    values = array.array("I", [_GET_COALESCING, *[0] * 22])
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle:
            fcntl.ioctl(handle, _SIOCETHTOOL, struct.pack("16sP16x", card.encode(), values.buffer_info()[0]))
    except OSError:
        return None
    return values[1]


def judge_profile(seen: Observation) -> Finding:
    variable = _OLD_PROFILE_VARIABLE if seen.distro in _WITH_FAST_DDS_2 else "FASTDDS_DEFAULT_PROFILES_FILE"
    profile = os.environ.get(variable) or os.environ.get(_OLD_PROFILE_VARIABLE)
    fix = f"export {variable}={shlex.quote(str(files.shipped('config') / 'fastdds_large_messages.xml'))}"
    if profile and not Path(profile).is_file():
        return Finding("DDS profile", f"{profile} does not exist", fix)
    if profile or "fastrtps" not in seen.rmw or seen.largest_message <= _BIG_MESSAGE:
        return Finding("DDS profile", profile or f"{seen.rmw} needs none for these messages")
    messages = f"messages of {seen.largest_message / 1e6:.1f} MB"
    if seen.largest_message * _UDP_HEADROOM <= seen.udp_capacity:
        return Finding("DDS profile", f"the recorder needs none, since it takes {messages} by UDP")
    place = f"a socket buffer of {seen.udp_capacity / 1e6:.1f} MB" if seen.udp_capacity else "Fast DDS's shared memory"
    return Finding("DDS profile", f"{messages} can overflow {place}", f"{fix}  # for the publishers too")


def check_graph(config: Config, seen: Observation) -> Iterator[Finding]:
    yield judge_profile(seen)
    for problem in seen.problems:
        is_missing = "not installed" in problem
        yield Finding(
            "message types", problem, "install or source that package" if is_missing else "give each topic one type"
        )
    if not seen.problems:
        yield Finding("message types", "all are installed, or described by their publishers")
    yield from _check_triggers(with_found_topics(config, seen.types), seen.types)


def _check_triggers(config: Config, types: dict[str, str]) -> Iterator[Finding]:
    fix = "run `smart_recorder init` while the robot's nodes run, and use the config that it writes"
    if cause := why_none_can_fire(config, types):
        yield Finding("triggers", cause, fix)
    for warning in config.warnings:
        yield Finding("triggers", warning, fix)
    known = types.keys() | {entry.topic_name for entry in config.udp}
    for _, trigger in config.triggers:
        for topic in dict.fromkeys(inputs_of(trigger).values()) if trigger.enabled else ():
            is_absent = not any(glob_covers(topic, name) for name in known)
            text = f"{trigger.name} watches {topic}" + ", which nobody publishes" * is_absent
            is_fault = is_absent and not config.has_default_triggers
            yield Finding("triggers", text, f"start its publisher, or change the topic of {trigger.name}" * is_fault)


def check_disk(config: Config, output: OutputFolder, rate: float) -> Iterator[Finding]:
    """`rate` is what the spool would take, in bytes a second."""
    root, spool = existing_parent(output.root), existing_parent(output.spool)
    try:
        speed = _write_speed(spool)
    except OSError as error:
        yield Finding("disk speed", f"cannot write in {spool}: {error.strerror}", "choose a folder that is writable")
        return
    text = f"{spool} takes {speed / 1e6:.0f} MB/s, and the spool needs {rate / 1e6:.1f}"
    yield Finding("disk speed", text, "use a faster disk, or a RAM disk for spool.dir" * (speed < _HEADROOM * rate))
    needed = rate * (config.max_backward_time + LATE_EVENT_TIME)
    pre_roll, limit = rate * config.longest_backward_time, config.spool.max_size
    if limit is not None and limit < pre_roll:
        text = f"spool.max_size holds {limit / rate:.0f} s of the {config.longest_backward_time:g} s needed"
        yield Finding("pre-roll", text, f"set spool.max_size to {needed / 1e6:.0f}MB or more")
    reserve = config.output.min_free or 0
    same_disk = root.stat().st_dev == spool.stat().st_dev
    held = sum(path.stat().st_size for path in output.segments())
    needs = {spool: min(needed, limit or needed) - held + reserve * same_disk} | ({} if same_disk else {root: reserve})
    for place, need in needs.items():
        free = shutil.disk_usage(place).free
        text = f"{place} has {free / 1e9:.1f} GB free, and needs {max(0, need) / 1e9:.1f} before any clip"
        yield Finding(
            "disk room", text, "free some room, or lower max_backward_time or output.min_free" * (free < need)
        )


def _write_speed(folder: Path) -> float:
    block = os.urandom(1 << 20)
    size = min(_PROBE_BYTES, shutil.disk_usage(folder).free // 4)
    with tempfile.TemporaryFile(dir=folder) as file:  # it never has a name
        started = time.monotonic()
        for _ in range(size // len(block) + 1):
            file.write(block)
        file.flush()
        os.fsync(file.fileno())
        return file.tell() / (time.monotonic() - started)
