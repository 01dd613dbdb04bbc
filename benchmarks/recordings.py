"""Where the real recordings are. docs/internals/benchmarks.md lists them."""

import os
from pathlib import Path

DATA = Path(os.environ.get("SMART_RECORDER_DATA", Path(__file__).resolve().parents[2] / "shared/data")).resolve()
