import math

import numpy as np
import pytest
import zstandard

from smart_recorder import Reader
from smart_recorder.core.model import Message
from smart_recorder.hyperframe.codecs import CODECS, best
from smart_recorder.hyperframe.codecs.best import kernels
from smart_recorder.hyperframe.codecs.best.trigonometry import circle, cosine_and_sine
from smart_recorder.hyperframe.packing import WindowCoder
from smart_recorder.hyperframe.subframe import decode_subframe

from support import samples, segments, sensors
from support.odd_messages import odd_message


def stored_size(coder, channel, data, codec="best"):
    """It also checks the way back."""
    (subframe,) = coder.encode([Message(channel, 0, data, 0)], codec)
    assert decode_subframe(subframe.header, b"".join(subframe.body), channel)[0].data == data
    return subframe.size


def gain(channel, data, coder=None):
    """Over zstd level 3."""
    return len(zstandard.compress(data, 3)) / stored_size(coder or WindowCoder(), channel, data)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.filterwarnings("error")
def test_any_message_at_all_comes_back_and_layouts_may_change_in_mid_stream(seed):
    random, coder = np.random.default_rng(seed), WindowCoder()
    for _ in range(15):
        channel, data = odd_message(random)
        for codec in CODECS:
            assert stored_size(coder, channel, data, codec) < 1.02 * len(data) + 200


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"aside": 0.026, "unit": 0.002},
        {"steps": 2048, "unit": 0.001, "organised": True},
        {"steps": 5400, "beams": 40},
    ],
)
def test_a_spinning_lidar_is_learnt_from_its_first_sweep(options):
    coder = WindowCoder()
    gains = [gain(segments.CLOUD, sensors.spinning(seed, **options), coder) for seed in range(2)]
    assert min(gains) > 5


def test_so_are_polar_fields_and_a_depth_camera():
    assert gain(segments.CLOUD, sensors.polar()) > 4
    assert gain(segments.CLOUD, sensors.depth_cloud(height=120, width=160)) > 4


@pytest.mark.parametrize("holes", ["dropped", "kept"])
def test_beams_that_take_turns_are_found_without_a_ring_field(holes):
    coder = WindowCoder()
    clouds = (sensors.unnamed(seed, grid=0, interleaved=True, holes=holes) for seed in range(2))
    assert min(gain(segments.CLOUD, cloud, coder) for cloud in clouds) > 5


@pytest.mark.parametrize(
    "options", [{}, {"grid": 0.002}, {"interleaved": True}, {"interleaved": True, "holes": "kept"}], ids=str
)
def test_points_on_a_grid_are_followed_along_the_beam_and_decode_without_the_compiled_loops(options, monkeypatch):
    pytest.importorskip("smart_recorder._clouds")
    clouds, coder = [sensors.unnamed(seed, **options) for seed in range(2)], WindowCoder()
    subframes = [coder.encode([Message(segments.CLOUD, 0, cloud, 0)], "best")[0] for cloud in clouds]
    monkeypatch.setattr(kernels, "compiled", None)
    for cloud, subframe in zip(clouds, subframes, strict=True):
        assert decode_subframe(subframe.header, b"".join(subframe.body), segments.CLOUD)[0].data == cloud
    assert subframes[1].size < 0.7 * stored_size(WindowCoder(), segments.CLOUD, clouds[1])


def test_a_plan_with_a_trace_stays_exact_on_any_later_points(monkeypatch):
    monkeypatch.setattr(best, "_JUMP", math.inf)
    coder, random = WindowCoder(), np.random.default_rng(0)
    stored_size(coder, segments.CLOUD, sensors.unnamed(interleaved=True))
    for values in (
        np.full(4000, np.nan, "<f4"),
        random.choice([0, -0.0, np.inf, 1e-40, 3e38, -2147483.648, 1], 4000).astype("<f4"),
        np.frombuffer(random.bytes(16000), "<f4"),
    ):
        points = values.view([(name, "<f4") for name in ("x", "y", "z", "intensity")])
        assert stored_size(coder, segments.CLOUD, samples.cloud(points)) < 3 * values.nbytes


def test_a_solid_state_lidar_is_learnt_from_its_directions():
    assert gain(segments.CLOUD, sensors.solid_state()) > 4


def test_images_get_a_predictor():
    assert gain(segments.IMAGE, samples.image(sensors.colours(height=120, width=160), "rgb8")) > 1.8
    assert gain(segments.IMAGE, samples.image(sensors.depth(height=120, width=160), "16UC1")) > 1.2


def test_compressed_data_is_stored_as_it_is():
    data = np.random.default_rng(0).bytes(100_000)
    (subframe,) = WindowCoder().encode(
        [Message(samples.channel("/a", "sensor_msgs/CompressedImage"), 0, data, 0)], "best"
    )
    assert data in b"".join(subframe.body)
    assert subframe.size < len(data) + 128


def test_a_sensor_is_fitted_once_and_again_when_the_size_jumps(monkeypatch):
    fits, fit_plan, coder = [], best.fit_plan, WindowCoder()
    monkeypatch.setattr(best, "fit_plan", lambda *arguments: fits.append(1) or fit_plan(*arguments))
    for _ in range(3):
        gain(segments.CLOUD, sensors.spinning(), coder)
    assert len(fits) == 1
    assert gain(segments.CLOUD, sensors.spinning(unit=0.003), coder) > 5
    assert len(fits) == 2


def test_real_lidar_is_exact_and_far_smaller_than_zstd(data):
    ratios = {codec: [] for codec in ("fast", "best")}
    for folder in sorted((data / "lidar").iterdir()):
        messages, coder = list(Reader(folder).messages()), WindowCoder()
        raw = sum(len(message.data) for message in messages)
        for codec, found in ratios.items():
            found.append(raw / sum(stored_size(coder, m.channel, m.data, codec) for m in messages))
        assert ratios["best"][-1] > raw / sum(len(zstandard.compress(message.data, 3)) for message in messages)
    assert np.exp(np.log(ratios["best"]).mean()) > 12
    assert np.exp(np.log(ratios["fast"]).mean()) > 3.1


def test_our_sine_and_cosine_are_accurate():
    angles = np.linspace(-7, 7, 1001)
    assert np.array(cosine_and_sine(angles)) == pytest.approx(np.array([np.cos(angles), np.sin(angles)]), abs=1e-13)
    assert circle(360)[1] == pytest.approx([math.sin(math.radians(degree)) for degree in range(360)], abs=1e-15)


def test_a_lattice_whose_step_is_too_large_to_store_is_not_used():
    points = np.zeros(3000, [("mass", "<f8")])
    points["mass"] = np.cumsum(np.random.default_rng(0).integers(1, 4, len(points))) * 1.1e120
    assert stored_size(WindowCoder(), segments.CLOUD, samples.cloud(points)) < points.nbytes
