import os
import shutil
from pathlib import Path

import pytest

from smart_recorder.config.schema import Output
from smart_recorder.core import files
from smart_recorder.restorer.problems import Problems
from smart_recorder.restorer.retention.retention import Growing, Retention
from smart_recorder.runs.age import Ages
from smart_recorder.runs.upload_notices import give_notice
from smart_recorder.runs.uploads import Uploaded, note_uploaded

import support
from support import independent, samples
from support.bench import Bench, span, ticks

DISK = 10**9


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path, "output: {segment_time: 5}")
    for name, priority in (("bumper", 100), ("old", 0), ("crash", 50), ("new", 0)):
        bench.advance(3)
        bench.event(1, 1, trigger=name, priority=priority)
    bench.advance(2)
    bench.stop()
    return bench


def retention_of(bench, settings, *free):
    return Retention(bench.output, settings, Ages(bench.output), Problems(bench.output), *free)


def squeeze(bench, by, **options):
    """On a disk that is `by` bytes short of min_free."""
    free = lambda root: DISK - files.size_of(root)  # noqa: E731
    retention = retention_of(bench, Output(min_free=free(bench.root) + by), free)
    retention.enforce(**options)
    return retention


def test_continuous_files_go_first_then_clips_by_priority_and_age(bench, caplog):
    squeeze(bench, 1)
    assert ticks(independent.runs(bench.root)[0] / "continuous", "/small") == span(5.1, 14)
    for _ in range(6):
        squeeze(bench, 1)
    assert deleted(caplog) == ["0.mcap", "1.mcap", "2.mcap", "old", "new", "crash", "bumper"]


@pytest.mark.parametrize("kind", ["draft", "continuous", "spool"])
def test_what_is_being_written_cannot_push_out_a_more_important_clip(bench, kind):
    squeeze(bench, DISK, growing=lambda: [Growing(0, DISK, kind)])
    assert [clip.name.rpartition("_")[2] for clip in independent.clips(bench.root)] == ["bumper", "crash"]


def test_only_our_own_files_are_deleted(bench):
    clip, (run,) = independent.clips(bench.root)[0], independent.runs(bench.root)
    theirs = [
        clip / "notes.txt",
        run / "continuous/continuous_9.mcap",
        run / "continuous/mine.mcap",
        bench.root / "a.mcap",
    ]
    for path in theirs:
        path.write_text("mine")
    theirs += shutil.copytree(clip, clip.with_name("kept_by_hand")).iterdir()
    assert "cannot be held" in squeeze(bench, DISK).warning
    assert sorted(
        path for path in bench.root.rglob("*") if path.is_file() and (run in path.parents or path.suffix == ".mcap")
    ) == sorted([*theirs, run / "events.jsonl", run / "deleted.jsonl"])


def test_spool_max_size_beats_the_pins_of_the_lowest_priority_and_the_clip_says_so(tmp_path):
    bench = Bench(tmp_path, "spool: {codec: none, segment_size: 20kB, max_size: 700kB}", large_size=2000)
    bench.advance(2.9)
    bench.event(2, 9, trigger="bumper", priority=100)
    bench.advance(11.1)
    bench.event(1, 40, trigger="chatty")
    bench.advance(42)
    assert files.size_of(bench.output.spool) < 750_000
    assert "spool.max_size holds" in bench.restorer.snapshot.warnings[0]
    bumper, chatty = map(independent.clip_json, bench.stop())
    assert (bumper["complete"], chatty["complete"]) == (True, False)
    assert "spool.max_size removed part of the span" in chatty["notes"]


def test_small_topics_are_copied_before_spool_max_size_removes_them(tmp_path):
    bench = Bench(tmp_path, "spool: {codec: none, segment_size: 20kB, max_size: 100kB}", large_size=2000)
    bench.advance(10, restore=False)
    bench.restorer.step()
    assert files.size_of(bench.output.spool) <= 100_000
    bench.stop()
    assert ticks(independent.runs(bench.root)[0] / "continuous", "/small") == span(0.1, 10)


def test_clips_that_an_uploader_has_emptied_no_longer_count(bench):
    retention = retention_of(bench, Output(max_size=DISK))
    retention.enforce()
    for path in bench.root.glob("2*/clips/*/*"):
        path.unlink()
    retention._settings = Output(max_size=files.size_of(independent.runs(bench.root)[0]))
    retention.enforce()
    assert ticks(independent.runs(bench.root)[0] / "continuous", "/small") == span(0.1, 14)


def test_a_run_whose_clock_started_at_1970_is_not_taken_for_the_oldest(tmp_path):
    bench = Bench(tmp_path, "triggers: [{type: small_topics, enabled: false}]")
    for name in ("older", "newer"):
        bench.advance(2)
        bench.event(1, 0, trigger=name)
        bench.advance(1)
        bench.stop()
        bench.step = -samples.START
        bench.start_recorder(launch=name)
        bench.start_restorer()
    bench.stop()
    squeeze(bench, 1)
    assert [clip.name[:4] + clip.name[-6:] for clip in independent.clips(bench.root)] == ["1970_newer"]


def test_runs_that_the_release_wrote_are_ordered_by_the_best_date_that_they_have(bench):
    changed = {"19700101T000005Z": 1_650_000_000, "19700101T000001Z": 60, "20210101T000000Z": 0, "20230101T000000Z": 0}
    for name, when in changed.items():
        (bench.root / name).mkdir()
        (bench.root / name / "events.jsonl").touch()
        os.utime(bench.root / name / "events.jsonl", (when, when))
    ages = Ages(bench.output)
    ages.add_found_runs([])
    expected = ["20210101T000000Z", "19700101T000005Z", "20230101T000000Z", "19700101T000001Z"]
    assert sorted(changed, key=ages.rank) == expected


