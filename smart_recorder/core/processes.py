"""Starts one of our modules in a process of its own."""

import subprocess
import sys
from collections.abc import Sequence
from typing import Any

# `python -m` would let a checkout in the current folder shadow the installation, and -P needs Python 3.11.
_RUN = "import sys; sys.path[:] = filter(None, sys.path); from {} import main; sys.exit(main())"


def start_module(module: str, arguments: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """Calls the module's `main`. `options` are those of Popen."""
    return subprocess.Popen([sys.executable, "-c", _RUN.format(module), *arguments], **options)
