import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import dpkt
import numpy as np
import pytest

from smart_recorder import Reader
from smart_recorder.config.schema import Udp
from smart_recorder.core.model import Message
from smart_recorder.hyperframe.archive import ArchiveWriter
from smart_recorder.udp import capture, replay
from smart_recorder.udp.packets import packets_in, serialize

from support import SECOND, run, samples, spec_reader, wait_for
from support.udp import free_port, send

PACKETS = samples.channel("/udp", "smart_recorder/Packets")
LOOPBACK = 0x7F000001


def batch(times, payloads):
    columns = times, [LOOPBACK] * len(times), [999] * len(times), list(map(len, payloads))
    return Message(PACKETS, times[-1], serialize("10.0.0.7", 2368, columns, payloads), 0)


def archive(folder, messages, codec="fast"):
    writer = ArchiveWriter(folder, codec=codec)
    for message in messages:
        writer.write(message)
    writer.close()
    return folder


@pytest.mark.parametrize("payloads", [[b"a"], [b"", b"abc", b"de"]])
def test_our_serializer_agrees_with_rosbags(payloads):
    times = [samples.at(n) for n in range(len(payloads))]
    decoded = samples.STORE.deserialize_cdr(batch(times, payloads).data, PACKETS.type)
    assert (decoded.address, decoded.port, decoded.times.tolist()) == ("10.0.0.7", 2368, times)
    assert bytes(samples.STORE.serialize_cdr(decoded, PACKETS.type)) == batch(times, payloads).data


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


def collect(subject, count):
    found, lost = [], []

    def take():
        messages, missed = subject.take()
        found.extend(packets_in(messages)), lost.append(missed)
        return len(found) + sum(lost) >= count

    wait_for(take, f"{count} packets")
    subject.stop()
    return found, sum(lost)


def test_packets_keep_their_sender_size_and_kernel_time():
    port, payloads = free_port(), [b"", b"a" * 65507, *(bytes([n % 256]) * n for n in range(600))]
    subject, before = capture.Capture(Udp(port, "127.0.0.1")), time.time_ns()
    sender_port = send(port, payloads, pause=0.0002)
    after, (found, lost) = time.time_ns(), collect(subject, len(payloads))
    assert ([packet.data for packet in found], lost) == (payloads, 0)
    assert {(packet.sender_address, packet.sender_port, packet.port) for packet in found} == {
        (LOOPBACK, sender_port, port)
    }
    assert before < found[0].time < found[-1].time < after + SECOND // 100


def test_the_kernels_drops_are_counted():
    port = free_port()
    subject = capture.Capture(Udp(port, "127.0.0.1", buffer=4096))
    send(port, [bytes(1200)] * 3000)
    found, lost = collect(subject, 3000)
    assert (len(found) + lost, lost > 0) == (3000, True)


def test_a_small_buffer_is_reported_with_its_fix(monkeypatch, caplog):
    monkeypatch.setattr(capture, "_SO_RCVBUFFORCE", socket.SO_RCVBUF)  # as for a user without CAP_NET_ADMIN
    capture.Capture(Udp(free_port(), "127.0.0.1", buffer=10**9)).stop()
    assert "run: sudo sysctl -w net.core.rmem_max=1000000000" in caplog.text


def test_multicast_is_joined():
    import namespaces

    if not namespaces.are_available():
        pytest.skip("multicast is tested only inside a network namespace, which cannot be made here")
    code = """
import socket, subprocess, time
from smart_recorder.config.schema import Udp
from smart_recorder.udp.capture import Capture
subprocess.run("ip link set lo up multicast on && ip route add 239.0.0.0/8 dev lo", shell=True, check=True)
capture = Capture(Udp(2368, "239.1.2.3"))
socket.socket(socket.AF_INET, socket.SOCK_DGRAM).sendto(b"to the group", ("239.1.2.3", 2368))
capture.stop()
assert capture.take()[0][0].data.endswith(b"to the group")
"""
    assert subprocess.run(["unshare", "--net", sys.executable, "-c", code], cwd="/").returncode == 0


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
