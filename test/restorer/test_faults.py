"""One bad thing is set aside and reported, and everything else goes on."""

import errno
import json
import shutil
from pathlib import Path

import pytest

from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Event
from smart_recorder.hyperframe.records import Record, RecordType
from smart_recorder.hyperframe.segment.writer import SegmentWriter
from smart_recorder.recorder.startup import Launch, Overrides
from smart_recorder.restorer import failures
from smart_recorder.restorer.clips import queue as clip_queue
from smart_recorder.restorer.continuous.bag import Continuous
from smart_recorder.restorer.events.intake import Arrival, is_redelivery
from smart_recorder.restorer.journal import EventAdded, EventPublished, Evicted, Journal

from support import independent, run, samples, wait_for
from support.bench import Bench, span, ticks

GOLDEN = Path(__file__).with_name("golden") / "0.1.0_power_cut"
RUN = "20231114T221320Z"
JOURNAL = f".state/{RUN}/journal.jsonl"
SHORT_SPOOL = "triggers: []\nmax_backward_time: 2\nspool: {segment_size: 4kB}\n"
TOO_LARGE = OSError(errno.EFBIG, "File too large")
DESCRIPTION = samples.channel("/description", qos=(samples.LATCHED,))


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(failures, "FIRST_WAIT", 0)


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(GOLDEN, tmp_path / "out")


def assert_completed(output):
    assert [ticks(clip, "/large") for clip in independent.clips(output)] == [span(0.5, 1.5), span(2.4, 3.6)]
    assert ticks(output / RUN / "continuous", "/small") == span(0.1, 3.6)


def stop(bench):
    assert bench.session.close(10)
    bench.restore(final=True)
    return "; ".join(bench.restorer.close())


def test_keys_and_entries_of_a_later_version_are_ignored(stored):
    entries = [json.loads(line) for line in (stored / JOURNAL).read_text().splitlines()]
    for entry in entries:
        for part in (entry, entry.get("event", {}), entry.get("continuous", {})):
            part["later"] = [1]
    (stored / JOURNAL).write_text("".join(json.dumps(entry) + "\n" for entry in [{"uploaded": "x"}, *entries]))
    assert run("finish", stored).returncode == 0
    assert_completed(stored)


@pytest.mark.parametrize("number", range(8))
def test_any_line_of_the_journal_can_be_lost(stored, number):
    lines = (stored / JOURNAL).read_bytes().splitlines(True)
    lines[number] = b"\xff" + lines[number][1:]
    (stored / JOURNAL).write_bytes(b"".join(lines))
    assert run("finish", stored).returncode == 1
    assert f"line {number + 1} is damaged" in (stored / "problems.log").read_text()
    assert_completed(stored)


def test_no_flipped_bit_makes_a_journal_unreadable(tmp_path):
    content, path = (GOLDEN / JOURNAL).read_bytes(), tmp_path / "journal.jsonl"
    for position in range(len(content)):
        path.write_bytes(content[:position] + bytes([content[position] ^ 1]) + content[position + 1 :])
        assert Journal(path).ids


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (f"{RUN}/continuous/metadata.yaml", "{"),
        (f"{RUN}/continuous/metadata.yaml", "rosbag2_bagfile_information: {files: [1]}"),
        (f"{RUN}/events.jsonl", "[\n"),
        (f"{RUN}/events.jsonl", None),
        (JOURNAL, None),
        ("spool/00000001_0.hyf", None),
    ],
)
def test_a_damaged_file_is_reported_and_the_run_is_completed(stored, name, content):
    (stored / name).unlink(missing_ok=True)
    if content is None:
        (stored / name).mkdir()
    else:
        (stored / name).write_text(content)
    assert run("finish", stored).returncode == 1
    assert_completed(stored)


def test_a_malformed_record_in_a_segment_is_reported(stored):
    writer = SegmentWriter(stored / "spool/00000001_0.hyf", run="20231114T221330Z")
    writer.write_record(Record(RecordType.LOSSES, {"begin": "soon"}))
    writer.close()
    assert run("finish", stored).returncode == 1
    assert "a record of losses cannot be read" in (stored / "problems.log").read_text()
    assert_completed(stored)


