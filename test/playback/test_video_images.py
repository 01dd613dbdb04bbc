"""`play`, `frames` and `report` decode video, ours or the robot's."""

import json
import struct
import sys

import numpy as np
import pytest
from PIL import Image

from smart_recorder import post_process
from smart_recorder.clips.sinks import fill
from smart_recorder.core.model import Message
from smart_recorder.core.units import FOREVER
from smart_recorder.hyperframe.archive import ArchiveWriter
from smart_recorder.playback.playlist import Playlist
from smart_recorder.playback.rviz_view import Scene
from smart_recorder.sources import open_source
from smart_recorder.sources.video import video_tracks

from support import run, samples, segments, video_streams
from support.bags import write_bag
from support.bench import write_config
from support.cameras import INFO, JPEG, RAW, VIDEO, compressed, psnr, raw, scene
from support.scenes import header
from support.video_streams import FRAMES, STREAMS, encoded, video_channel, video_payload

av = pytest.importorskip("av")

TRIGGER = "triggers: [{type: regular_interval, period: 1.5, backward_time: 30, forward_time: 30}]\n"


def played(path, start=-FOREVER):
    """The playlist, and each image with its topic and its pixels."""
    playlist = Playlist(open_source(path), None, [], start, FOREVER)
    messages = list(playlist.messages(playlist.start))
    assert [message.time for message in messages] == sorted(message.time for message in messages)
    images = [(m, samples.STORE.deserialize_cdr(m.data, RAW.type)) for m in messages if m.channel.type == RAW.type]
    return playlist, [(m.channel.topic, image, pixels_of(image)) for m, image in images]


def pixels_of(image):
    return image.data.reshape(image.height, image.width, -1)


def tick_of(image):
    return round((image.header.stamp.sec * 10**9 + image.header.stamp.nanosec - samples.START) / 10**8)


@pytest.fixture
def ours(tmp_path):
    """A camera of odd size that turns grey at 2 s, one that sends JPEG, their calibration and a lidar."""
    messages = []
    for tick in range(30):
        pixels, at = scene(tick, 47, 63), header(tick / 10 - 0.02, "eye")
        messages.append(raw(tick, pixels) if tick < 20 else raw(tick, pixels[..., 0].copy(), "mono8"))
        messages.append(compressed(tick, on=samples.channel("/cam/wide/compressed", JPEG.type)))
        messages.append(samples.message(INFO, tick / 10, **at, k=np.arange(500.0, 509)))
        if tick % 9 == 0:
            messages.append(Message(segments.CLOUD, messages[-1].time, samples.cloud(samples.wavy_points(9), **at), 0))
    config = write_config(tmp_path, TRIGGER + "output: {video: {topics: [/cam/*]}}")
    return post_process(write_bag(tmp_path / "source", messages), tmp_path / "cut", config=config).output


def test_our_video_plays_as_the_images_that_it_was(ours):
    playlist, images = played(ours)
    wide = [pixels for topic, _, pixels in images if topic == "/cam/wide"]
    assert (len(wide), psnr(wide[7], scene(7)) > 28) == (30, True)
    images = [row[1:] for row in images if row[0] == RAW.topic]
    assert [(tick_of(image), image.header.frame_id, image.encoding) for image, _ in images] == [
        (tick, "eye", "rgb8" if tick < 20 else "mono8") for tick in range(30)
    ]
    for tick, (_, pixels) in enumerate(images):
        original = scene(tick, 47, 63)[..., : 3 if tick < 20 else 1]
        assert (pixels.shape, psnr(pixels, original) > 28) == (original.shape, True)
    assert f"Value: {RAW.topic}\n" in Scene(playlist).view()


def test_frames_and_the_report_show_our_video(ours, tmp_path):
    assert run("frames", ours, "-o", tmp_path / "frames").returncode == 0
    first, second = json.loads((tmp_path / "frames/000001.json").read_text())["images"]
    assert (first["channel"], first["time"], first["fx"], second["fx"]) == (VIDEO, samples.at(0.88), 500, 500)
    picture = np.asarray(Image.open(tmp_path / "frames" / first["file"]))
    assert (picture.shape, psnr(picture, scene(9, 47, 63)) > 28) == ((47, 63, 3), True)
    assert run("report", ours, "-o", tmp_path / "page.html").returncode == 0
    page = (tmp_path / "page.html").read_text()
    assert ("data:image/jpeg" in page, f"{VIDEO} is lossy" in page, "cannot be shown" in page) == (True, True, False)


