"""Reads a store from docs/spec/store.md alone. It takes a folder; a bucket is copied to one first."""

import hashlib
import json
from collections import Counter

from smart_recorder import Reader

from support import independent


def robots(store):
    return sorted(path.stem for path in store.glob("v1/robots/*.json"))


def heartbeat(store, robot):
    return json.loads((store / f"v1/robots/{robot}.json").read_text())


def records(store, kind=None):
    """Each with its `robot`."""
    found = []
    for log in sorted(store.glob("v1/log/*")):
        paths = sorted(log.glob("*.jsonl"))
        assert [path.name for path in paths] == [f"{n + 1:012d}.jsonl" for n in range(len(paths))]
        found += [json.loads(line) | {"robot": log.name} for path in paths for line in path.read_text().splitlines()]
    return [record for record in found if kind in (None, record["type"])]


def stored_names(store):
    """In the order in which the clips arrived."""
    names = {(record["robot"], record["key"]): record["name"] for record in records(store, "clip")}
    return [names[record["robot"], record["key"]] for record in records(store, "stored")]


def assemble(store, record, folder):
    folder.mkdir(parents=True)
    for file in record["files"]:
        parts = [(store / "v1/parts" / record["robot"] / name).read_bytes() for name in file["parts"]]
        assert [hashlib.sha256(part).hexdigest() for part in parts] == file["parts"]
        assert max(map(len, parts), default=0) <= 4_000_000
        assert (folder / file["name"]).write_bytes(b"".join(parts)) == file["size"]
    return folder


def messages(folder):
    return Counter((message.channel.topic, message.time, message.data) for message in Reader(folder).messages())


def check_clips(store, clips, scratch):
    """These clips, and no others, are in the store once and whole."""
    assert sorted(stored_names(store)) == sorted(clip.name for clip in clips)
    by_manifest = {(clip / "clip.json").read_bytes(): clip for clip in clips}
    for record in records(store, "stored"):
        clip = by_manifest[(store / "v1/clips" / record["robot"] / record["key"] / "clip.json").read_bytes()]
        original = messages(clip) if any(clip.glob("*.hyf")) else Counter(independent.read_bag(clip))
        assert messages(assemble(store, record, scratch / record["robot"] / record["key"])) == original
