import io

import numpy as np
import pytest
import zstandard

from smart_recorder.core.errors import DamageError
from smart_recorder.hyperframe.cdr import Kind, find_raster
from smart_recorder.hyperframe.chunks import Input, Payloads
from smart_recorder.hyperframe.codecs import best, rows
from smart_recorder.hyperframe.codecs.rows import fields
from smart_recorder.hyperframe.codecs.rows.plan import FIELD

from support import row_samples, samples, segments, spec_reader, spec_rows
from support.make_golden import GOLDEN


@pytest.fixture
def kernel():
    return pytest.importorskip("smart_recorder._fields")


def code(messages, encoder=None, raster=None):
    """Every decoder must give the messages back."""
    data = b"".join(messages)
    coded = b"".join((encoder or best.Encoder())(Payloads(data, list(map(len, messages))), raster))
    assert bytes(best.decode(Input(coded), len(data))) == data
    assert len(data) > 60_000 or spec_reader.fast(io.BytesIO(coded), len(data)) == data
    return coded


def zstd_size(messages):
    return len(zstandard.ZstdCompressor(level=3).compress(b"".join(messages)))


def random_plan(random):
    plan, offset = [], 0
    for _ in range(random.integers(1, 12)):
        level = int(random.integers(4))
        distance = random.integers(1 << level, offset + 1) if offset >= 1 << level and random.random() < 0.6 else 0
        plan.append(
            (level + 4 * random.integers(2) + 8 * random.integers(3) + 32 * random.integers(2), level, distance)
        )
        offset += 1 << level
    return np.array(plan, FIELD), offset


def test_any_plan_restores_any_rows_in_all_three_decoders(kernel, monkeypatch):
    random = np.random.default_rng(0)
    for _ in range(150):
        (plan, stride), count = random_plan(random), int(random.integers(1, 30))
        table = random.choice(np.array([0, 0, 0, 0, 1, 127, 128, 255, random.integers(256)], np.uint8), (count, stride))
        monkeypatch.setattr(fields, "kernel", kernel)
        coded = b"".join(fields.encode(table, plan))
        assert b"".join(spec_rows.fields(io.BytesIO(coded), count, stride)) == table.tobytes()
        for decoder in (kernel, None):
            monkeypatch.setattr(fields, "kernel", decoder)
            assert np.array_equal(fields.decode(Input(coded), count, stride), table)


def test_the_native_and_the_plain_decoder_agree_on_nonsense(kernel):
    random = np.random.default_rng(1)
    for _ in range(150):
        (plan, stride), count = random_plan(random), int(random.integers(1, 30))
        symbols = random.integers(0, 256, (len(plan), count), np.uint8)
        extra = np.append(random.integers(0, 256, random.choice([0, count * stride]), np.uint8), np.zeros(16, np.uint8))
        results = []
        for decoder in (kernel, fields.plain_decoder):
            table = np.zeros((count, stride), np.uint8)
            results.append((decoder.decode(table, table.copy(), plan, symbols, extra), table.tobytes()))
        assert results[0] == results[1]


@pytest.mark.parametrize("plan", [[], [(1, 0, 2)], [(0, 0, 0), (1, 0, 1)], [(3, 0, 0)]])
def test_the_native_module_refuses_fields_outside_its_buffers(kernel, plan):
    for action in (kernel.encode, kernel.decode):
        with pytest.raises(ValueError, match="do not fit"):
            action(bytearray(6), bytearray(6), np.array(plan, FIELD), bytearray(4), bytearray(32))
    with pytest.raises(ValueError, match="do not fit"):
        kernel.costs(bytes(6), 2, 2, 0, 0, bytearray(8))


@pytest.mark.parametrize("endian", "<>")
def test_packets_are_found_inside_messages_of_any_size(kernel, endian):
    messages = [row_samples.scan(seed, 60 + seed, endian, b"head" * seed) for seed in range(3)]
    coded = code(messages)
    assert (coded[0], int.from_bytes(coded[1:3], "little")) == (rows.LAYOUT, 6 * 35 + 8)
    assert zstd_size(messages) > 1.7 * len(coded)


def test_recorded_udp_packets_are_rows_too(kernel):
    packets = np.frombuffer(row_samples.scan(0, 90, head=b""), np.uint8)
    data = samples.cdr("smart_recorder/Packets", sizes=np.full(90, len(packets) // 90, "u4"), data=packets)
    assert code([data], raster=find_raster(Kind.PACKET, data))[0] == rows.LAYOUT


def test_scaled_integers_cost_little_more_than_the_integers(kernel):
    messages = row_samples.readings(2000)
    entropy = 3 * np.log2(80) + 6 * (0.72 + 0.8 * np.log2(30)) + 4  # the last for the stamp and the smooth double
    assert len(code(messages)) < 1.2 * len(messages) * entropy / 8


def test_a_topic_that_changes_is_never_worse_than_zstd():
    encoder, random = best.Encoder(), np.random.default_rng(0)
    packets, noise = row_samples.scan(0, 400), random.bytes(len(row_samples.scan(0, 400)))
    text = [b"%d apples" % number for number in random.integers(0, 10**6, 9000)]
    for messages in ([packets], [packets], [noise], [packets], [packets] * 9, [b""] * 9, text, [b"a"], [packets]):
        assert len(code(messages, encoder)) <= zstd_size(messages) + 6


def test_a_short_run_does_not_cost_a_topic_its_model(kernel):
    encoder, messages = best.Encoder(), [row_samples.scan(seed, 12) for seed in range(40)]
    sizes = [len(code(run, encoder)) for run in (messages, messages[:3], messages)]
    assert sizes[0] == sizes[2] < zstd_size(messages) / 1.5


def test_without_the_native_module_rows_are_read_but_not_written(monkeypatch):
    monkeypatch.setattr(fields, "kernel", None)
    assert code([row_samples.scan()])[0] != rows.LAYOUT
    assert segments.read(GOLDEN / "v1.1_rows.hyf") == (row_samples.mixed(), [])


@pytest.mark.parametrize(
    "coded",
    [
        b"\0\0\1\0\0\0",  # no stride
        b"\1\0\xff\xff\xff\xff",  # too many spans
        b"\1\0\1\0\0\0\1\xff",  # too many rows
        b"\x08\0\1\0\0\0\0\0\0\0\0\x08\0\0\0\0\x03",  # too many palettes
        b"\x08\0\1\0\0\0\0\0\0\0\0\x08\0\0\0\0\x01\x04\0\xff\xff\xff\xff",  # a palette larger than the rows
        b"\x08\0\1\0\0\0\0\0\0\0\0\x08\0\0\0\0\0\1\0\1\3\1\0\1\x08\1\0",  # a reference before the row
        b"\x08\0\1\0\0\0\0\0\0\0\0\x08\0\0\0\0\0\1\0\1\3\1\0\1\0\1\0\1\x20\0\0\0\0\0",  # no extra bits
    ],
)
def test_false_numbers_are_refused(coded):
    with pytest.raises(DamageError, match=r"not fit|limit|not valid|extra bits"):
        rows.decode(Input(coded), 64)
