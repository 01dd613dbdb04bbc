"""What the demo does before and after its drive, under both launchers."""

import json
import random
from collections import deque
from collections.abc import MutableMapping
from pathlib import Path

from smart_recorder import files
from smart_recorder.bags.reader import open_storage
from smart_recorder.bags.types import MessageType
from smart_recorder.recording.folders import CLIPS, CONTINUOUS, EVENTS_FILE, RUN_NAME
from smart_recorder.words import SECOND, STATS_TOPIC, InputError

DEMO_OUTPUT = "demo_output"

_QUIET_DOMAINS = range(215, 233)  # valid, clear of Linux's ephemeral ports, and seldom used


def isolate(environment: MutableMapping[str, str], domain: int | None) -> str:
    """The demo publishes /odom, which must never reach a real robot, even one on this host."""
    domain = random.choice(_QUIET_DOMAINS) if domain is None else domain
    environment.update(ROS_DOMAIN_ID=str(domain), ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST")
    if environment.get("ROS_DISTRO") == "humble":
        environment["ROS_LOCALHOST_ONLY"] = "1"
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
        environment.pop(name, None)
    return f"Driving a simulated vehicle, on this host only, in ROS_DOMAIN_ID={domain}."


def newest_run(output: Path) -> Path:
    runs = [path for path in output.iterdir() if RUN_NAME.fullmatch(path.name) and (path / EVENTS_FILE).exists()]
    if not runs:
        raise InputError(f"nothing was recorded in {output}")
    return max(runs)


def summarize(output: Path) -> str:
    run = newest_run(output)
    bags = [open_storage(path) for path in sorted((run / CONTINUOUS).glob("*.mcap"))]
    stats = deque((m for bag in bags for m in bag.messages(lambda c, *_: c.topic == STATS_TOPIC)), maxlen=1)
    seen = sum(t.received_bytes for m in stats for t in MessageType(m.channel).decode(m.data).topics)
    kept = files.size_of(run)
    lines = ["", "Events"]
    for event in map(json.loads, (run / EVENTS_FILE).read_text(encoding="utf-8").splitlines()):
        lines.append(f"  {(event['time'] - bags[0].start) / SECOND:5.1f} s  {event['trigger']}: {event['description']}")
    lines += ["Clips", *(f"  {files.size_of(c) / 1e6:5.1f} MB {c}" for c in sorted((run / CLIPS).iterdir()))]
    lines += ["Small topics", f"  {files.size_of(run / CONTINUOUS) / 1e6:5.1f} MB {run / CONTINUOUS}"]
    lines.append(f"Seen {seen / 1e6:.1f} MB, kept {kept / 1e6:.1f} MB ({kept / max(seen, 1):.1%}).")
    return "\n".join(lines)
