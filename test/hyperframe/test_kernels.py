"""The compiled loops of `best`, against their plain twins and the specification."""

import io
import itertools

import numpy as np
import pytest

from smart_recorder.core.errors import DamageError
from smart_recorder.hyperframe.chunks import Input
from smart_recorder.hyperframe.codecs.best import kernels
from smart_recorder.hyperframe.codecs.best.integers import split_level
from smart_recorder.hyperframe.codecs.best.modelled import CONTEXTS, decode_modelled, encode_modelled
from smart_recorder.hyperframe.codecs.best.trace import TraceModel, find_moves, find_points

from support import spec_traces

compiled = pytest.importorskip("smart_recorder._clouds")
MODELS = [
    TraceModel(0.003, 2, 0.88, 0.7, 0.85, 0, 1.2, 150),
    TraceModel(0, 0, 0.5, 0, 0, 0.5, 3, 0),
    TraceModel(1e99, -1e99, 1e99, -1e99, 1e99, 1e99, 1e99, 1e99),
    TraceModel(1e-320, 1e-320, -3, 7, 2, -1, 1e9, -5),
]


def plainly(function, *arguments):
    with pytest.MonkeyPatch.context() as patch, np.errstate(all="ignore"):
        patch.setattr(kernels, "compiled", None)
        return function(*arguments)


def point_sets(random):
    angle, reach = 0.003 * np.arange(4200), 5000 + 2 * np.cumsum(random.integers(-9, 10, 4200))
    yield np.rint([reach * np.cos(angle), reach * np.sin(angle), 100 - 0.2 * reach])
    yield random.integers(-(2**31), 2**31, (3, 300))
    yield random.choice([0, 0, 1, -1, 2**31 - 1, -(2**31)], (3, 300))
    yield np.zeros((3, 0))


@pytest.mark.parametrize("model", MODELS)
def test_every_decoder_of_a_trace_finds_the_same_points(model):
    random = np.random.default_rng(0)
    for points in point_sets(random):
        moves = find_moves(model, points.astype(np.int32))
        assert np.array_equal(find_points(model, moves), points)
        assert np.array_equal(plainly(find_points, model, moves), points)
        assert list(spec_traces.trace(model, moves.T.tolist())) == list(map(tuple, points.T.tolist()))
    for size in (3, 2**31):
        moves = random.integers(-size, size, (5, 300), np.int32)
        assert np.array_equal(find_points(model, moves), plainly(find_points, model, moves))


@pytest.mark.parametrize("dtype", ["<u1", "<u2", "<u4", "<u8"])
def test_a_level_of_packed_integers_is_split_alike(dtype):
    random = np.random.default_rng(0)
    for bits, count in itertools.product((1, 2, 4, 8), (1, 7, 8, 9, 999)):
        values = np.frombuffer(random.bytes(8 * count), dtype)[:count] >> random.integers(0, 64, count).astype(dtype)
        values[: count // 2] = 0
        assert all(map(np.array_equal, split_level(values, bits), plainly(split_level, values, bits)))


def value_sets(random):
    yield from ([0], [2**32 - 1], [7] * 999, [2**32 - 1] * 999)
    yield random.integers(0, 2**32, 999) >> random.integers(0, 33, 999)
    yield np.append(random.geometric(0.9, 9000), np.arange(200))


@pytest.mark.parametrize("kind", CONTEXTS)
def test_every_decoder_of_modelled_integers_finds_the_same_values(kind):
    for values in value_sets(np.random.default_rng(kind)):
        values = np.array(values, "<u4")
        coded = b"".join(encode_modelled(values, kind))
        assert np.array_equal(decode_modelled(Input(coded), len(values), values.dtype), values)
        assert np.array_equal(plainly(decode_modelled, Input(coded), len(values), values.dtype), values)
        assert spec_traces.modelled(io.BytesIO(coded), len(values)) == values.tolist()


def test_modelled_integers_come_close_to_their_entropy():
    values = (np.random.default_rng(0).random(100_000) < 0.05).astype("<u4")
    assert 8 * len(b"".join(encode_modelled(values, 0))) / len(values) == pytest.approx(0.286, rel=0.03)


@pytest.mark.parametrize("kind", CONTEXTS)
def test_both_decoders_treat_damaged_integers_alike(kind):
    def outcome(coded, count):
        try:
            return decode_modelled(Input(coded), count, np.dtype("<u4")).tolist()
        except DamageError as error:
            return str(error)

    random, refused = np.random.default_rng(kind), 0
    sound = b"".join(encode_modelled(random.choice([0, 1, 2, 70], 60).astype("<u4"), kind))
    for place in range(len(sound)):
        coded, count = bytearray(sound + bytes(300)), random.choice([60, 60, 60, 59, 5000])
        coded[place] = random.choice([0, coded[place] ^ 1 << random.integers(8)])
        found = outcome(coded, count)
        assert found == plainly(outcome, coded, count)
        refused += isinstance(found, str)
    assert refused > len(sound) / 2


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("find_moves", (bytes(56), bytes(12), bytearray(20))),
        ("find_moves", (bytes(64), bytes(24), bytearray(20))),
        ("find_points", (bytes(64), bytes(21), bytearray(12))),
        ("find_points", (bytes(64), memoryview(bytes(21))[1:], bytearray(12))),
        ("split_level", (3, 1, bytes(3), bytearray(1), bytearray(3))),
        ("split_level", (1, 8, bytes(3), bytearray(2), bytearray(3))),
        ("split_level", (1, 8, bytes(3), bytearray(3), bytearray(2))),
        ("encode_modelled", (4, bytes(4))),
        ("encode_modelled", (0, b"")),
        ("decode_modelled", (0, 0, b"\1", bytes(8), b"", bytearray(4))),
        ("decode_modelled", (0, 1, b"\x40", bytes(8), b"", bytearray(4))),
        ("decode_modelled", (0, 1, bytes(169), bytes(8), b"", bytearray(4))),
        ("decode_modelled", (0, 169, bytes(169), bytes(8), b"", bytearray(4))),
    ],
)
def test_arguments_that_do_not_fit_are_refused(name, arguments):
    with pytest.raises(ValueError, match="do not fit"):
        getattr(compiled, name)(*arguments)
