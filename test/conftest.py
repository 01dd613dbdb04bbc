import fcntl
import functools
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from recordings import DATA

from support import ROOT

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
if os.environ.get("ROS_DISTRO") == "humble":  # which knows only this older setting
    os.environ["ROS_LOCALHOST_ONLY"] = "1"
os.environ["ROS_DOMAIN_ID"] = "29"
os.environ.pop("ROS_STATIC_PEERS", None)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it, and so would our children

# Without cached bytecode, each process that a test starts compiles numpy and ROS again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(items):
    """Tests over DDS run in real time, so they go to one worker, which runs them one at a time."""
    for item in items:
        if "domain" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("dds"))


def pytest_runtest_setup(item):
    """The other tests give way to them. The group is handed out first, so its worker gets here only after it."""
    if "PYTEST_XDIST_WORKER" in os.environ and "domain" not in item.fixturenames:
        os.nice(max(0, 4 - os.nice(0)))


@pytest.fixture(scope="session", autouse=True)
def ros_home(tmp_path_factory):
    """A pause leaves a file there."""
    os.environ["ROS_HOME"] = str(tmp_path_factory.mktemp("ros_home"))


@pytest.fixture(scope="session", autouse=True)
def cache_home(tmp_path_factory):
    """A catalog is kept there."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def data():
    if not (DATA / "lidar").is_dir():
        pytest.skip(f"no real recordings in {DATA}; set SMART_RECORDER_DATA")
    return DATA


@pytest.fixture(scope="session")
def make_drive(data, tmp_path_factory):
    @functools.cache  # tests only read a drive
    def make(*arguments):
        path = tmp_path_factory.mktemp("drive") / "drive"
        subprocess.run([sys.executable, ROOT / "benchmarks/make_drive.py", path, *map(str, arguments)], check=True)
        return path

    return make


@pytest.fixture
def domain(monkeypatch, tmp_path):
    """A ROS domain that no other test on this host is using."""
    for number in range(30, 90):
        with Path(tempfile.gettempdir(), f"smart_recorder_test_domain_{number}").open("a") as claim:
            try:
                fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            monkeypatch.setenv("ROS_DOMAIN_ID", str(number))
            monkeypatch.setenv("ROS_LOG_DIR", str(tmp_path / "ros_log"))
            yield number
            return


@pytest.fixture
def robot(domain, tmp_path):
    pytest.importorskip("rclpy")
    from support.robot import Robot

    with Robot(tmp_path) as robot:
        yield robot
