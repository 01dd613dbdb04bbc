"""`output.video`, offline and on the bench."""

import json
import sys
from dataclasses import replace

import numpy as np
import pytest

from smart_recorder import InputError, Reader, findings, load_config, post_process
from smart_recorder.config.loader import dump_config
from smart_recorder.config.names import resolve_names
from smart_recorder.messages.video import encoder as video_encoder
from smart_recorder.restorer.clips import queue as clip_queue

from support import independent, run, samples, sensors
from support.bags import write_bag
from support.bench import Bench, write_config
from support.cameras import INFO, JPEG, RAW, VIDEO, assert_shows, compressed, psnr, raw, scene, watch

pytest.importorskip("av")

ALL = "triggers: [{type: regular_interval, period: 0.5, backward_time: 30, forward_time: 30}]\n"
ASKED = "output: {video: {topics: [/cam/*]}}\n"


def cut(folder, messages, config=ALL + ASKED, layout="clips"):
    """The first clip or the merged bag, and the result."""
    source = write_bag(folder / "source", sorted(messages, key=lambda message: message.time))
    result = post_process(source, folder / "out", config=write_config(folder, config), layout=layout)
    return (independent.clips(result.output)[0] if layout == "clips" else result.output), result


def about_video(result):
    return [warning for warning in result.warnings if "video" in warning]


@pytest.mark.parametrize("layout", ["clips", "merged"])
@pytest.mark.parametrize("kind", ["rosbag2", "mcap", "hyperframe"])
def test_images_become_video_and_the_rest_stays_exact(tmp_path, layout, kind):
    ticks = [*range(12), *range(17, 30)]  # some frames were dropped
    depth = samples.channel("/cam/depth", RAW.type)
    others = [samples.message(INFO, tick / 10, width=tick) for tick in ticks]
    others += [raw(tick, sensors.depth(tick), "16UC1", depth) for tick in ticks]
    others += [raw(tick, on=samples.channel("/other", RAW.type)) for tick in ticks]
    config = ALL + f"output: {{format: {kind}, video: {{topics: [/cam/*]}}}}"
    bag, result = cut(tmp_path, [*map(raw, ticks), *others], config, layout)

    (warning,) = about_video(result)
    assert "/cam/depth stay exact" in warning
    lossy = {VIDEO: {"source": RAW.topic, "encoder": "libx264", "quality": 23}}
    facts = json.loads((bag / ("clip.json" if layout == "clips" else "post_process.json")).read_text())
    assert facts["lossy"] == lossy
    if layout == "clips":
        assert (list(facts["kept_exact"]), facts["topics"][VIDEO]["kept"]) == (["/cam/depth"], len(ticks))
    verified = run("verify", result.output)
    assert (verified.returncode, f"{VIDEO} is lossy video" in verified.stdout) == (0, True)
    if kind == "hyperframe":
        assert run("unpack", bag, "-o", tmp_path / "unpacked").returncode == 0
        bag = tmp_path / "unpacked"
    assert json.loads(run("info", bag, "--json").stdout)["lossy"] == lossy
    assert_shows(watch(bag), ticks)
    held = independent.read_bag(bag)
    assert [time for topic, time, _ in held if topic == VIDEO] == [raw(tick).time for tick in ticks]
    assert sorted(row for row in held if row[0] != VIDEO) == sorted((m.channel.topic, m.time, m.data) for m in others)
    assert RAW.topic not in json.loads(run("info", bag, "--json").stdout)["topics"]


