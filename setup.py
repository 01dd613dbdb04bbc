"""The pip route: compiles the codecs and, where there are ROS wheels, packs what CMakeLists.txt installs."""

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

NAME = "smart_recorder"
HERE = Path(__file__).resolve().parent


def ros_prefix() -> Path | None:
    """Where the ROS wheels are, if this platform has them. Under build isolation that is not sys.prefix."""
    spec = importlib.util.find_spec("ament_package")
    parents = Path(spec.origin).parents if spec and spec.origin else []
    return next((parent for parent in parents if (parent / "share/ament_cmake").is_dir()), None)


def compiles(compiler: str, language: str) -> bool:
    """Whether the compiler is there, works, and finds Python's headers."""
    command = [*shlex.split(compiler), "-fsyntax-only", "-I", sysconfig.get_path("include"), "-x", language, "-"]
    try:
        return subprocess.run(command, input=b"#include <Python.h>\n", capture_output=True).returncode == 0
    except OSError:
        return False


def codecs(*, optional: bool) -> list[Extension]:
    """The modules of native/codecs.txt. Each has a slower stand-in, so an install can do without them."""
    lines = (HERE / "native/codecs.txt").read_text().splitlines()
    common = ["-std=c++17", "-fvisibility=hidden", "-g0", "-fno-wrapv", "-fstrict-overflow"]  # the last undo Python's
    return [
        Extension(f"{NAME}.{name}", [f"native/{name}.cpp"], extra_compile_args=[*common, *flags], optional=optional)
        for name, *flags in (line.split() for line in lines if line.startswith("_"))
    ]


HAS_COMPILER = compiles(os.environ.get("CXX") or "c++", "c++")
BUILDS_NODES = HAS_COMPILER and bool(ros_prefix()) and compiles(os.environ.get("CC") or "cc", "c")
if not HAS_COMPILER or (ros_prefix() and not BUILDS_NODES):
    print(
        "warning: smart_recorder is installed with its offline verbs only, and they may be slow. For the rest, install "
        "a C and a C++ compiler and Python's headers (on Ubuntu: apt install g++ python3-dev), and install it again.",
        file=sys.stderr,
    )


class BuildNative(build_ext):
    def run(self) -> None:
        self.force = True  # setuptools does not see a changed header or flag
        self.parallel = True
        super().run()
        if BUILDS_NODES:
            self.build_nodes()

    def build_nodes(self) -> None:
        stage = Path(self.build_temp).resolve() / "stage"
        shutil.rmtree(stage, ignore_errors=True)
        self.run_cmake(stage)

        # Generated Python goes beside our modules (into the source tree for pip install -e).
        package = (HERE if self.editable_mode else Path(self.build_lib)) / NAME
        for item in (stage / "py" / NAME).iterdir():
            if item.name in ("msg", "srv"):
                shutil.copytree(
                    item, package / item.name, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__", "*.c")
                )
            elif item.suffix == ".so":
                shutil.copy2(item, package)
        # The rest goes to <venv>/lib, share and include, where ROS looks for it.
        self.distribution.data_files[:] = [
            (str(file.parent.relative_to(stage)), [os.path.relpath(file)])
            for top in ("lib", "share", "include")
            for file in (stage / top).rglob("*")
            if file.is_file()
        ]
        if self.editable_mode:  # setuptools leaves data files out of editable wheels
            self.run_command("install_data")

    def run_cmake(self, stage: Path) -> None:
        env = dict(os.environ, AMENT_PREFIX_PATH=str(ros_prefix()), CMAKE_PREFIX_PATH=str(ros_prefix()))
        options = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_CXX_FLAGS_RELEASE": "-O0 -DNDEBUG",  # the C++ is glue, and optimising it doubles the build
            "BUILD_TESTING": "OFF",
            "CMAKE_INSTALL_PREFIX": stage,
            "PYTHON_INSTALL_DIR": "py",
            "Python3_EXECUTABLE": sys.executable,
            "SMART_RECORDER_WHEEL": "ON",
        }
        with tempfile.TemporaryDirectory() as build:  # the isolated prefix differs on every run
            defines = [f"-D{name}={value}" for name, value in options.items()]
            subprocess.run(["cmake", "-S", HERE, "-B", build, "-GNinja", "-Wno-dev", *defines], env=env, check=True)
            subprocess.run(["cmake", "--build", build, "--target", "install"], env=env, check=True)


# Without ROS wheels or a compiler only the offline verbs run, and they need the presets and the message definitions.
shared_files = [
    (f"share/{NAME}/{folder}", [f"{folder}/{file.name}" for file in (HERE / folder).iterdir() if file.is_file()])
    for folder in ("config", "msg")
]
setup(
    ext_modules=codecs(optional=not BUILDS_NODES) if HAS_COMPILER else [],
    data_files=shared_files,
    cmdclass={"build_ext": BuildNative},
)
