import json
import os
import sys
import types

import pytest

from smart_recorder.restorer import upload_watch
from smart_recorder.restorer.status.figures import RecorderStats, measure_figures
from smart_recorder.runs.health import HEALTH_FILE, State
from smart_recorder.runs.uploads import PULSE_FILE, UPLOAD_STATUS_FILE

from support.bench import Bench


def look(bench):
    bench.restorer.step()
    return bench.restorer.snapshot


def test_the_status_has_the_backlog_and_the_error_and_misses_a_dead_uploader(tmp_path, monkeypatch):
    pytest.importorskip("obstore")
    clock = types.SimpleNamespace(monotonic=lambda: 0, time_ns=lambda: 7)
    monkeypatch.setattr(upload_watch, "time", clock)
    bench = Bench(tmp_path, "upload: {to: store}")
    (bench.root / UPLOAD_STATUS_FILE).parent.mkdir()
    (bench.root / UPLOAD_STATUS_FILE).write_text('{"backlog_clips": 2, "last_success": 5000000000, "error": "no link"}')
    figures = measure_figures(snapshot := look(bench), RecorderStats())
    assert (figures["upload_backlog_clips"], figures["upload_last_success"]) == (2, 5)
    assert (snapshot.notes, snapshot.warnings) == (("upload: no link",), ())
    clock.monotonic = lambda: 20
    assert look(bench).warnings == ("no word from the uploader for 20 s",)
    (bench.root / PULSE_FILE).touch()
    os.utime(bench.root / PULSE_FILE, (1, 1))  # its clock says 1970
    assert look(bench).warnings == ()
    bench.restorer.publish_health(State.DEGRADED, "why")
    health = json.loads((bench.root / HEALTH_FILE).read_text())
    assert health == {
        "state": "degraded",
        "message": "why",
        "free_disk": bench.restorer.snapshot.free_bytes,
        "time": 20,
        "history": bench.restorer.snapshot.history,
    }
    bench.stop()


@pytest.mark.parametrize("config", ["", "upload: {to: store}"])
def test_a_missing_library_matters_only_with_a_store(tmp_path, monkeypatch, config):
    monkeypatch.setitem(sys.modules, "obstore", None)
    bench = Bench(tmp_path, config)
    assert ["pip install obstore" in text for text in look(bench).warnings] == [True] * bool(config)
    bench.restorer.publish_health(State.RECORDING, "")
    assert (bench.root / HEALTH_FILE).exists() == bool(config)
    bench.stop()