def mosaic(pixels, pattern):
    out = np.zeros(pixels.shape[:2], np.uint8)
    for place, colour in enumerate(pattern):
        out[place // 2 :: 2, place % 2 :: 2] = pixels[place // 2 :: 2, place % 2 :: 2, "rgb".index(colour)]
    return out


def test_every_8_bit_encoding_and_size_shows_the_same_scene(tmp_path):
    sizes = [(48, 64), (47, 63), (47, 63), (33, 80), (48, 64), (1, 1)] + [(49, 65)] * 6
    scenes = [scene(tick, *size) for tick, size in enumerate(sizes)]
    scenes[3] = scenes[3][..., :1]
    forms = {1: ("bgr8", scenes[1][..., ::-1]), 3: ("mono8", scenes[3]), 11: ("8UC3", scenes[11][..., ::-1])}
    forms[2] = "rgba8", np.dstack((scenes[2], np.full(sizes[2], 255, np.uint8)))
    for tick, pattern in enumerate(["rggb", "bggr", "gbrg", "grbg"], 6):
        forms[tick] = f"bayer_{pattern}8", mosaic(scenes[tick], pattern)
    messages = [raw(t, *reversed(forms.get(t, ("rgb8", scenes[t])))) for t in range(len(sizes))]
    clip, result = cut(tmp_path, [*messages, *map(compressed, range(12))])
    assert about_video(result) == []
    pictures = watch(clip)
    assert [p.shape[:2] for p in pictures.values()] == [(h + h % 2, w + w % 2) for h, w in sizes]
    assert min(psnr(pictures[tick], original) for tick, original in enumerate(scenes)) > 28
    assert_shows(watch(clip, JPEG.topic + "/h264"), range(12))


def test_what_video_would_ruin_or_cannot_take_stays_exact_with_one_warning(tmp_path):
    def on(name, like=RAW):
        return samples.channel(f"/cam/{name}", like.type)

    exact = []
    for tick in range(8):
        exact += [
            raw(tick, sensors.depth(tick), "mono16", on("thermal")),
            raw(tick, sensors.depth(tick).astype("f4"), "32FC1", on("metres")),
            raw(tick, scene(tick)[..., 0].copy(), "mono8", on("depth/image")),
            raw(tick, np.dstack((scene(tick), scene(tick)[..., 0])), "rgba8", on("overlay")),
            raw(tick, np.zeros((2, 20_000), np.uint8), "mono8", on("line")),
            compressed(tick, "png", "png", on=on("png", JPEG)),
            compressed(tick, name="16UC1; jpeg compressed mono8", on=on("squashed", JPEG)),
            raw(tick, on=on("taken")),
            samples.message(samples.channel("/cam/taken/h264"), tick / 10),
        ]
    bad = [raw(2, encoding="rgb565"), raw(5)._replace(data=raw(5).data[:200]), compressed(0, cut=300)]
    clip, result = cut(tmp_path, [*exact, *bad, *map(raw, (0, 1, 3, 4, 6)), *map(compressed, range(1, 8))])
    assert_shows(watch(clip), [0, 1, 3, 4, 6])
    assert_shows(watch(clip, JPEG.topic + "/h264"), range(1, 8))
    held = independent.read_bag(clip)
    assert {(m.channel.topic, m.time, m.data) for m in exact + bad} <= set(held)
    assert len(held) == len(exact + bad) + 12
    named = sorted({m.channel.topic for m in exact + bad} - {"/cam/taken/h264"})
    assert [warning.split()[3] for warning in about_video(result)] == named
    assert sorted(independent.clip_json(clip)["kept_exact"]) == named


def test_an_encoder_that_holds_frames_back_keeps_the_order(tmp_path, monkeypatch):
    monkeypatch.setitem(video_encoder._OPTIONS, "libx264", "crf={quality} rc-lookahead=7 forced-idr=1")
    messages = [m for tick in range(25) for m in (raw(tick), samples.message(INFO, tick / 10 + 0.05))]
    clip, _ = cut(tmp_path, messages)
    assert_shows(watch(clip), range(25))
    assert [message.time for message in Reader(clip).messages()] == [message.time for message in messages]
    assert len(list(clip.glob("*.mcap"))) == 1  # time that went back would start another


def test_verify_never_calls_video_the_same_as_its_images(tmp_path):
    messages = [m for tick in range(60) for m in (raw(tick), samples.message(INFO, tick / 10, width=tick))]
    clip, _ = cut(tmp_path, messages)
    for flags, word in (([], "Different"), (["--payloads"], "Cannot tell")):
        result = run("verify", tmp_path / "source", clip, *flags)
        assert (result.returncode, result.stdout.startswith(word)) == (1, True)
        assert f"in B, {VIDEO} is lossy video of {RAW.topic}" in result.stdout
    assert run("pack", clip, "-o", tmp_path / "packed").returncode == 0
    assert run("verify", clip, tmp_path / "packed", "--payloads").returncode == 0
    post_process(tmp_path / "packed", tmp_path / "again", config=write_config(tmp_path, ALL), layout="clips")
    assert list(independent.clip_json(independent.clips(tmp_path / "again")[0])["lossy"]) == [VIDEO]


@pytest.mark.parametrize("layout", ["clips", "merged"])
def test_a_dry_run_expects_the_size_of_the_video(tmp_path, layout):
    noise = np.random.default_rng(0).integers(0, 25, (60, 120, 160, 3), np.uint8)
    messages = [raw(tick, scene(tick, 120, 160) + noise[tick]) for tick in range(60)]
    _, result = cut(tmp_path, [*messages, compressed(0, "png", "png")], layout=layout)
    dry = post_process(tmp_path / "source", config=tmp_path / "config.yaml", layout=layout, dry_run=True)
    frames = sum(len(m.data) for m in Reader(result.output).messages())
    assert frames < sum(len(m.data) for m in messages) / 10
    assert (dry.size, dry.warnings) == (pytest.approx(frames, rel=0.1), result.warnings)


def film(bench, ticks, channel=RAW, **options):
    for tick in ticks:
        bench.publish(channel, raw(tick).data)
        bench.publish(JPEG, compressed(tick, "png", "png").data)
        bench.advance(0.1, **options)


@pytest.mark.parametrize("latched", [False, True])
def test_live_clips_that_overlap_read_as_one_video(tmp_path, caplog, latched):
    bench = Bench(tmp_path, ASKED)
    camera = replace(RAW, qos=(samples.LATCHED,) * latched)
    for first, last, back in ((0, 10, None), (10, 25, 0.55), (25, 35, 1.55), (35, 45, 0.25)):
        if back:
            bench.event(back, 0.35 if first == 35 else 1.05)
        film(bench, range(first, last), camera, restore=False)
        bench.advance(0)
    bench.event(3.05, 0)
    film(bench, [45], camera)
    clips = bench.stop()
    assert len(clips) > 1
    seen = set()
    for clip in clips:
        assert independent.clip_json(clip)["complete"]
        assert_shows(pictures := watch(clip), range(min(pictures), max(pictures) + 1))
        seen |= pictures.keys()
    assert caplog.text.count("stay exact") == 1
    assert run("verify", clips[0].parents[1]).returncode == 0
    assert run("unpack", clips[0].parents[1], "-o", tmp_path / "whole").returncode == 0
    assert_shows(watch(tmp_path / "whole"), sorted(seen))
    assert latched or len(independent.payloads(tmp_path / "whole")[VIDEO]) == len(seen)


def test_a_spool_that_is_nearly_full_gets_exact_images_and_loses_none(tmp_path, monkeypatch):
    monkeypatch.setattr(clip_queue, "_SLICE", 0.0001)
    bench = Bench(tmp_path, ASKED + "spool: {codec: none, max_size: 700kB, segment_size: 50kB}")
    film(bench, range(45), restore=False)
    bench.event(4.45, 0)
    bench.advance(3, restore=False)
    for tick in range(45, 75):  # the recording goes on while the clip is written
        film(bench, [tick], restore=False)
        bench.restorer.step()
    (clip,) = bench.stop()
    facts, pictures = independent.clip_json(clip), watch(clip)
    assert facts["complete"]
    assert "nearly full" in facts["kept_exact"][RAW.topic]
    assert_shows(pictures, sorted(pictures))
    assert independent.payloads(clip)[RAW.topic] == [raw(tick).data for tick in range(1, 45) if tick not in pictures]


def test_a_camera_that_an_event_asks_for_has_its_spans_under_the_video_topic(tmp_path):
    triggers = (
        "triggers: [{type: regular_interval, period: 2, backward_time: 0.5, forward_time: 0, keep: [/cam/image_raw]},"
        " {type: regular_interval, name: long, period: 3, backward_time: 9, forward_time: 9, keep: []}]\n"
    )
    clip, result = cut(tmp_path, map(raw, range(50)), triggers + ASKED)
    assert_shows(watch(clip), [*range(15, 21), *range(35, 41)])
    assert list(independent.clip_json(clip)["kept_spans"]) == [VIDEO]
    assert {finding.kind for finding in findings(result.output)} == {"short"}


@pytest.mark.parametrize(
    ("video", "cause"),
    [
        ("{topics: [a], encoder: x264}", "no H.264 encoder 'x264'; it has .*libx264"),
        ("{topics: [a], encoder: mjpeg}", "no H.264 encoder 'mjpeg'"),
        ("{topics: [a], encoder: libx264rgb}", "does not work on this machine"),
        ("{topics: [a], quality: 90}", "from 1 to 51"),
        ("{topics: []}", "no 'topics'"),
        ("{quality: 20}", "needs 'topics'"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_start_up(tmp_path, video, cause):
    with pytest.raises(InputError, match=cause):
        Bench(tmp_path, f"output: {{video: {video}}}")
    with pytest.raises(InputError, match=cause):
        post_process(tmp_path / "absent", config=tmp_path / "config.yaml", dry_run=True)


def test_without_pyav_start_up_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(InputError, match=r"extra 'video'.*pip install av"):
        Bench(tmp_path, ASKED)


def test_the_patterns_follow_the_namespace_and_a_useless_one_is_named(tmp_path):
    config = resolve_names(load_config(write_config(tmp_path, "output: {video: {topics: cam/*}}")), "/r1")
    assert config.output.video.topics == ("/r1/cam/*",)
    assert "video" not in dump_config(load_config())
    _, result = cut(tmp_path, map(raw, range(9)), ALL + "output: {video: {topics: /cam}}")
    assert "write /cam/*" in about_video(result)[0]