def test_a_check_does_not_visit_old_runs(bench, monkeypatch):
    monkeypatch.setattr("smart_recorder.runs.inventory._SURVEY_SHARE", 1e-9)
    retention = retention_of(bench, Output(max_size=DISK))
    retention.enforce()
    visited = []
    monkeypatch.setattr(os, "listdir", visited.append)
    assert retention.enforce()
    assert visited == []


def mark(path):
    note_uploaded(path.parents[1], Uploaded(f"{path.parent.name}/{path.name}", "store"))


def deleted(caplog):
    return [record.args[1].name.rpartition("_")[2] for record in caplog.records if "deleted" in record.msg]


def test_what_is_uploaded_goes_first_and_a_clip_that_awaits_its_hook_last(bench, caplog):
    (run,), (bumper, old, crash, _) = independent.runs(bench.root), independent.clips(bench.root)
    for path in bumper, crash, run / "continuous/continuous_1.mcap":
        mark(path)
    for _ in range(7):
        squeeze(bench, 1, awaiting_hook={f"{run.name}/{old.name}"})
    assert deleted(caplog) == ["1.mcap", "crash", "bumper", "0.mcap", "2.mcap", "new", "old"]


def test_what_is_being_written_pushes_out_an_uploaded_clip_of_any_priority(bench):
    mark(independent.clips(bench.root)[0])
    squeeze(bench, DISK, growing=lambda: [Growing(0, DISK, "draft")])
    assert [clip.name.rpartition("_")[2] for clip in independent.clips(bench.root)] == ["crash"]


@pytest.mark.parametrize("is_killed", [False, True])
def test_an_upload_from_an_old_run_is_noticed_without_a_visit_to_the_others(bench, monkeypatch, caplog, is_killed):
    monkeypatch.setattr("smart_recorder.runs.inventory._SURVEY_SHARE", 1e-9)
    monkeypatch.setattr("smart_recorder.runs.inventory._QUICK_SURVEY", 0)
    (run,), (bumper, _, crash, _) = independent.runs(bench.root), independent.clips(bench.root)
    other = shutil.copytree(run, run.with_name("20200101T000000Z"))
    retention = retention_of(bench, Output(max_size=DISK))
    retention.enforce()
    visited, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: visited.append(str(path)) or listdir(path))
    for clip in bumper, crash:
        if is_killed:  # between the mark and its second notice, and with a check just before the mark
            steps = [lambda run: None, lambda run: (give_notice(run), retention.enforce())]
            monkeypatch.setattr("smart_recorder.runs.uploads.give_notice", lambda run, s=steps: s.pop()(run))
        retention._settings = Output(max_size=DISK)
        mark(clip)
        retention._settings = Output(max_size=sum(f.stat().st_size for f in stored_files(run, other)) - 1)
        assert retention.enforce()
    assert deleted(caplog) == ["bumper", "crash"]
    assert visited and all(path.startswith(str(run)) for path in visited)


def test_a_new_file_never_takes_the_name_of_one_that_was_uploaded_and_deleted(tmp_path):
    bench = Bench(tmp_path)
    bench.advance(2)
    bench.restorer.close()
    (first,) = bench.root.glob("2*/continuous/*.mcap")
    mark(first)
    squeeze(bench, 1)
    bench.start_restorer()
    bench.advance(2)
    bench.stop()
    assert [path.name for path in first.parent.glob("*.mcap")] == ["continuous_1.mcap"]


def test_a_run_that_was_uploaded_last_may_be_taken_away(bench):
    (run,) = independent.runs(bench.root)
    other = shutil.copytree(run, run.with_name("20200101T000000Z"))
    mark(other / "continuous/continuous_0.mcap")
    retention = retention_of(bench, Output(max_size=DISK))
    retention.enforce()
    shutil.rmtree(other)
    retention._settings = Output(max_size=files.size_of(run) - 1)
    assert (retention.enforce(), retention.deletions) == (True, 1)


def stored_files(*runs):
    return [Path(folder, name) for run in runs for folder, _, names in os.walk(run) for name in names]


@pytest.mark.parametrize("upload", ["", "upload: {to: store, continuous: false}"])
def test_a_deleted_only_copy_shows_in_the_status(tmp_path, upload):
    bench = Bench(tmp_path, f"output: {{max_size: 100kB}}\n{upload}")
    bench.padding = os.urandom(55_000)
    for name in "first", "second":
        bench.advance(3)
        bench.event(0.2, 0, trigger=name)
    bench.advance(1)
    (clip,), snapshot = bench.stop(), bench.restorer.snapshot
    assert clip.name.endswith("second")
    assert snapshot.deleted_only_copies == (1 if upload else None)
    assert [text.endswith("_first") for text in snapshot.warnings if "only copy" in text] == [True] * bool(upload)


def test_verify_tells_a_clip_that_retention_deleted_from_one_that_is_lost(bench):
    (folder,) = independent.runs(bench.root)
    while len(independent.clips(bench.root)) == 4:
        squeeze(bench, 1)
    result = support.run("verify", folder)
    assert (result.returncode, "retention deleted the clip of the 'old' event" in result.stdout) == (0, True)
    shutil.rmtree(independent.clips(bench.root)[0])
    result = support.run("verify", folder)
    assert (result.returncode, "has no clip of the 'bumper' event" in result.stdout) == (1, True)
