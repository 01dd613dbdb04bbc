"""What the fuzzer and its short seeded version both run. A target returns whether its input was sound."""

import bz2
import contextlib
import dataclasses
import json
import tempfile
import zlib
from pathlib import Path
from unittest import mock

import lz4.frame
import numpy as np

from smart_recorder import Error, StreamParser
from smart_recorder.bags.cyber.descriptors import tree_of
from smart_recorder.bags.cyber.writer import CyberWriter
from smart_recorder.bags.reader import open_bare
from smart_recorder.bags.writer import BagWriter
from smart_recorder.clips.sinks import fill
from smart_recorder.core.model import Channel, Message
from smart_recorder.hyperframe import layout
from smart_recorder.hyperframe.bundles import OpenBundle, read_ids
from smart_recorder.hyperframe.cdr import Kind, find_raster
from smart_recorder.hyperframe.chunks import Input, Payloads
from smart_recorder.hyperframe.codecs import best
from smart_recorder.hyperframe.codecs.rows import fields
from smart_recorder.hyperframe.segment.reader import SegmentReader
from smart_recorder.hyperframe.subframe import messages_of
from smart_recorder.messages.definitions import MessageType
from smart_recorder.sources import open_source

from support import encodings, ros1, samples, segments, sensors
from support.bags import write_bag
from support.make_golden import GOLDEN
from support.triggers import engine


@contextlib.contextmanager
def as_file(data, name):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(data)
        yield Path(folder, name)


def read_all(source):
    list(source.messages()), list(source.sizes()), source.check_remaining_crcs()
    return not source.damage


def segment(data):
    """With its header CRCs made right, or the fuzzer would never get past them."""
    data = segments.rewrite_headers(data, lambda header: None)
    with contextlib.suppress(Error), as_file(data, "0_0.hyf") as path:
        parser = StreamParser()
        parser.feed(data[:99]), parser.feed(data[99:]), parser.finish()
        read_all(open_source(path, (0, 2**62)))
        return read_all(open_source(path))


def decoder(data):
    """`best` has the layouts of `fast` too."""
    size = int.from_bytes(data[:3], "little") % 2**18
    with contextlib.suppress(Error):
        assert len(bytes(best.decode(Input(data[3:]), size))) == size
        return True


def encoder(data):
    for kind in (Kind.CLOUD, Kind.IMAGE, Kind.PACKET):
        assert (
            bytes(
                best.decode(
                    Input(b"".join(best.Encoder()(Payloads(data, [len(data)]), find_raster(kind, data)))), len(data)
                )
            )
            == data
        )
    return True


def rows(data):
    """The native decoder and the plain one must agree, also on what they refuse."""
    results = []
    for kernel in (fields.kernel, None):
        with mock.patch.object(fields, "kernel", kernel):
            try:
                results.append(bytes(best.decode(Input(data[3:]), int.from_bytes(data[:3], "little") % 2**16)))
            except Error:
                results.append(None)
    assert results[0] == results[1]
    return results[0] is not None


def _golden_subframes():
    content, found = (GOLDEN / "v1.1_rows.hyf").read_bytes(), {}
    for entry in SegmentReader(GOLDEN / "v1.1_rows.hyf").scan().frames[0].entries:
        header, _ = layout.unpack_header(content[entry.position :], None)
        found[header] = content[entry.position + layout.SUBFRAME_HEADER_SIZE : entry.position + entry.size]
    return found


def coded_rows():
    seeds = []
    for header, body in _golden_subframes().items():
        if not header.flags:
            (coded := Input(body)).chunk(32 * header.messages)
            seeds.append(header.raw_size.to_bytes(3, "little") + body[coded._position :])
    return seeds


def bundle(data):
    """The number of messages, their bytes in all, and a body, whose CRC is made right."""
    sizes = {"messages": 1 + sum(data[:1]), "raw_size": int.from_bytes(data[1:3], "little"), "body_size": len(data[3:])}
    header = layout.SubFrameHeader(*[0] * 14)._replace(codec=4, flags=256, body_crc=zlib.crc32(data[3:]), **sizes)
    with contextlib.suppress(Error):
        opened = OpenBundle(header, data[3:], segments.TEXT)
        parts = [opened.part(n, segments.TEXT, len(own)) for n, own in read_ids(header, Input(data[3:])).items()]
        assert sum(len(message.data) for part in parts for message in messages_of(part)) == header.raw_size
        return True


