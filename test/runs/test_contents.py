import os
import shutil

import pytest

from smart_recorder.runs.contents import read_run
from smart_recorder.runs.walker import find_runs

from support import SECOND, independent
from support.bench import Bench


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A run with two clips, between which the clock was set back."""
    bench = Bench(tmp_path_factory.mktemp("recorded"))
    for name, priority in ("first", 7), ("second", 0):
        bench.advance(2)
        bench.event(1, 0, trigger=name, priority=priority)
        bench.advance(1)
        bench.step -= 3600 * SECOND
    bench.stop()
    return independent.runs(bench.root)[0]


@pytest.fixture
def run(recorded, tmp_path):
    return shutil.copytree(recorded, tmp_path / recorded.name)


def contents(run):
    return read_run(run, run.parent)


def first_clip(run):
    return min(contents(run).clips.values(), key=lambda clip: clip.position)


def test_clips_are_ordered_as_they_were_made_whatever_the_clock_said(run):
    assert first_clip(run).name.endswith("_first")
    assert min(contents(run).clips).endswith("_second")


def test_a_renamed_clip_keeps_its_key(run):
    clip = first_clip(run)
    clip.path.rename(clip.path.with_name("mine"))
    renamed = contents(run).clips["mine"]
    assert (renamed.key, renamed.is_renamed) == (clip.key, True)


def test_a_copy_of_a_clip_is_not_a_second_clip(run):
    clip = first_clip(run)
    shutil.copytree(clip.path, clip.path.with_name("0_copy"))
    assert (len(contents(run).clips), [copy.name for copy in contents(run).copies]) == (2, ["0_copy"])


@pytest.mark.parametrize("damage", [os.unlink, lambda f: os.truncate(f, 9), lambda f: os.truncate(f, 10**9)])
def test_a_clip_without_a_readable_manifest_is_still_a_clip(run, damage):
    clip = first_clip(run)
    damage(clip.path / "clip.json")
    found = contents(run).clips[clip.name]
    assert (found.priority, found.complete, "clip.json" in found.damage) == (7, False, True)


def test_an_oversized_list_is_named_and_hides_no_clip(run):
    os.truncate(run / "events.jsonl", 4 * 10**9)
    found = contents(run)
    assert (len(found.clips), len(found.events), "over the limit" in found.problems[0]) == (2, 2, True)


def test_a_file_that_the_bag_does_not_list_is_not_finished(run):
    finished = contents(run).continuous
    (run / "continuous/continuous_10.mcap").touch()
    assert contents(run).continuous == finished != []


def test_runs_are_found_at_any_depth_and_once(run, tmp_path):
    deep = shutil.copytree(run, tmp_path / "a/b/renamed")
    (deep / "events.jsonl").unlink()
    (tmp_path / "a/link").symlink_to(tmp_path)
    (tmp_path / "clips").mkdir()
    assert list(find_runs(tmp_path, pytest.fail)) == [run, deep]


def test_a_listed_continuous_file_counts_whatever_its_name(run):
    *others, file = contents(run).continuous
    listing = run / "continuous/metadata.yaml"
    listing.write_text(listing.read_text().replace(file.name, "drive.mcap"))
    file.path.rename(file.path.with_name("drive.mcap"))
    file.path.with_name("ive.mcap").touch()
    found = contents(run)
    assert (found.continuous[:-1], found.problems) == (others, [])
    assert (found.continuous[-1].name, found.continuous[-1].is_renamed) == ("drive.mcap", True)
