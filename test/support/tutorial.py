"""Runs the commands of docs/start/tutorial.md, from the end of its demo to its page."""

import os
import re
import shlex
import subprocess
import sys
import urllib.request
from pathlib import Path

from support import COMMAND, independent
from support.docs import code_blocks


def follow(folder, drive):
    """`drive` is the output of a demo that has just run."""
    _install, demo, *steps, serve, _on_a_robot = code_blocks("docs/start/tutorial.md", "sh")
    assert demo == "smart_recorder demo -o drive\n"
    folder.mkdir()
    (folder / "drive").symlink_to(drive)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": folder, "text": True, "env": os.environ | {"PATH": path, "XDG_CACHE_HOME": str(folder / "cache")}}

    script = f'smart_recorder() {{ {shlex.join(COMMAND)} "$@"; }}\n' + "".join(steps)
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], capture_output=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    *_, bump = sorted(folder.glob("jolts/clips/*"))
    assert independent.payloads(folder / "bump") == independent.payloads(bump)
    assert {"/points", "/camera/image_raw", "/imu"} <= set(independent.payloads(bump))

    assert {"/points", "/camera/image_raw"} <= set(independent.payloads(folder / "between"))

    command = [*COMMAND, *shlex.split(serve)[1:], "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1\S+", server.stdout.readline())[0]
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address, timeout=30) as page:
                assert "jolt" in page.read().decode()
        finally:
            server.terminate()
