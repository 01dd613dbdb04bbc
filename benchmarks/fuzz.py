"""Fuzzes one of our parsers or decoders with atheris: fuzz.py TARGET [SECONDS]"""

import sys
import tempfile
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))


def main() -> None:
    with atheris.instrument_imports(include=["smart_recorder"]):
        from support.fuzz_targets import TARGETS
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"{__doc__}\nThe targets are {', '.join(TARGETS)}.")
    target, seeds = TARGETS[sys.argv[1]]
    corpus = tempfile.mkdtemp(prefix="smart_recorder_fuzz_")
    for number, seed in enumerate(seeds()):
        Path(corpus, str(number)).write_bytes(seed)
    limits = [f"-max_total_time={(sys.argv[2:] or [60])[0]}", "-timeout=20", "-rss_limit_mb=2048"]
    atheris.Setup([sys.argv[0], corpus, f"-artifact_prefix={corpus}/", *limits], target)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
