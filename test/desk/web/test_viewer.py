import importlib.util
import re
import subprocess

import numpy as np
import pytest
from PIL import Image

from smart_recorder import post_process

from support import COMMAND, scenes, wait_for
from support.bench import write_config
from support.browser import open_browser
from support.stores import StoredRobot

for module in ("flask", "waitress", "obstore", "av"):
    pytest.importorskip(module)
if not importlib.util.find_spec("rerun"):
    pytest.skip("needs the extra 'viewer'", allow_module_level=True)

CONFIG = "triggers: [{type: regular_interval, period: 0.8}]\noutput: {video: {topics: '*'}}\n"
FLAGS = (
    "--enable-unsafe-swiftshader",
    "--window-size=800,640",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


@pytest.mark.slow
def test_the_viewer_draws_clouds_and_our_video_and_asks_no_other_host(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    bag = scenes.drive(tmp_path / "bag", without=[scenes.RADAR.topic])
    post_process(bag, tmp_path / "runs/run", config=write_config(tmp_path, CONFIG), layout="clips")
    (clip,) = tmp_path.glob("runs/run/clips/*")
    robot = StoredRobot(tmp_path / "store")
    robot.list_clip(clip)
    robot.store_clip(clip)
    command = [*COMMAND, "serve", tmp_path / "store", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, open_browser(*FLAGS) as page:
        try:
            page.get(re.search(r"http://\S+", server.stdout.readline())[0])
            page.find_element("class name", "event").click()
            page.find_element("link text", "Open the viewer").click()
            progress = page.find_element("id", "progress")
            wait_for(lambda: re.search("is loaded|stopped", progress.text), "the clip", timeout=100)
            assert progress.text == "The whole clip is loaded."
            assert "cannot" not in page.find_element("id", "remarks").text
            (tmp_path / "viewer.png").write_bytes(page.find_element("tag name", "canvas").screenshot_as_png)
            assert [line for line in page.get_log("browser") if line["level"] == "SEVERE"] == []
        finally:
            server.terminate()
    pixels = np.asarray(Image.open(tmp_path / "viewer.png").convert("RGB"))
    for view in np.array_split(pixels[: len(pixels) // 2], 2, axis=1):  # the clouds, and the camera
        assert (np.ptp(view, axis=2) > 40).mean() > 0.02
