import errno
import json
import os
import shutil

import pytest

from smart_recorder.core import files
from smart_recorder.runs.record import RunRecords, run_age
from smart_recorder.runs.walker import recorded_runs

from support import SECOND, samples
from support.bench import Bench

LATE, EARLY = "20240101T000000Z", "19700101T000030Z"


def by_age(root):
    return [run.name for run in sorted(recorded_runs(root), key=run_age)]


def make_run(root, name):
    (root / name / "clips").mkdir(parents=True)
    (root / name / "events.jsonl").touch()
    return root / name


@pytest.fixture
def boot(tmp_path, monkeypatch):
    """Records a run on a clock that starts at these seconds, and then loses the spool and .state."""

    def boot(seconds):
        monkeypatch.setattr(samples, "START", seconds * SECOND)
        bench = Bench(tmp_path)
        bench.advance(1)
        bench.stop()
        shutil.rmtree(bench.output.spool)
        shutil.rmtree(bench.output.state)
        return bench.root

    return boot


def test_the_order_of_runs_outlasts_the_state_and_a_copy(boot, tmp_path):
    boot(31)
    assert by_age(shutil.copytree(boot(30), tmp_path / "copy")) == ["19700101T000031Z", EARLY]


def test_a_run_with_the_name_of_a_removed_one_is_the_newest(boot):
    boot(30)
    shutil.rmtree(boot(31) / EARLY)
    assert by_age(boot(30)) == ["19700101T000031Z", EARLY]


def test_a_run_is_the_newest_while_a_full_disk_does_not_take_its_number(boot, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "full")

    root = boot(31)
    records = RunRecords(root)
    records.number_new_runs([EARLY])
    make_run(root, EARLY)
    monkeypatch.setattr(files, "replace_text", refuse)
    with pytest.raises(OSError, match="full"):
        records.save()
    assert max(recorded_runs(root), key=records.age).name == EARLY


def test_runs_without_a_number_are_ordered_by_the_best_date_that_they_have(tmp_path):
    changed = {"19700101T000005Z": 1_650_000_000, "19700101T000001Z": 60, "20210101T000000Z": 0, "20230101T000000Z": 0}
    for name, when in changed.items():
        for path in make_run(tmp_path, name).iterdir():
            os.utime(path, (when, when))
    assert by_age(tmp_path) == ["20210101T000000Z", "19700101T000005Z", "20230101T000000Z", "19700101T000001Z"]


@pytest.fixture
def old_folder(tmp_path):
    """An output folder from before run.json, in which the run of 1970 is the newer, and has a failed hook."""
    root = tmp_path / "out"
    make_run(root, LATE)
    (make_run(root, EARLY) / "clips/a_clip").mkdir()
    for path in (root / EARLY).iterdir():
        os.utime(path, (1_600_000_000, 1_600_000_000))
    (root / ".state").mkdir()
    (root / ".state/order.txt").write_text(f"{EARLY}\n\n{LATE}\n\n{EARLY}\n\n{EARLY}/a_clip\n")
    (root / ".state/failed_hooks.json").write_text(json.dumps({f"{EARLY}/a_clip": 50}))
    (root / ".state/uploaded_runs.txt").write_text(f"\n{LATE}\n")
    return root


def test_an_old_folder_keeps_its_order_before_and_after_its_files_are_taken_over(old_folder):
    assert by_age(old_folder) == [LATE, EARLY]
    bench = Bench(old_folder.parent)
    bench.advance(1)
    bench.stop()
    assert by_age(old_folder) == [LATE, EARLY, "20231114T221320Z"]
    assert not [*old_folder.glob(".state/*.txt"), *old_folder.glob(".state/failed_hooks.json")]


def test_an_old_folder_keeps_its_failed_hooks(old_folder):
    Bench(old_folder.parent).stop()  # with no on_clip, so they go on waiting
    shutil.rmtree(old_folder / ".state")
    Bench(old_folder.parent, "on_clip: [touch, '{clip}/done']").stop()
    assert (old_folder / EARLY / "clips/a_clip/done").exists()
    assert RunRecords(old_folder).failed_hooks() == []
