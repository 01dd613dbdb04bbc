"""events.jsonl and clip.json, as another version or a crash may have left them."""

import json
from dataclasses import asdict

import pytest

from smart_recorder import DamageError, Event, post_process
from smart_recorder.cli.main import main
from smart_recorder.clips.events import append_events, read_events
from smart_recorder.clips.manifest import read_manifest

from support import independent
from support.bags import braking_drive

EVENT = Event("a", "trigger", "text", 2, 1, 3)
LINE = json.dumps(asdict(EVENT))


@pytest.fixture
def run(tmp_path):
    return post_process(braking_drive(tmp_path / "bag"), layout="clips").output


def with_new_keys(value):
    if isinstance(value, list):
        return list(map(with_new_keys, value))
    if not isinstance(value, dict):
        return value
    return {key: with_new_keys(item) for key, item in value.items()} | (
        {} if not value or "/odom" in value else {"new": [1]}
    )


def test_keys_of_a_later_version_are_ignored(run, tmp_path):
    (clip,) = independent.clips(run)
    before = read_manifest(clip)
    (clip / "clip.json").write_text(json.dumps(with_new_keys(independent.clip_json(clip))))
    (run / "events.jsonl").write_text(json.dumps(with_new_keys(*independent.events(run))) + "\n")
    assert read_manifest(clip) == before
    assert list(read_events(run / "events.jsonl", pytest.fail)) == before.events
    assert [main(["report", str(path), "-o", str(tmp_path / f"{path.name}.html")]) for path in (run, clip)] == [0, 0]


@pytest.mark.parametrize(
    ("change", "cause"), [({"begin": "1"}, "'begin' has the wrong type"), ({"events": [{}]}, "'id'")]
)
def test_a_manifest_with_a_wrong_value_is_damage_that_names_the_key(run, tmp_path, change, cause):
    (clip,) = independent.clips(run)
    (clip / "clip.json").write_text(json.dumps(independent.clip_json(clip) | change))
    with pytest.raises(DamageError, match=cause):
        read_manifest(clip)
    assert [main(["report", str(path), "-o", str(tmp_path / f"{path.name}.html")]) for path in (run, clip)] == [1, 1]


@pytest.mark.parametrize(("ending", "count"), [(LINE[:20], 2), ("\0" * 9, 2), (LINE, 3)])
def test_appending_goes_on_after_a_last_line_without_its_end(tmp_path, ending, count):
    path = tmp_path / "events.jsonl"
    path.write_text(f"{LINE}\n{ending}")
    append_events(path, [EVENT])
    assert list(read_events(path, pytest.fail)) == [EVENT] * count


def test_a_damaged_line_costs_only_itself(tmp_path):
    path, damage = tmp_path / "events.jsonl", []
    path.write_text(f"{LINE}\n{LINE.replace('2', 'null')}\n[]\n{LINE}\n")
    assert list(read_events(path, damage.append)) == [EVENT] * 2
    assert damage == [f"{path}: line {number}: it is not an event" for number in (2, 3)]
