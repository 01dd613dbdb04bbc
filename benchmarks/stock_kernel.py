"""Imitates a stock kernel's limit on socket buffers, whatever this machine and user are allowed."""

import os
import subprocess
from pathlib import Path


def environment(folder: Path) -> dict[str, str]:
    """Builds stock_kernel.c in the folder, and returns the variables that put a process under it."""
    library = folder / "stock_kernel.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_suffix(".c")], check=True)
    return {"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {library}".strip()}  # a sanitizer has to come first
