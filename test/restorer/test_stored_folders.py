"""Output folders as a release left them. They never change: every later release must complete them."""

import shutil
from pathlib import Path

from support import independent, run
from support.bench import span, ticks

GOLDEN = Path(__file__).with_name("golden")


def test_a_folder_that_a_power_cut_left_under_0_1_0_is_completed(tmp_path):
    output = shutil.copytree(GOLDEN / "0.1.0_power_cut", tmp_path / "out")
    assert run("finish", output).returncode == 0
    assert [event["trigger"] for event in independent.events(output)] == ["finished", "pending", "unclean_shutdown"]
    clips, (folder,) = independent.clips(output), independent.runs(output)
    assert [ticks(clip, "/large") for clip in clips] == [span(0.5, 1.5), span(2.4, 3.6)]
    assert [ticks(clip, "/latched") for clip in clips] == [[1], [1]]
    assert ticks(folder / "continuous", "/small") == span(0.1, 3.6)
    assert run("report", folder, "-o", tmp_path / "report.html").returncode == 0
