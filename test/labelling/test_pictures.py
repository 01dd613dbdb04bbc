"""Every encoding of an image and layout of a cloud, through `points`, `frames`, `report` and the codecs."""

import io
import json
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import smart_recorder
from smart_recorder.convert.packing import pack
from smart_recorder.core.model import Message
from smart_recorder.messages.images import preview, to_pixels
from smart_recorder.messages.rvl import decode_rvl

from support import run, run_process, samples, scenes, segments, sensors
from support.bags import write_bag
from support.bench import INTERVALS

HEIGHT, WIDTH = 6, 10
DEPTHS = {"8U": "u1", "8S": "i1", "16U": "u2", "16S": "i2", "32S": "i4", "32F": "f4", "64F": "f8"}
ENCODINGS = {f"{depth}C{n}": (kind, n) for depth, kind in DEPTHS.items() for n in (1, 2, 3, 4, 5)} | {
    f"{name}{8 * size}": (f"u{size}", n)
    for name, n in {"mono": 1, "bayer_rggb": 1, "bayer_grbg": 1, "rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4}.items()
    for size in (1, 2)
}
BLUE_FIRST = "bgr8", "bgr16", "bgra8", "bgra16", "8UC3", "8UC4", "16UC3", "16UC4"


def raw(encoding, data, step, height=HEIGHT, width=WIDTH, **values):
    layout = {"height": height, "width": width, "step": step, "encoding": encoding}
    return samples.cdr("sensor_msgs/Image", data=np.frombuffer(data, "u1"), **layout, **values)


def padded(rows, padding):
    return b"".join(row.tobytes() + b"\xee" * padding for row in rows)


def raw_case(encoding, order, padding, height=HEIGHT, width=WIDTH):
    """The message, and its pixels with red first."""
    kind, channels = ENCODINGS[encoding]
    pixels = np.random.default_rng(0).uniform(-3e4, 3e4, (height, width, channels))
    pixels = (pixels if kind[0] == "f" else pixels.astype(int)).astype(kind)
    sent = np.dstack((pixels[..., 2::-1], pixels[..., 3:])) if encoding in BLUE_FIRST else pixels
    data = padded(sent.astype(order + kind), padding)
    return raw(encoding, data, len(data) // height, height, width, is_bigendian=order == ">"), pixels


def compressed(name, data):
    return samples.cdr("sensor_msgs/CompressedImage", format=name, data=np.frombuffer(data, "u1"))


def pixels_of(data, type_name="Image"):
    return to_pixels(samples.STORE.deserialize_cdr(data, f"sensor_msgs/msg/{type_name}"))


def recording(path, images, cloud=None):
    """One sweep, an event, and a topic for each image, all at one time."""
    time = samples.at(1)
    messages = [
        Message(segments.CLOUD, time, cloud or samples.cloud(samples.wavy_points(50)), 0),
        Message(INTERVALS, time, samples.interval(time, time - 1, time + 1), 0),
    ]
    for name, data in images.items():
        kind = "CompressedImage" if "compressed" in name else "Image"
        messages.append(Message(samples.channel(f"/{name}", f"sensor_msgs/{kind}"), time, data, 0))
    return write_bag(path, messages)


def exported(folder):
    images = json.loads((folder / "000000.json").read_text())["images"]
    return {image["channel"][1:]: image["file"] and folder / image["file"] for image in images}


def read_values(path, shape):
    with Image.open(path) as picture:
        assert picture.size == shape[1::-1]
        values, data = np.asarray(picture), path.read_bytes()
    if path.with_suffix(".npy").exists():
        values = np.load(path.with_suffix(".npy"))
    elif path.suffix == ".png" and data[24] == 16 and shape[2] > 1:  # Pillow gives only the high bytes
        rows = np.frombuffer(zlib.decompress(data[data.index(b"IDAT") + 4 : -16]), "u1").reshape(shape[0], -1)
        assert (rows[:, 0] == 1).all()  # the filter that subtracts the pixel to the left
        differences = rows[:, 1:].reshape(*shape[:2], -1)
        high, values = values, np.cumsum(differences, axis=1, dtype="u1").view(">u2")
        assert (high == values.reshape(shape) >> 8).all()
    return values.reshape(shape)


@pytest.mark.parametrize(("order", "padding"), [("<", 0), (">", 3)])
def test_frames_keep_every_value_of_every_encoding(tmp_path, order, padding):
    cases = {f"as_{encoding}": raw_case(encoding, order, padding) for encoding in ENCODINGS}
    bag = recording(tmp_path / "bag", {name: data for name, (data, _) in cases.items()})
    assert run("frames", bag, "-o", tmp_path / "out").returncode == 0
    files = exported(tmp_path / "out")
    for name, (data, pixels) in cases.items():
        assert (read_values(files[name], pixels.shape) == pixels).all(), name
        assert np.ptp(np.asarray(preview(pixels_of(data)))) > 200, name


@pytest.mark.parametrize("padding", [0, 6])
@pytest.mark.parametrize("encoding", ["nv12", "nv21", "nv24", "uyvy", "yuv422", "yuyv", "yuv422_yuy2"])
def test_yuv_gives_its_colours(encoding, padding):
    colours = np.random.default_rng(1).integers(0, 256, (HEIGHT // 2, WIDTH // 2, 3)).repeat(2, 0).repeat(2, 1)
    red, green, blue = colours.transpose(2, 0, 1)
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    planes = 16 + luma * 219 / 255, 128 + (blue - luma) / 1.772 * 224 / 255, 128 + (red - luma) / 1.402 * 224 / 255
    y, u, v = (plane.round().astype("u1") for plane in planes)
    if encoding == "nv24":
        data, step = padded(y, padding) + padded(np.dstack((u, v)), 2 * padding), WIDTH + padding
    elif encoding.startswith("nv"):
        pairs = np.dstack((u, v) if encoding == "nv12" else (v, u))[::2, ::2]
        data, step = padded(y, padding) + padded(pairs, padding), WIDTH + padding
    else:
        parts = y[:, ::2], u[:, ::2], y[:, 1::2], v[:, ::2]
        order = (0, 1, 2, 3) if "yuy" in encoding else (1, 0, 3, 2)
        data, step = padded(np.dstack([parts[n] for n in order]), padding), 2 * WIDTH + padding
    assert np.abs(pixels_of(raw(encoding, data, step)) - colours).max() <= 3  # the rounding of two conversions


def rvl(depth):
    """An encoder that goes pixel by pixel, as the format is described."""
    numbers, previous, rest = [], 0, depth.ravel().tolist()
    while rest:
        zeros = next((n for n, value in enumerate(rest) if value), len(rest))
        end = next((n for n in range(zeros, len(rest)) if not rest[n]), len(rest))
        numbers += [zeros, end - zeros]
        for value in rest[zeros:end]:
            numbers.append(2 * (value - previous) if value >= previous else 2 * (previous - value) - 1)
            previous = value
        rest = rest[end:]
    text = ""
    for number in numbers:
        first, *others = f"{number:o}"
        text += "".join(f"{8 + int(digit):x}" for digit in reversed(others)) + first
    words = [int(text[n : n + 8].ljust(8, "0"), 16) for n in range(0, len(text), 8)]
    return struct.pack(f"<II{len(words)}I", *depth.shape[::-1], *words)


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_compressed_depth_gives_its_depths(tmp_path):
    depth = sensors.depth()
    depth[0, :4], depth[5:9] = (65535, 1, 65535, 0), 0
    header, images = struct.pack("<iff", 0, 10100, -1009), {}
    for kind in ("16UC1", "32FC1"):
        for suffix, body in {
            "; compressedDepth png": png,
            "; compressedDepth rvl": rvl,
            "; compressedDepth": png,
            "": png,
        }.items():
            images[f"as_{kind}_{len(images)}/compressedDepth"] = compressed(kind + suffix, header + body(depth))
    assert run("frames", recording(tmp_path / "bag", images), "-o", tmp_path / "out").returncode == 0
    files, metres = exported(tmp_path / "out"), np.where(depth, 10100 / (depth + 1009.0), np.nan).astype("f4")
    for name in images:
        np.testing.assert_array_equal(read_values(files[name], (48, 64, 1))[..., 0], depth if "16U" in name else metres)
    assert run("report", tmp_path / "bag", "-o", tmp_path / "page.html").returncode == 0
    page = (tmp_path / "page.html").read_text()
    assert (page.count("<img"), "cannot be shown" in page) == (2, False)


def test_damaged_rvl_is_refused_or_gives_a_picture_of_its_size():
    data, random = rvl(sensors.depth(height=8, width=8)), np.random.default_rng(2)
    for size in range(len(data)):
        with pytest.raises(ValueError, match="RVL"):
            decode_rvl(data[:size])
    with pytest.raises(ValueError, match="65535 by 65535"):
        decode_rvl(struct.pack("<II", 65535, 65535) + data[8:])
    outcomes = set()
    for _ in range(300):
        damaged = bytearray(data)
        damaged[random.integers(8, len(data))] = random.integers(256)
        try:
            outcomes.add(decode_rvl(bytes(damaged)).shape)
        except ValueError as error:
            outcomes.add("RVL" in str(error))
    assert outcomes == {(8, 8), True}


def odd_cloud(order, padding, height=2, width=5):
    """The message and its points. It has every datatype, an array, a name twice, and PCL's padding fields."""
    kinds = {"x": 7, "y": 7, "z": 8, "_a": 2, "time": 9, "id": 10, "hit": 11, "_b": 2, "intensity": 4, "id_2": 5}
    formats = "f4", "f4", "f8", "3u1", "i8", "u8", "?", "2u1", "2u2", "i4"
    points = np.zeros(height * width, [(name, order + kind) for name, kind in zip(kinds, formats, strict=True)])
    for name in kinds:
        points[name] = np.random.default_rng(len(name)).integers(0, 9, points[name].shape)
    points["time"] -= 2**60
    points["id"] += np.uint64(2**63)
    sent_as = {"_a": "_", "_b": "_", "id_2": "id"}
    fields = [
        samples.new(
            "sensor_msgs/PointField",
            name=sent_as.get(name, name),
            offset=offset,
            datatype=kinds[name],
            count=sum(kind.shape) or 1,
        )
        for name, (kind, offset) in points.dtype.fields.items()
    ]
    data = np.frombuffer(padded(points.reshape(height, width), padding), "u1")
    layout = {"height": height, "width": width, "point_step": points.itemsize, "row_step": len(data) // height}
    return samples.cdr("sensor_msgs/PointCloud2", fields=fields, data=data, is_bigendian=order == ">", **layout), points


@pytest.mark.parametrize(("order", "padding"), [("<", 0), (">", 7)])
def test_clouds_of_any_layout_give_their_points(tmp_path, order, padding):
    data, sent = odd_cloud(order, padding)
    points = smart_recorder.points(Message(segments.CLOUD, 0, data, 0))
    assert points.dtype.names == ("x", "y", "z", "time", "id", "hit", "intensity", "id_2")
    assert all(points[name].tolist() == sent[name].tolist() for name in points.dtype.names)
    (frame,) = smart_recorder.frames(recording(tmp_path / "bag", {}, data))
    assert frame.points["z"].tolist() == sent["z"].tolist()
    assert frame.points["intensity"].tolist() == sent["intensity"][:, 0].tolist()


@pytest.mark.parametrize("codec", ["fast", "best"])
def test_the_codecs_give_them_back_bit_for_bit(tmp_path, codec):
    messages = []
    for order, padding in (("<", 0), (">", 3)):
        images = [raw_case(name, order, padding, 48, 64)[0] for name in ("rgb16", "bgra16", "8UC4", "16SC2", "64FC1")]
        images += [
            raw(name, padded(sensors.colours(height=72)[..., 0], padding), 64 + padding, 48, 64)
            for name in ("nv12", "nv21")
        ]
        pairs = [("Image", data) for data in images] + [("PointCloud2", odd_cloud(order, padding, 16, 128)[0])]
        for kind, data in pairs:
            channel = samples.channel(f"/t{len(messages)}", f"sensor_msgs/{kind}")
            messages.append(Message(channel, samples.at(len(messages)), data, 0))
    pack(write_bag(tmp_path / "bag", messages), tmp_path / "packed", codec)
    assert [m.data for m in smart_recorder.Reader(tmp_path / "packed").messages()] == [m.data for m in messages]


def test_what_cannot_be_shown_is_named(tmp_path):
    images = {
        "a_good": raw_case("rgb8", "<", 0)[0],
        "unknown": raw("rgb565", bytes(120), 20),
        "short": raw("nv12", bytes(60), 10),
        "narrow": raw("rgb8", bytes(180), 20),
        "cut": raw_case("rgb8", "<", 0)[0][:40],
        "video/compressed": compressed("h264", b"\0\0\0\1abc"),
        "depth/compressedDepth": compressed("32FC1; compressedDepth rvl", bytes(5)),
    }
    bag = recording(tmp_path / "bag", images)
    said = run_process("frames", bag, "-o", tmp_path / "out").stderr.splitlines()
    assert run("report", bag, "-o", tmp_path / "page.html").returncode == 0
    page = (tmp_path / "page.html").read_text()
    for name in images:
        assert any(f"/{name} " in line and ("no picture" in line or "left out" in line) for line in said) == (
            name != "a_good"
        )
        assert (f"/{name} cannot be shown" in page) == (name != "a_good")


def test_patchwork_prints_nothing(tmp_path, capfd):
    pytest.importorskip("pypatchworkpp")
    assert not np.isnan(list(smart_recorder.frames(scenes.drive(tmp_path / "bag")))[-1].points["is_ground"]).any()
    print("still ours", flush=True)
    assert capfd.readouterr().out == "still ours\n"
