import io
import json

import numpy as np
import pytest
from PIL import Image

from smart_recorder import load_config, post_process
from smart_recorder.bags.mcap import reader as mcap_reader
from smart_recorder.clips.manifest import read_manifest
from smart_recorder.core import files
from smart_recorder.previews.clip import make_previews
from smart_recorder.previews.packed_size import least_size
from smart_recorder.sources import open_source

from support import cameras, run, samples, scenes
from support.bags import ODOM, write_bag
from support.bench import write_config

SPIKE = (
    "triggers: [{name: spike, type: condition, topic: /odom, when: msg.twist.twist.linear.x > 5,"
    " backward_time: 2, forward_time: 1}]\n"
)


def clip_of(folder, bag, text):
    post_process(bag, folder / "cut", config=write_config(folder, text), layout="clips")
    (clip,) = folder.glob("cut/clips/*")
    return clip


def spike_clip(folder, picture, output=""):
    """From 1 to 4 s. The speed is 9 at 3 s, for one message of 600."""
    speeds = [samples.message(ODOM, n / 200, twist__twist__linear__x=9.0 if n == 600 else n % 3) for n in range(1000)]
    messages = sorted([*speeds, *(picture(tick) for tick in range(50) if picture)], key=lambda message: message.time)
    return clip_of(folder, write_bag(folder / "bag", messages), SPIKE + output)


def noisy(tick):
    noise = np.random.default_rng(tick).integers(0, 16, (180, 240, 3), np.uint8)
    return cameras.raw(tick, cameras.scene(tick, 180, 240) + noise)


def share(clip, previews):
    packed = clip.with_name("packed")
    assert run("pack", clip, "-o", packed).returncode == 0
    return (sum(map(len, previews.values())) + (clip / "clip.json").stat().st_size) / files.size_of(packed)


def assert_shows(picture, tick):
    assert cameras.psnr(np.asarray(picture.resize((240, 180))), cameras.scene(tick, 180, 240) + 8) > 24


@pytest.mark.parametrize("output", ["", "output: {video: {topics: '*', quality: 1}}"])
def test_the_thumbnail_shows_the_event_and_the_video_the_clip_within_a_hundredth(tmp_path, output):
    av = pytest.importorskip("av")
    clip = spike_clip(tmp_path, noisy, output)
    previews = make_previews(clip, load_config())
    assert share(clip, previews) <= 0.01
    assert_shows(Image.open(io.BytesIO(previews["thumbnail.jpg"])), 30)
    with av.open(io.BytesIO(previews["preview.mp4"])) as video:
        assert (video.streams.video[0].codec.name, video.streams.video[0].format.name) == ("h264", "yuv420p")
        frames = list(video.decode())
    assert (frames[0].time, frames[-1].time) == (0, pytest.approx(3, abs=0.21))
    for frame in frames:
        assert_shows(frame.to_image(), 10 + round(frame.time * 10))


def test_a_camera_that_packs_to_almost_nothing_leaves_no_room(tmp_path):
    clip = spike_clip(tmp_path, lambda tick: cameras.raw(tick, np.zeros((180, 240, 3), np.uint8)))
    assert make_previews(clip, load_config()) == {}


def test_a_slow_topic_does_not_make_the_estimate_read_the_whole_clip(tmp_path, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 256, (30, 600, 600, 3), np.uint8)  # each fills a chunk
    speeds = [samples.message(ODOM, n / 10, twist__twist__linear__x=9.0 * (n == 20)) for n in range(30)]
    messages = sorted([*speeds, *map(cameras.raw, range(30), noise)], key=lambda message: message.time)
    clip = clip_of(tmp_path, write_bag(tmp_path / "bag", messages), SPIKE)
    source, expanded, expand = open_source(clip), [], mcap_reader.expand_chunk
    monkeypatch.setattr(mcap_reader, "expand_chunk", lambda *chunk: expanded.append(chunk) or expand(*chunk))
    assert 0.75 * noise.size < least_size(source, read_manifest(clip)) < noise.size
    assert 0 < len(expanded) <= 6


def test_the_signal_keeps_its_peak_and_is_that_of_the_trigger_that_fired(tmp_path):
    clip = spike_clip(tmp_path, None)
    other = load_config(write_config(tmp_path, SPIKE.replace("> 5", "> 7")))

    def curve(config):
        (found,) = json.loads(make_previews(clip, config)["signal.json"])["curves"]
        return found

    assert curve(other) == (found := curve(load_config()))
    assert (found["trigger"], found["threshold"], found["seconds"][0], found["seconds"][-1]) == ("spike", 5, 0, 3)
    assert max(zip(found["values"], found["seconds"], strict=True)) == (9, 2)
    assert len(found["values"]) < 600
    (tmp_path / "cut/post_process.json").unlink()
    assert curve(other)["threshold"] == 7


def test_a_cloud_stands_in_for_a_camera_and_damage_raises_nothing(tmp_path):
    bag = scenes.drive(tmp_path / "bag", without=[scenes.CAMERA.topic])
    clip = clip_of(tmp_path, bag, "triggers: [{type: regular_interval, period: 0.6}]")
    ((name, data),) = make_previews(clip, load_config()).items()
    assert (name, Image.open(io.BytesIO(data)).size) == ("thumbnail.jpg", (400, 400))
    for path in (*clip.glob("*.mcap"), clip / "clip.json"):
        path.write_bytes(b"garbage")
        assert make_previews(clip, load_config()) == {}
