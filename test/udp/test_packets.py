import socket
from types import SimpleNamespace

import dpkt
import numpy as np
import pytest

from smart_recorder import Reader
from smart_recorder.core.model import Message
from smart_recorder.hyperframe.archive import ArchiveWriter
from smart_recorder.udp import replay
from smart_recorder.udp.packets import Packet, packets_in

from support import SECOND, run, samples, spec_reader
from support.udp import LOOPBACK, PACKETS, serialize


def batch(times, payloads):
    packets = [Packet(time, LOOPBACK, 999, "10.0.0.7", 2368, data) for time, data in zip(times, payloads, strict=True)]
    return Message(PACKETS, times[-1], serialize(packets), 0)


def archive(folder, messages, codec="fast"):
    writer = ArchiveWriter(folder, codec=codec)
    for message in messages:
        writer.write(message)
    writer.close()
    return folder


def test_real_packets_shrink_to_under_half_and_follow_the_specification(data, tmp_path):
    from udp_cost import payloads

    packets = [packet + b"tail.." for packet in payloads()[:300]]
    message = batch(list(range(300)), packets)
    (segment,) = archive(tmp_path, [message]).iterdir()
    assert segment.stat().st_size < len(message.data) / 2
    assert [packet.data for packet in packets_in(Reader(tmp_path).messages())] == packets
    assert spec_reader.read_segment(segment)[0][-1] == message.data


@pytest.mark.parametrize("size", [1, 31, 1206, 9000])
def test_packets_of_any_size_come_back(tmp_path, size):
    payloads = [(np.arange(size) * n // 7).astype(np.uint8).tobytes() for n in range(20000 // size + 1)]
    messages = [batch(list(range(len(payloads))), payloads)] * 2
    assert [message.data for message in Reader(archive(tmp_path, messages, "best")).messages()] == [
        messages[0].data
    ] * 2


@pytest.fixture
def recording(tmp_path):
    times = [samples.at(seconds) + 7 for seconds in (0, 0.3, 0.3, 1)]
    return archive(tmp_path / "in", [batch(times[:3], [b"a", b"bb", b"ccc"]), batch(times[3:], [b"d" * 8000])])


def test_a_capture_opens_in_another_reader(recording, tmp_path):
    assert run("unpack", recording, "--pcap", tmp_path / "a.pcap").returncode == 0
    with (tmp_path / "a.pcap").open("rb") as file:
        records = [(int(time * SECOND), dpkt.ethernet.Ethernet(frame).data) for time, frame in dpkt.pcap.Reader(file)]
    assert [(time, ip.data.data) for time, ip in records] == [
        (p.time, p.data) for p in packets_in(Reader(recording).messages())
    ]
    for _, ip in records:
        assert (socket.inet_ntoa(ip.src), socket.inet_ntoa(ip.dst), ip.data.sport, ip.data.dport) == (
            "127.0.0.1",
            "10.0.0.7",
            999,
            2368,
        )
        assert dpkt.in_cksum(ip.pack_hdr()) == 0


def test_play_sends_the_packets_with_their_timing(recording, monkeypatch):
    sleeps, arrived = [], []
    monkeypatch.setattr(replay, "time", SimpleNamespace(monotonic=lambda: sum(sleeps), sleep=sleeps.append))

    def packets():
        for packet in packets_in(Reader(recording).messages()):
            yield packet
            arrived.append((len(driver.recv(65536)), sum(sleeps)))

    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as driver:
        driver.bind(("127.0.0.1", 0))
        driver.settimeout(40)
        replay.send_packets(packets(), driver.getsockname(), 1)
        assert arrived == [(1, 0), (2, pytest.approx(0.3)), (3, pytest.approx(0.3)), (8000, pytest.approx(1))]

        assert run("play", recording, "--udp", f"127.0.0.1:{driver.getsockname()[1]}").returncode == 0
        assert [len(driver.recv(65536)) for _ in range(4)] == [1, 2, 3, 8000]
