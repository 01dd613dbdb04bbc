import importlib.util
import io
import json
import shutil
import time
from dataclasses import asdict, replace

import pytest
from PIL import Image

from smart_recorder import post_process
from smart_recorder.clips.manifest import read_manifest
from smart_recorder.messages.video.mp4 import to_mp4
from smart_recorder.previews.files import PREVIEW_VIDEO, SIGNAL, THUMBNAIL, Curve, Signals
from smart_recorder.runs.uploads import UploadStatus
from smart_recorder.store.layout import ClipLost

from support import SECOND, cameras, samples
from support.bags import ODOM, write_bag
from support.bench import write_config
from support.stores import StoredRobot, event

SPIKE = (
    "triggers: [{name: spike, type: condition, topic: /odom, when: msg.twist.twist.linear.x > 5,"
    " backward_time: 1, forward_time: 1}]\n"
)
NASTY = "<script>alert(1)</script>\"'><img src=x>{{7*7}}../" + "W" * 150


@pytest.fixture(scope="session")
def spike(tmp_path_factory):
    """A clip's folder and its previews."""
    folder = tmp_path_factory.mktemp("spike")
    messages = []
    for tick in range(30):
        messages.append(samples.message(ODOM, tick / 10, twist__twist__linear__x=9.0 if tick == 15 else tick % 3))
        messages.append(cameras.raw(tick, cameras.scene(tick, 90, 160)))
    config = write_config(folder, SPIKE)
    bag = write_bag(folder / "bag", sorted(messages, key=lambda message: message.time))
    post_process(bag, folder / "runs/run", config=config, layout="clips")
    (clip,) = folder.glob("runs/run/clips/*")
    pictures = [(tick * SECOND // 10, Image.fromarray(cameras.scene(tick, 90, 160))) for tick in range(5)]
    pictures[0][1].save(thumbnail := io.BytesIO(), "jpeg")
    signals = Signals((Curve("spike", "speed", (0, 1, 2), (0, 10, 0), 5),))
    previews = {THUMBNAIL: thumbnail.getvalue(), SIGNAL: json.dumps(asdict(signals)).encode()}
    return clip, previews | ({PREVIEW_VIDEO: to_mp4(pictures, 28)} if importlib.util.find_spec("av") else {})


@pytest.fixture
def nasty():
    return NASTY


@pytest.fixture(scope="session")
def first_store(spike, tmp_path_factory):
    root, (clip, previews) = tmp_path_factory.mktemp("store"), spike
    (real,) = read_manifest(clip).events
    rover = StoredRobot(root)
    rover.heartbeat(state="RECORDING")
    for name in ("stored", "waiting", "lost"):
        rover.list_clip(clip, name, previews, [replace(real, id=name, vehicle="rover")])
    rover.store_clip(clip, "stored")
    rover.log(ClipLost("lost"))
    rover.events(*(event(f"old{n}", -n, value=n) for n in range(1, 31)))
    odd = StoredRobot(root, "odd-0002")
    odd.heartbeat(NASTY, state="FAILED", message=NASTY, upload=UploadStatus(error=NASTY))
    labels = dict.fromkeys(("trigger", "description", "vehicle", "run"), NASTY)
    odd.list_clip(clip, "odd", dict.fromkeys(previews, NASTY.encode()), [event("odd", time=time.time_ns(), **labels)])
    odd.store_clip(clip, "odd")
    return root


@pytest.fixture
def store(first_store, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return shutil.copytree(first_store, tmp_path / "store", copy_function=shutil.copyfile)