def test_the_defaults_stand_in_for_a_damaged_saved_config(stored):
    (stored / ".state/config.yaml").write_text("{")
    assert run("finish", stored).returncode == 1
    # By default, an unclean stop keeps more than this run is long.
    assert [ticks(clip, "/large") for clip in independent.clips(stored)] == [span(0.5, 1.5), span(0.1, 3.6)]


@pytest.mark.parametrize(
    ("error", "small_topics_fit"), [(TOO_LARGE, True), (KeyError("bug"), True), (KeyError("bug"), False)]
)
def test_a_clip_that_cannot_be_written_blocks_no_other(tmp_path, monkeypatch, error, small_topics_fit):
    write_clip = clip_queue.write_clip

    def failing(draft, plan, spool, **rest):
        if plan.priority and not (small_topics_fit and spool.segments[0].hides_large_topics):
            raise error
        return write_clip(draft, plan, spool, **rest)

    monkeypatch.setattr(clip_queue, "write_clip", failing)
    bench = Bench(tmp_path, SHORT_SPOOL)
    for trigger, priority in (("big", 100), ("later", 0)):
        bench.advance(2.9)
        bench.event(1, 0, trigger=trigger, priority=priority)
    bench.advance(20)
    assert bench.restorer.snapshot.pre_roll < 15
    assert "big" in bench.restorer.snapshot.warnings[-1]
    assert "big" in stop(bench)
    *reduced, later = independent.clips(bench.root)
    assert ticks(later, "/large") == span(4.9, 5.9)
    found = [(ticks(c, "/small"), ticks(c, "/large"), independent.clip_json(c)["complete"]) for c in reduced]
    assert found == [(span(2, 3), [], False)] * small_topics_fit
    assert "big" in (bench.root / "problems.log").read_text()


