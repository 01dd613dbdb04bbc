"""A fault of the machine that lasts for a while costs nothing that the spool still holds."""

import errno
import os
import shutil
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from smart_recorder.bags.writer import BagWriter
from smart_recorder.core import files
from smart_recorder.restorer.clips import retries
from smart_recorder.spool import index

from support import independent, samples
from support.bench import Bench, span, ticks

SHORT_SPOOL = "triggers: []\nmax_backward_time: 2\nspool: {segment_size: 4kB}\n"
DESCRIPTION = samples.channel("/description", qos=(samples.LATCHED,))
FULL, READ_ONLY, BROKEN, NO_FILES = (
    OSError(code, os.strerror(code)) for code in (errno.ENOSPC, errno.EROFS, errno.EIO, errno.EMFILE)
)


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """Its clock runs five times as fast for the restorer's retries as for the recording."""
    bench, monotonic = Bench(tmp_path, SHORT_SPOOL), time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 5 * bench.elapsed / 1e9)
    bench.publish(DESCRIPTION, b"robot")
    bench.advance(2.9)
    return bench


@contextmanager
def failing(owner, name, error, when=lambda *_, **__: True):
    real = getattr(owner, name)

    def call(*arguments, **keywords):
        if when(*arguments, **keywords):
            raise error
        return real(*arguments, **keywords)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, call)
        yield


def writing_large_topics(error):
    return failing(BagWriter, "write", error, lambda _, message: message.channel.topic == "/large")


def reading_the_spool(error, name=".hyf"):
    return failing(Path, "open", error, lambda path, mode="r", **_: mode == "rb" and path.name.endswith(name))


def assert_nothing_is_lost(bench):
    bench.advance(2)
    (clip,) = bench.stop()
    assert independent.clip_json(clip)["complete"]
    assert ticks(clip, "/large") == span(1, 4)
    assert independent.payloads(clip)["/description"] == [b"robot"]
    assert ticks(clip.parents[1] / "continuous", "/small") == span(0.1, bench.elapsed / 1e9)
    assert len(independent.events(bench.root)) == 1


@pytest.mark.parametrize("error", [FULL, MemoryError()], ids=repr)
def test_a_clip_that_cannot_be_written_for_a_while_becomes_whole(bench, error):
    with writing_large_topics(error):
        bench.event(2, 1)
        bench.advance(24)
        assert "cannot write a clip" in bench.restorer.snapshot.error
    assert_nothing_is_lost(bench)


def test_a_restart_during_the_fault_loses_nothing(bench):
    bench.event(2, 1)
    bench.advance(0.1)
    with failing(Path, "open", READ_ONLY, lambda path, mode="r", **_: path.name == "journal.jsonl"):
        bench.start_restorer()
        bench.advance(24)
    assert_nothing_is_lost(bench)


def test_an_event_that_cannot_be_journaled_for_a_while_keeps_its_pre_roll(bench):
    with failing(files, "append_lines", FULL):
        bench.event(2, 1)
        bench.advance(24)
    assert_nothing_is_lost(bench)


def test_half_a_line_that_a_failed_write_left_in_the_journal_is_taken_back(bench, monkeypatch):
    def tear(path, lines):
        with path.open("a") as file:
            file.write("".join(lines)[:20])
        raise BROKEN

    with monkeypatch.context() as patch:
        patch.setattr(files, "append_lines", tear)
        bench.event(2, 1)
        bench.advance(0.2)
    bench.advance(0.5)
    bench.start_restorer()
    assert_nothing_is_lost(bench)


@pytest.mark.parametrize("error", [BROKEN, MemoryError()], ids=repr)
def test_continuous_goes_on_where_it_failed(bench, error):
    with failing(BagWriter, "sync", error):
        bench.event(2, 1)
        bench.advance(24)
    assert_nothing_is_lost(bench)


@pytest.mark.parametrize("error", [BROKEN, NO_FILES], ids=repr)
def test_a_spool_that_cannot_be_read_for_a_while_is_not_set_aside(bench, error):
    bench.event(2, 1)
    bench.advance(0.1)
    with reading_the_spool(error):
        bench.advance(16)
    assert_nothing_is_lost(bench)


def test_a_hyperframe_in_which_a_scan_fails_is_scanned_again(bench):
    bench.event(2, 1)
    with failing(index.Segment, "_is_repeat", BROKEN):
        bench.advance(2)
    assert_nothing_is_lost(bench)


def test_latched_messages_stay_in_the_spool_while_their_cache_cannot_be_written(bench):
    with failing(files, "make_folder", FULL, lambda path: path.name == "latched"):
        bench.advance(24)
    bench.event(1, 0)
    bench.advance(4)
    (clip,) = bench.stop()
    assert independent.clip_json(clip)["complete"]
    assert independent.payloads(clip)["/description"] == [b"robot"]


def test_a_clip_that_cannot_be_moved_for_a_while_reaches_its_place(bench):
    with failing(files, "move", READ_ONLY, lambda _, target: target.parent.name == "clips"):
        bench.event(2, 1)
        bench.advance(24)
    assert_nothing_is_lost(bench)


def test_a_stop_just_after_the_fault_does_not_wait_for_the_next_retry(bench):
    with writing_large_topics(FULL):
        bench.event(2, 1)
        bench.advance(10)
    assert ticks(*bench.stop(), "/large") == span(1, 4)


def test_a_segment_that_stays_unreadable_is_set_aside(bench, monkeypatch):
    monkeypatch.setattr(index, "READ_PATIENCE", 15)
    first = bench.output.segments()[0].name
    with reading_the_spool(BROKEN, first):
        bench.start_restorer()
        bench.advance(10)
    assert bench.restorer.snapshot.error == ""
    assert f"{first} was set aside" in (bench.root / "problems.log").read_text()


@pytest.mark.parametrize("reason", ["the fault outlasts the patience", "the disk is smaller than the clip"])
def test_a_clip_that_will_never_fit_keeps_its_small_topics(bench, monkeypatch, reason):
    if "patience" in reason:
        monkeypatch.setattr(retries, "PATIENCE", 20)
    else:
        usage = shutil.disk_usage(bench.root)._replace(total=100)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with writing_large_topics(FULL):
        bench.event(2, 1)
        bench.advance(12)
    (clip,) = independent.clips(bench.root)
    assert (ticks(clip, "/small"), ticks(clip, "/large")) == (span(1, 4), [])
    assert "large topics were left out" in independent.clip_json(clip)["notes"][0]
