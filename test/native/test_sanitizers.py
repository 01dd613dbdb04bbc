"""Builds each native module with the address and undefined-behaviour sanitizers, and runs its tests on that build."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from support import ROOT

TESTS = {
    "_clouds": "hyperframe/test_kernels.py",
    "_fast_dds": "native/pooled_fast_dds.py",
    "_fields": "hyperframe/test_rows.py",
    "_planes": "hyperframe/test_planes.py",
    "_receiver": "nodes/test_receiver.py",
    "_stand_in": "nodes/test_stand_in.py",
    "_udp": "udp/test_capture.py",
}
_PLAIN_NAMES = "", "fastcdr", "rcl", "rmw", "rcutils"
WITH_ROS = ["_fast_dds", "_receiver", "_stand_in"]
# The sanitized module is found before the installed one.
RUN = """
import importlib, sys, pytest, smart_recorder
folder, module, *arguments = sys.argv[1:]
smart_recorder.__path__.insert(0, folder)
status = pytest.main(arguments)
assert sys.modules[f"smart_recorder.{module}"].__file__.startswith(folder)
sys.exit(status)
"""


def test_every_native_module_has_tests_here():
    assert TESTS.keys() == {path.stem for path in ROOT.glob("native/*.cpp")}


def library(name):
    path = subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
    if not Path(path).is_absolute():
        pytest.skip(f"g++ has no {name}")
    return path


def run_sanitized(module, folder):
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    pytest.importorskip(f"smart_recorder.{module}")
    prefixes = [Path(sys.prefix), *map(Path, filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(":")))]
    headers = [f"-isystem{path}" for prefix in prefixes for path in prefix.glob("include/*_*")]
    headers += [f"-isystem{prefix}/include/{name}" for prefix in prefixes for name in _PLAIN_NAMES]
    libraries = [*(f"-L{prefix}/lib" for prefix in prefixes), "-lrcl", "-lrmw", "-lrcutils"] * (module == "_receiver")
    flags = "-std=c++17 -g1 -Wall -Wextra -Werror -shared -fPIC -fsanitize=address,undefined -fno-sanitize-recover=all"
    flags += " -ffp-contract=off"
    source, target = ROOT / f"native/{module}.cpp", folder / f"{module}.so"
    python = f"-isystem{sysconfig.get_path('include')}"
    subprocess.run(["g++", *flags.split(), python, *headers, source, "-o", target, *libraries], check=True)
    # Python never frees everything, and rclpy and DDS mix their allocators.
    options = "detect_leaks=0:new_delete_type_mismatch=0:alloc_dealloc_mismatch=0"
    preload = " ".join([library("libasan.so"), library("libstdc++.so"), os.environ.get("LD_PRELOAD", "")])
    environment = os.environ | {"LD_PRELOAD": preload, "ASAN_OPTIONS": options, "PYTHONMALLOC": "malloc"}
    environment = {name: value for name, value in environment.items() if not name.startswith("PYTEST_")}
    tests = [ROOT / "test" / TESTS[module], "-q", "-s", f"--basetemp={folder}/tests", "-p", "no:cacheprovider"]
    result = subprocess.run(
        [sys.executable, "-c", RUN, folder, module, *tests], env=environment, cwd=folder, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("module", WITH_ROS)
def test_a_module_that_needs_ros(module, domain, tmp_path):
    pytest.importorskip("rclpy")
    run_sanitized(module, tmp_path)


@pytest.mark.parametrize("module", sorted(TESTS.keys() - WITH_ROS))
def test_a_module_that_needs_no_ros(module, tmp_path):
    run_sanitized(module, tmp_path)
