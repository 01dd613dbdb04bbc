"""Two network namespaces, joined by a wire in this process that counts, loses and limits packets. Needs root."""

import contextlib
import fcntl
import os
import random
import select
import shutil
import struct
import subprocess
import tempfile
import threading
import time
from pathlib import Path

ADDRESSES = "10.211.0.1", "10.211.0.2"

_TUNSETIFF, _TUN_WITHOUT_HEADER = 0x400454CA, 0x1001
_QUEUE_SECONDS = 0.1
_PEER = "<locator><udpv4><address>{address}</address><port>{port}</port></udpv4></locator>"
_PROFILE = """<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
<participant profile_name="peers" is_default_profile="true">
<rtps><builtin><initialPeersList>{peers}</initialPeersList></builtin></rtps>
</participant></profiles>"""


def are_available() -> bool:
    probe = ["unshare", "--net", "true"]
    has_tools = shutil.which("ip") and shutil.which("unshare") and os.access("/dev/net/tun", os.W_OK)
    return bool(has_tools) and subprocess.run(probe, capture_output=True).returncode == 0


class Wire(contextlib.ExitStack):
    """With an MTU of 1500. `rate` is in bytes a second."""

    def __init__(self, loss: float = 0.0, rate: float | None = None) -> None:
        super().__init__()
        self.loss, self.rate, self.packets, self.bytes = loss, rate, 0, 0
        self._names = [f"sr{os.getpid()}{side}" for side in "ab"]
        self._stop = threading.Event()

    def __enter__(self) -> "Wire":
        with contextlib.ExitStack() as undo:
            undo.push(self)
            self._folder = self.enter_context(tempfile.TemporaryDirectory())
            ends = [self._make_end(name, address) for name, address in zip(self._names, ADDRESSES, strict=True)]
            thread = threading.Thread(target=self._carry, args=(ends,))
            thread.start()
            self.callback(thread.join)
            self.callback(self._stop.set)
            undo.pop_all()
        return self

    def inside(self, side: int, *command: object) -> list[object]:
        """Discovery stays at LOCALHOST, with the first two participants of the other namespace as peers.

        ROS_STATIC_PEERS would announce to 32 ports every 3 s, which is more packets than a small topic's.
        """
        first_port = 7410 + 250 * int(os.environ["ROS_DOMAIN_ID"])
        peers = "".join(_PEER.format(address=ADDRESSES[1 - side], port=first_port + 2 * n) for n in range(2))
        profile = Path(self._folder, f"{side}.xml")
        profile.write_text(_PROFILE.format(peers=peers))
        return ["ip", "netns", "exec", self._names[side], "env", f"FASTRTPS_DEFAULT_PROFILES_FILE={profile}", *command]

    def _make_end(self, name: str, address: str) -> int:
        subprocess.run(["ip", "netns", "add", name], check=True)
        self.callback(subprocess.run, ["ip", "netns", "delete", name])
        end = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
        self.callback(os.close, end)
        fcntl.ioctl(end, _TUNSETIFF, struct.pack("16sH22x", name.encode(), _TUN_WITHOUT_HEADER))
        subprocess.run(["ip", "link", "set", name, "netns", name], check=True)
        script = f"address add {address}/24 dev {name}\nlink set {name} up mtu 1500 txqueuelen 10000\nlink set lo up"
        subprocess.run(["ip", "-n", name, "-batch", "-"], input=script + "\n", text=True, check=True)
        return end

    def _carry(self, ends: list[int]) -> None:
        chance, free_at = random.Random(0), dict.fromkeys(ends, 0.0)
        while not self._stop.is_set():
            for end in select.select(ends, [], [], 0.1)[0]:
                with contextlib.suppress(BlockingIOError):
                    while packet := os.read(end, 2000):
                        self.packets, self.bytes = self.packets + 1, self.bytes + len(packet)
                        now = time.monotonic()
                        if chance.random() >= self.loss and free_at[end] - now < _QUEUE_SECONDS:
                            free_at[end] = max(free_at[end], now) + (len(packet) / self.rate if self.rate else 0)
                            os.write(ends[end == ends[0]], packet)
