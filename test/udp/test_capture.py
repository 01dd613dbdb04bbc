import ctypes
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import namespaces
import pytest
import stock_kernel

pytest.importorskip("smart_recorder._udp")

from smart_recorder.config.schema import Udp
from smart_recorder.udp import capture, sockets
from smart_recorder.udp.packets import packets_in

from support import SECOND, wait_for
from support.udp import LOOPBACK, free_port, send, serialize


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


def on_a_stock_kernel(folder, code):
    """Runs the code in a network namespace with loopback alone, where a socket holds about 200 packets."""
    if not namespaces.are_available():
        pytest.skip("needs a network namespace, which cannot be made here")
    start = """
import os, signal, socket, struct, subprocess, sys, time
from smart_recorder.config.schema import Udp
from smart_recorder.udp.capture import Capture
from smart_recorder.udp.packets import packets_in
subprocess.run("ip link set lo up multicast on && ip route add 239.0.0.0/8 dev lo", shell=True, check=True)
sender = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, True)
def taken(capture):
    capture.stop()
    messages, lost = capture.take()
    return [packet.data for packet in packets_in(messages)], lost
"""
    command = "unshare", "--net", sys.executable, "-c", start + code
    environment = os.environ | stock_kernel.environment(folder)
    result = subprocess.run(command, cwd="/", env=environment, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr
    return result.stderr


def test_a_burst_waits_in_order_for_a_capture_that_is_held_up(tmp_path):
    code = """
capture, payloads = Capture(Udp(2368)), [n.to_bytes(1200, "big") for n in range(5000)]
probe = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
probe.setsockopt(socket.SOL_SOCKET, 35, True)  # SO_TIMESTAMPNS
probe.bind(("127.0.0.1", 0))
def is_stamped_on_arrival():  # the kernel turns that on a little later, and the order depends on it
    sender.sendto(b"", probe.getsockname())
    sent = time.time_ns()
    seconds, nanoseconds = struct.unpack("ll", probe.recvmsg(1, 64)[1][0][2])
    return seconds * 10**9 + nanoseconds <= sent
while not is_stamped_on_arrival():
    time.sleep(0.01)
if not (child := os.fork()):
    os.kill(os.getppid(), signal.SIGSTOP)
    for payload in payloads:
        sender.sendto(payload, ("127.0.0.1", 2368))
    os.kill(os.getppid(), signal.SIGCONT)
    os._exit(0)
os.waitpid(child, 0)
got, lost = taken(capture)
assert (got, lost) == (payloads, 0), (len(got), lost, got == sorted(got))
"""
    assert "sysctl" not in on_a_stock_kernel(tmp_path, code)


def test_a_broadcast_is_taken_once(tmp_path):
    code = """
capture = Capture(Udp(2368))
sender.sendto(b"to all", ("127.255.255.255", 2368))
assert taken(capture) == ([b"to all"], 0)
"""
    on_a_stock_kernel(tmp_path, code)


def test_a_small_buffer_is_reported_with_its_fix(tmp_path):
    said = on_a_stock_kernel(tmp_path, "Capture(Udp(2368, buffer=10**9))")
    assert "run: sudo sysctl -w net.core.rmem_max=1000000000" in said


def test_a_port_with_many_sockets_is_still_taken(tmp_path):
    code = """
from smart_recorder.core.errors import InputError
first = Capture(Udp(2368))
try:
    Capture(Udp(2368))
except InputError as error:
    print(error, file=sys.stderr)
"""
    assert "Address already in use" in on_a_stock_kernel(tmp_path, code)


def test_multicast_is_joined(tmp_path):
    code = """
capture = Capture(Udp(2368, "239.1.2.3"))
sender.sendto(b"to the group", ("239.1.2.3", 2368))
assert taken(capture) == ([b"to the group"], 0)
"""
    on_a_stock_kernel(tmp_path, code)


@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.0.10", "127.0.10.10", "127.10.10.100"])
@pytest.mark.parametrize("payloads", [[b""], [b"a"], [b"", b"abc"], [b"a", b"bc", b"def"]])
def test_the_message_is_the_one_that_rosbags_would_write(address, payloads):
    port = free_port()
    subject = capture.Capture(Udp(port, address))
    send(port, payloads, address=address)
    subject.stop()
    messages, _ = subject.take()
    assert [(packet.address, packet.data) for packet in packets_in(messages)] == [(address, p) for p in payloads]
    for message in messages:
        packets = list(packets_in([message]))
        assert (message.data, message.time) == (serialize(packets), packets[-1].time)


def test_a_message_holds_50_ms_at_most():
    port = free_port()
    subject = capture.Capture(Udp(port, "127.0.0.1"))
    send(port, [b"a"] * 40, pause=0.005)
    subject.stop()
    times = [[packet.time for packet in packets_in([message])] for message in subject.take()[0]]
    assert sum(map(len, times)) == 40
    assert all(batch[-1] - batch[0] < SECOND // 20 for batch in times)


def test_packets_that_nobody_takes_are_dropped_and_counted(monkeypatch):
    monkeypatch.setattr(capture, "_MAX_WAITING_BYTES", 500)
    port, payloads = free_port(), [bytes([n]) * 1000 for n in range(40)]
    subject = capture.Capture(Udp(port, "127.0.0.1"))
    send(port, payloads, pause=0.005)
    subject.stop()
    (message,), lost = subject.take()
    assert lost > 0
    assert [packet.data for packet in packets_in([message])] == payloads[:-lost]
    assert subject.take() == ([], 0)


def test_the_socket_is_drained_while_python_holds_the_gil():
    port, libc = free_port(), ctypes.PyDLL(None)  # its calls keep the GIL
    subject = capture.Capture(Udp(port, "127.0.0.1"))
    is_readable = (ctypes.c_int * 2)(subject._socket.fileno(), 1)  # a pollfd that asks for POLLIN
    interval = sys.getswitchinterval()
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.connect(("127.0.0.1", port))
        sys.setswitchinterval(100)
        try:
            libc.write(sender.fileno(), b"a", 1)
            wait_limit = time.monotonic() + 20
            while (is_waiting := libc.poll(is_readable, 1, 0)) and time.monotonic() < wait_limit:
                libc.usleep(1000)
        finally:
            sys.setswitchinterval(interval)
    assert not is_waiting
    assert [packet.data for packet in collect(subject, 1)[0]] == [b"a"]


def test_the_thread_sleeps_while_nothing_comes_and_keeps_to_its_cpus():
    port, cpu = free_port(), max(os.sched_getaffinity(0))
    subject = capture.Capture(Udp(port, "127.0.0.1", cpus=(cpu,)))
    assert os.sched_getaffinity(subject.thread_id) == {cpu}
    send(port, [b"a"])
    wait_for(lambda: subject.take()[0], "the packet")

    def sleeps():
        status = Path(f"/proc/self/task/{subject.thread_id}/status").read_text()
        return int(status.partition("\nvoluntary_ctxt_switches:")[2].split()[0])

    before = sleeps()
    time.sleep(0.2)
    assert sleeps() - before <= 1  # it may have been on its way to sleep


def test_a_capture_that_is_dropped_frees_its_port():
    entry = Udp(free_port(), "127.0.0.1")
    thread = Path(f"/proc/self/task/{capture.Capture(entry).thread_id}")
    sockets.open_socket(entry).close()
    wait_for(lambda: not thread.exists(), "the thread's end")