def test_without_pyav_each_verb_says_so(ours, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    playlist, images = played(ours)
    assert (images, "pip install av" in playlist.video.notes[0]) == ([], True)
    for verb in ("frames", "report"):
        result = run(verb, ours, "-o", tmp_path / verb)
        assert result.returncode == 0
        assert any(VIDEO in line and "pip install av" in line for line in result.stderr.splitlines())


def robots(path, codec, packets, carrier="foxglove", topic="/cam/image/ffmpeg"):
    """`packets` are ticks and bytes."""
    channel = video_channel(carrier, topic)
    times = [(samples.at(tick / 10), data) for tick, data in packets]
    fill(ArchiveWriter(path), [], [Message(channel, t, video_payload(carrier, codec, d, t), t) for t, d in times])
    return path


def reference(codec, packets):
    context = av.CodecContext.create({"h265": "hevc", "av1": "libdav1d"}.get(codec, codec), "r")
    context.thread_count, frames = 1, []
    for tick, data in packets:
        packet = av.Packet(data)
        packet.pts = tick
        frames += context.decode(packet)
    return {frame.pts: frame.to_ndarray(format="rgb24").tobytes() for frame in (*frames, *context.decode(None))}


@pytest.mark.parametrize(("name", "carrier"), list(zip(STREAMS, ["foxglove", "image", "ffmpeg"] * 9, strict=False)))
def test_a_robots_video_gives_ffmpegs_pictures_in_any_order(tmp_path, name, carrier):
    codec, packets = STREAMS[name][0], list(enumerate(data for data, _ in encoded(name)))
    path, expected = robots(tmp_path / "bag", codec, packets, carrier), reference(codec, packets)
    assert len(expected) == FRAMES
    _, images = played(path)
    assert [(topic, tick_of(image), pixels.tobytes()) for topic, image, pixels in images] == [
        ("/cam/image", *item) for item in expected.items()
    ]
    (track,) = video_tracks(open_source(path)).values()
    for number in (70, 71, 72, 119, 0, 39, 40, 41, 59, 42, *range(101, 80, -1)):
        assert track.image(number).data.tobytes() == expected[number], number


def test_slices_and_headers_in_messages_of_their_own_and_lengths_for_start_codes(tmp_path, monkeypatch):
    monkeypatch.setitem(STREAMS, "sliced", ("h264", "libx264", {"x264-params": "keyint=20:bframes=0:slices=2"}))
    whole = list(enumerate(data for data, _ in video_streams.encoded("sliced")))[:30]
    units = [(tick, unit.rstrip(b"\0")) for tick, data in whole for unit in data.split(b"\0\0\1")[1:]]
    path = robots(tmp_path / "bag", "h264", [(tick, struct.pack(">I", len(unit)) + unit) for tick, unit in units])
    assert {tick_of(image): pixels.tobytes() for _, image, pixels in played(path)[1]} == reference("h264", whole)


def test_frames_before_the_first_key_frame_are_named_and_the_rest_play(tmp_path, caplog):
    path = robots(tmp_path / "bag", "h265", list(enumerate(data for data, _ in encoded("h265")))[15:30])
    assert [tick_of(image) for _, image, _ in played(path)[1]] == list(range(20, 30))
    assert caplog.text.count("give no image: no key frame") == 1
    with pytest.raises(ValueError, match="no key frame"):
        video_tracks(open_source(path))["/cam/image/ffmpeg"].image(2)


def test_images_never_take_a_recorded_topic_and_stay_beside_the_camera_info(tmp_path):
    topics = "/cam/image_raw/ffmpeg", "/cam/h264", "/cam/video"
    data = video_payload("foxglove", "h264", encoded("h264")[0][0], samples.START)
    messages = [Message(video_channel("foxglove", topic), samples.START, data, 0) for topic in topics]
    fill(ArchiveWriter(tmp_path / "bag"), [INFO], [*messages, raw(0), samples.message(INFO, 0)])
    names = {topic for topic, *_ in played(tmp_path / "bag")[1]}
    assert names == {RAW.topic, "/cam/image_raw_decoded", "/cam/h264_decoded", "/cam/video_decoded"}
