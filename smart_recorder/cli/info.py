import argparse
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from smart_recorder.bags.cyber.side_data import without_origin
from smart_recorder.checks.decoding import undecodable_topics
from smart_recorder.checks.inventory import take_inventory
from smart_recorder.checks.judge import judge_timeline
from smart_recorder.cli import display
from smart_recorder.clips.gaps import Timeline
from smart_recorder.core import files, formatting
from smart_recorder.core.findings import DAMAGED
from smart_recorder.core.units import SECOND
from smart_recorder.hyperframe.clocks import Clock
from smart_recorder.messages.video.lossy import Lossy, lossy_topics
from smart_recorder.sources import open_source
from smart_recorder.sources.stamps import Stamps, sensor_clocks


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="PATH", type=Path)
    parser.add_argument("--json", action="store_true")


def run(arguments: argparse.Namespace) -> int:
    source = open_source(arguments.source)
    timeline = Timeline()
    stamps = Stamps()
    inventory = take_inventory(source, timeline, stamps)
    start, end = source.span
    stored = files.size_of(source.path)
    raw = sum(topic.bytes for topic in inventory.values())
    side_data = without_origin(source.side_data())
    facts: dict[str, Any] = {
        "path": str(source.path),
        "start": start,
        "end": end,
        "duration": (end - start) / SECOND,
        "count": sum(topic.count for topic in inventory.values()),
        "bytes": raw,
        "stored_bytes": stored,
        "ratio": raw / stored,
        "topics": {
            name: {key: getattr(topic, key) for key in ("type", "count", "rate", "bytes", "stored_bytes", "ratio")}
            for name, topic in inventory.items()
        },
        "metadata": [record._asdict() for record in side_data.metadata],
        "attachments": [{"name": a.name, "media_type": a.media_type, "bytes": a.size} for a in side_data.attachments],
        "custom_data": side_data.custom_data,
        "ros_distro": side_data.ros_distro,
        "lossy": {topic: asdict(lossy) for topic, lossy in lossy_topics(source.counts).items()},
        "undecodable": undecodable_topics(source),
        "damage": source.damage,
    }
    clocks = sensor_clocks(source, stamps)
    for name, topic in facts["topics"].items():
        topic["clock"] = _describe_clock(clocks[name][-1]) if name in clocks else None
    judgement = judge_timeline(source, timeline)
    facts["complete"] = not judgement.findings
    facts["findings"] = list(map(asdict, judgement.findings))
    if arguments.json:
        print(json.dumps(facts, indent=2))
    else:
        _print(facts)
        display.print_findings([finding for finding in judgement.findings if finding.kind != DAMAGED], judgement.notes)
        display.complain("warning", list(facts["undecodable"].values()))
    return display.report_damage(source.damage)


def _describe_clock(clock: Clock) -> dict[str, Any]:
    return {
        "offset": clock.offset / SECOND,
        "drift_ppm": clock.drift * 1e6,
        "jitter": clock.jitter / SECOND,
        "synchronised": clock.is_synchronised,
    }


def _print(facts: dict[str, Any]) -> None:
    span = f"{facts['duration']:.3f} s from {formatting.moment(facts['start'])}"
    print(f"{display.printable(facts['path'])}: {facts['count']} messages in {span}")
    raw, stored = formatting.size(facts["bytes"]), formatting.size(facts["stored_bytes"])
    print(f"{raw} stored in {stored}, a ratio of {facts['ratio']:.2f}\n")
    rows: list[tuple[object, ...]] = [("Topic", "Type", "Count", "Hz", "Size", "Ratio")]
    for name, topic in facts["topics"].items():
        rate, ratio = ("" if topic[key] is None else f"{topic[key]:.2f}" for key in ("rate", "ratio"))
        rows.append((name, topic["type"], topic["count"], rate, formatting.size(topic["bytes"]), ratio))
    display.print_table(rows, "<<>>>>")
    for lossy in facts["lossy"].values():
        print(display.printable(Lossy(**lossy).describe()))
    rows = [
        *(
            ("metadata", record["name"], formatting.counted(len(record["values"]), "key"))
            for record in facts["metadata"]
        ),
        *(("attachment", entry["name"], formatting.size(entry["bytes"])) for entry in facts["attachments"]),
        *(("custom_data", key, value) for key, value in facts["custom_data"].items()),
    ]
    if rows:
        print()
        display.print_table([("Side data", "Name", "Content"), *rows], "<<<")
    rows = [
        (
            name,
            f"{c['offset']:+.6f} s",
            f"{c['drift_ppm']:+.1f} ppm",
            f"{c['jitter'] * 1000:.2f} ms",
            "yes" if c["synchronised"] else "no",
        )
        for name, topic in facts["topics"].items()
        if (c := topic["clock"])
    ]
    if rows:
        print()
        display.print_table([("Sensor clock", "Offset", "Drift", "Jitter", "Looks synchronised"), *rows], "<>>><")
