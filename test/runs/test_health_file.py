import time

import pytest

from smart_recorder.runs.health import HEALTH_FILE, Health, read_health, write_health


@pytest.mark.parametrize(
    ("state", "age", "told"), [("recording", 1, "recording"), ("recording", 60, "failed"), ("stopped", 60, "stopped")]
)
def test_a_state_that_is_not_renewed_is_a_failure_unless_it_is_a_stop(tmp_path, state, age, told):
    (tmp_path / HEALTH_FILE).parent.mkdir()
    write_health(tmp_path, Health(state, time=time.monotonic() - age))
    assert read_health(tmp_path).state == told