def bundles():
    found = _golden_subframes().items()
    return [bytes([h.messages - 1]) + h.raw_size.to_bytes(2, "little") + body for h, body in found if h.flags]


def mcap(data):
    with contextlib.suppress(Error), as_file(data, "a.mcap") as path:
        return read_all(open_bare(path))


def cyber(data):
    with contextlib.suppress(Error), as_file(data, "a.record.00000") as path:
        source = open_bare(path)
        assert len(list(source.messages())) == source.counts.total()
        list(map(tree_of, source.counts))
        return read_all(source)


def expression(data):
    with contextlib.suppress(Error):
        triggers = engine(f"{{type: condition, topic: /a, when: {json.dumps(data.decode('latin-1'))}}}")
        triggers.feed(samples.message(samples.channel("/a", "sensor_msgs/Joy"), 0, axes=np.ones(3, "f4")))
        assert not any(fault.startswith("raised") for fault in triggers.faults.values()), triggers.faults
        return not triggers.faults


_EXAMPLES = encodings.examples()


def definition(data):
    """The kind of channel, the size of a message, that message, and its definition."""
    channel, _ = _EXAMPLES[sum(data[:1]) % len(_EXAMPLES)]
    end = 2 + sum(data[1:2])
    try:
        message_type = MessageType(dataclasses.replace(channel, definition=data[end:].decode(errors="surrogateescape")))
    except Error:
        return False
    fits = message_type.fits(data[2:end])
    try:
        message_type.decode(data[2:end])
    except ValueError:
        assert not fits
    return fits


def definitions():
    return [
        bytes([number, len(data)]) + data + channel.definition.encode(errors="surrogateescape")
        for number, (channel, data) in enumerate(_EXAMPLES)
    ]


def rasters():
    clouds = (
        sensors.spinning(beams=4, columns=256, organised=True),
        sensors.polar(beams=4, columns=160),
        sensors.depth_cloud(0, 16, 40),
    )
    others = (samples.image(sensors.depth(), "16UC1"), Kind.IMAGE), (sensors.packets(count=9), Kind.PACKET)
    return [*((cloud, Kind.CLOUD) for cloud in clouds), *others]


def coded():
    return [
        len(d).to_bytes(3, "little") + b"".join(best.Encoder()(Payloads(d, [len(d)]), find_raster(kind, d)))
        for d, kind in rasters()
    ]


def bags():
    with tempfile.TemporaryDirectory() as folder:
        writer = BagWriter(Path(folder), "a", max_size=2000)
        for second in range(9):
            writer.write(samples.message(segments.TEXT, second))
        writer.close()
        plain = write_bag(Path(folder, "plain"), [samples.message(segments.TEXT, second) for second in range(9)])
        return [path.read_bytes() for path in (Path(folder, "a_0.mcap"), plain / "plain.mcap")]


def cyber_records():
    """A plain one, and the same with its chunk in each compression."""
    definition = b"\n\x03\n\x01a\n\x06\n\x01b\x1a\x01a".decode()
    channel = Channel("/apollo/a", "A", definition, "protobuf", serialization="protobuf")
    with tempfile.TemporaryDirectory() as folder:
        fill(CyberWriter(Path(folder), "a"), [], [Message(channel, n, b"payload %d" % n, n) for n in range(1, 30)])
        plain = Path(folder, "a.record.00000").read_bytes()
    start = plain.index(b"\x02" + bytes(7), 2064) + 16
    end = start + int.from_bytes(plain[start - 8 : start], "little")
    bodies = (compress(plain[start:end]) for compress in (bz2.compress, lz4.frame.compress))
    return [plain, *(plain[: start - 8] + len(body).to_bytes(8, "little") + body + plain[end:] for body in bodies)]


TARGETS = {
    "definition": (definition, definitions),
    "segment": (segment, lambda: [(GOLDEN / f"v1.{name}.hyf").read_bytes() for name in ("0_zstd", "0_best", "1_rows")]),
    "decoder": (decoder, coded),
    "rows": (rows, coded_rows),
    "bundle": (bundle, bundles),
    "encoder": (encoder, lambda: [data for data, _ in rasters()]),
    "mcap": (mcap, bags),
    "cyber": (cyber, cyber_records),
    "ros1": (ros1.fuzz_target, ros1.fuzz_seeds),
    "expression": (
        expression,
        lambda: [b"any(a > 1 for a in msg.axes[1:2]) or -min(msg.axes) * 2 in (1, 2) and msg.axes[0] & 1"],
    ),
}
