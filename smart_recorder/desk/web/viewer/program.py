"""Rerun's library, and the files of its web viewer. Its usage analytics never run."""

import importlib.metadata
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from http.client import HTTPConnection
from pathlib import Path
from types import ModuleType

from smart_recorder.core import extras
from smart_recorder.core.errors import InputError
from smart_recorder.desk.catalog.index import cache_folder

FILES = {"re_viewer.js": "text/javascript", "re_viewer_bg.wasm": "application/wasm"}

_RELEASE = "0.47"  # as in pyproject.toml; its interface for pages changes from one to the next
_SERVE = "import rerun, sys; rerun.start_web_viewer_server(int(sys.argv[1])); print(flush=True); sys.stdin.read()"
_copying = threading.Lock()


def version() -> str:
    """Raises InputError unless the right one is installed."""
    found = next((package.version for package in importlib.metadata.distributions(name="rerun-sdk")), "")
    if not found.startswith(f"{_RELEASE}."):
        raise InputError(
            f"The viewer needs Rerun {_RELEASE}, of the optional extra 'viewer'. "
            f"Run: python3 -m pip install 'rerun-sdk=={_RELEASE}.*'"
        )
    return found


def load_rerun() -> ModuleType:
    _turn_off_analytics()
    return extras.require("rerun", extra="viewer", purpose="the viewer")


def viewer_file(name: str) -> Path:
    folder = cache_folder() / "viewer" / version()
    with _copying:
        if not (folder / name).exists():
            folder.mkdir(parents=True, exist_ok=True)
            _copy_files(folder)
    return folder / name


def _turn_off_analytics() -> None:
    """This is Rerun's one switch that leaves the user's own settings for it alone."""
    os.environ.setdefault("CI", "1")


def _copy_files(folder: Path) -> None:
    """The library gives them out only over HTTP, so it serves them on the loopback for a moment."""
    _turn_off_analytics()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-c", _SERVE, str(port)]
    with (
        tempfile.TemporaryDirectory(dir=folder) as scratch,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=scratch) as process,
    ):
        if not (process.stdout and process.stdout.readline()):
            raise InputError("Rerun did not start; the terminal of `smart_recorder serve` shows why")
        for name in FILES:
            connection = HTTPConnection("127.0.0.1", port, timeout=60)
            connection.request("GET", f"/{name}", headers={"Connection": "close"})
            with connection.getresponse() as response, Path(scratch, name).open("wb") as file:
                if response.status != 200:
                    raise InputError(f"Rerun has no {name}")
                shutil.copyfileobj(response, file)
            Path(scratch, name).replace(folder / name)
