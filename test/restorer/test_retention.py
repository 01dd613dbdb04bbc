import shutil

import pytest

from smart_recorder.config.schema import Output
from smart_recorder.core import files
from smart_recorder.restorer.retention import Retention

from support import independent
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


def squeeze(bench, by, **options):
    """On a disk that is `by` bytes short of min_free."""
    free = lambda root: DISK - files.size_of(root)  # noqa: E731
    retention = Retention(bench.output, Output(min_free=free(bench.root) + by), free)
    retention.enforce(**options)
    return retention


def test_continuous_files_go_first_then_clips_by_priority_and_age(bench, caplog):
    squeeze(bench, 1)
    assert ticks(independent.runs(bench.root)[0] / "continuous", "/small") == span(5.1, 14)
    for _ in range(6):
        squeeze(bench, 1)
    deleted = [record.args[1].name.rpartition("_")[2] for record in caplog.records if "deleted" in record.msg]
    assert deleted == ["0.mcap", "1.mcap", "2.mcap", "old", "new", "crash", "bumper"]


def test_a_clip_being_written_cannot_push_out_a_more_important_one(bench):
    squeeze(bench, DISK, writing_priority=0)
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
    ) == sorted([*theirs, run / "events.jsonl"])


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


def test_clips_that_an_uploader_has_emptied_no_longer_count(bench):
    retention = Retention(bench.output, Output(max_size=DISK))
    retention.enforce()
    for path in bench.root.glob("2*/clips/*/*"):
        path.unlink()
    retention._settings = Output(max_size=files.size_of(independent.runs(bench.root)[0]))
    retention.enforce()
    assert ticks(independent.runs(bench.root)[0] / "continuous", "/small") == span(0.1, 14)