def test_a_clip_that_cannot_be_moved_into_place_is_kept_elsewhere(tmp_path, monkeypatch):
    replace = Path.replace

    def failing(source, target):
        if target.parent == bench.root / RUN / "clips" and target.name.endswith("stuck"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return replace(source, target)

    bench = Bench(tmp_path)
    monkeypatch.setattr(Path, "replace", failing)
    for trigger in ("stuck", "later"):
        bench.advance(2.9)
        bench.event(1, 0, trigger=trigger)
    for _ in range(10):
        bench.advance(0.2)
    assert "gave up delivering" in stop(bench)
    assert [clip.name[-5:] for clip in independent.clips(bench.root)] == ["later"]
    assert [ticks(clip, "/large") for clip in bench.output.state.glob("undelivered/*/*")] == [span(2, 3)]


def test_a_run_that_keeps_failing_does_not_pin_the_spool(tmp_path, monkeypatch):
    monkeypatch.setattr(failures, "_STUCK_AFTER", 3)
    monkeypatch.setattr(Continuous, "write", lambda *_: 1 / 0)
    bench = Bench(tmp_path, SHORT_SPOOL)
    bench.advance(30)
    bench.event(1, 0)
    bench.advance(1)
    assert bench.restorer.snapshot.pre_roll < 15
    assert "gave up restoring" in stop(bench)
    assert [ticks(clip, "/large") for clip in independent.clips(bench.root)] == [span(29.1, 30.1)]


def test_a_damaged_latched_cache_marks_one_clip_and_is_filled_again(tmp_path):
    bench = Bench(tmp_path, SHORT_SPOOL)
    bench.publish(DESCRIPTION, b"robot")
    bench.advance(20)
    (cached,) = bench.output.state.glob("*/latched/*.hyf")
    cached.write_bytes(bytes(100))
    for _ in range(2):
        bench.event(1, 0)
        for _ in range(6):
            bench.advance(1)
    assert "was set aside" in stop(bench)
    first, second = independent.clips(bench.root)
    assert [independent.clip_json(clip)["complete"] for clip in (first, second)] == [False, True]
    assert independent.payloads(second)["/description"] == [b"robot"]


@pytest.mark.parametrize("removed", ["", ".state", "spool", RUN])
@pytest.mark.parametrize("seconds", [3, 20])
def test_later_clips_are_whole_after_a_folder_is_removed(tmp_path, removed, seconds):
    bench = Bench(tmp_path, SHORT_SPOOL)
    bench.publish(DESCRIPTION, b"robot")
    bench.event(0, 1, trigger="before")
    bench.advance(seconds)
    shutil.rmtree(bench.root / removed)
    for _ in range(4):
        bench.advance(1)
    bench.start_restorer()
    bench.event(1, 0, trigger="after")
    bench.advance(1)
    clip = bench.stop()[-1]
    assert independent.clip_json(clip)["complete"]
    assert independent.payloads(clip)["/description"] == [b"robot"]
    assert [event["trigger"] for event in independent.events(bench.root)] == ["before", "after"]


def test_the_lock_and_the_saved_config_come_back(tmp_path):
    launch = Launch(None, tmp_path / "out", Overrides())
    saved = launch.output.saved_config.read_text()
    shutil.rmtree(tmp_path / "out")
    wait_for(lambda: launch.output.saved_config.exists() and (launch.output.state / "launcher.lock").exists(), "both")
    assert launch.output.saved_config.read_text() == saved
    with pytest.raises(InputError, match="another recorder"):
        Launch(None, tmp_path / "out", Overrides())
    launch.close()


def test_an_id_that_a_later_run_uses_again_is_a_new_event(tmp_path):
    bench = Bench(tmp_path)
    for launch in ("second", "third"):
        bench.event(0, 1, id="same")
        bench.advance(3)
        bench.stop()
        bench.start_recorder(launch=launch)
        bench.start_restorer()
    assert len(bench.stop()) == len(independent.events(bench.root)) == 2


def test_in_simulation_the_publish_time_tells_a_rerun_from_a_redelivery(tmp_path):
    event, journal = Event("same", "test", "", 5, 4, 6), Journal(tmp_path / "journal.jsonl")
    journal.add(EventAdded(event, 0), EventPublished("same", 1000))
    assert [is_redelivery(Arrival(event, 5, 0, sent), Journal(journal.path)) for sent in (1000, 2000)] == [True, False]


def test_a_flipped_bit_in_a_journal_is_noticed_or_changes_nothing(tmp_path):
    journal = Journal(tmp_path / "journal.jsonl")
    journal.add(EventAdded(Event("id", "test", "café", 50, 40, 60, 7), 123), Evicted((1, 2, "full")))
    content = journal.path.read_bytes()
    for position in range(len(content) - 1):  # without its last byte, a line counts as cut off by a crash
        journal.path.write_bytes(content[:position] + bytes([content[position] ^ 1]) + content[position + 1 :])
        read = Journal(journal.path)
        assert read.damage or (read.pending, read.evictions) == (journal.pending, journal.evictions)


def test_a_key_that_is_added_to_a_line_with_a_crc_is_ignored(tmp_path):
    journal = Journal(tmp_path / "journal.jsonl")
    journal.add(EventAdded(Event("id", "test", "", 5, 4, 6), 0))
    entry = json.loads(journal.path.read_text())
    entry["later"] = entry["event"]["later"] = 1
    journal.path.write_text(json.dumps(entry, sort_keys=True) + "\n")
    read = Journal(journal.path)
    assert (read.damage, read.pending) == ([], journal.pending)


def test_an_event_without_an_id_is_listed_once_after_its_line_is_lost(tmp_path):
    bench = Bench(tmp_path)
    bench.event(0, 9)
    bench.advance(1)
    assert bench.session.close(10)
    (bench.root / JOURNAL).write_bytes((bench.root / JOURNAL).read_bytes().replace(b'"test"', b'"tesu"'))
    assert run("finish", bench.root).returncode == 1
    (clip,) = independent.clips(bench.root)
    assert independent.events(bench.root) == independent.clip_json(clip)["events"]


def test_long_ids_that_differ_at_their_ends_are_two_events(tmp_path):
    bench = Bench(tmp_path)
    for end in "aba":
        bench.event(0, 1, id="x" * 300 + end)
    bench.advance(2)
    bench.stop()
    assert len(independent.events(bench.root)) == 2


@pytest.mark.parametrize("size", [100, None], ids=["in part", "wholly"])
def test_damage_to_the_segment_that_a_crash_left_open_is_reported(stored, size):
    (path,) = (stored / "spool").iterdir()
    content = path.read_bytes()
    start = content.index(b"FPYH", len(content) // 2) if size else 0
    size = size or len(content)
    path.write_bytes(content[:start] + b"x" * size + content[start + size :])
    assert run("finish", stored).returncode == 1
    assert path.name in (stored / "problems.log").read_text()
