"""post_process for many sources: each gets an output, and those that are finished are skipped."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from smart_recorder.config.loader import parse_config
from smart_recorder.core import files
from smart_recorder.core.errors import InputError
from smart_recorder.offline.process import Layout, Result, default_output, post_process, receipt
from smart_recorder.runs.layout import RECEIPT_FILE


class Job(NamedTuple):
    """The config travels as YAML, since a worker may be on another machine."""

    source: Path
    output: Path
    config: str
    layout: Layout
    dry_run: bool
    namespace: str | None = None


class Outcome(NamedTuple):
    """With no result, the job was already finished."""

    result: Result | None = None
    damage: Sequence[str] = ()


def assign_outputs(sources: Sequence[Path], folder: Path | None) -> dict[Path, Path]:
    sources = list(dict.fromkeys(source.resolve() if ".." in source.parts else source.absolute() for source in sources))
    outputs = (
        _name_outputs(sources, folder.absolute()) if folder else {source: default_output(source) for source in sources}
    )
    # On a second run, the shell's pattern also matches what the first one wrote.
    written = {*outputs.values(), folder and folder.absolute()}
    return {source: output for source, output in outputs.items() if source == output or source not in written}


def _name_outputs(sources: Sequence[Path], folder: Path) -> dict[Path, Path]:
    """A source keeps the output that it has. Others that share a name are told apart by their parent folders."""
    if (folder / RECEIPT_FILE).exists():
        raise InputError(f"{folder} is the output of a single source, and is never changed")
    owners = {path.parent.name: files.read_object(path).get("source") for path in folder.glob(f"*/{RECEIPT_FILE}")}
    earlier = {owner: name for name, owner in owners.items()}
    settled = {source: earlier[str(source.resolve())] for source in sources if str(source.resolve()) in earlier}
    depths = {source: 1 for source in sources if source not in settled}
    for _ in range(max(len(source.parts) for source in sources)):
        names = {source: "_".join(source.parts[1:][-depth:]) for source, depth in depths.items()}
        uses = Counter([*names.values(), *owners])
        depths = {source: depth + (uses[names[source]] > 1) for source, depth in depths.items()}
    names |= settled
    return {source: folder / names[source] for source in sources}


def run_job(job: Job) -> Outcome:
    config = parse_config(job.config.encode(), "the config")
    if not job.dry_run and (stored := files.read_object(job.output / RECEIPT_FILE)):
        if not receipt(job.source, config, job.layout, job.namespace).items() <= stored.items():
            raise InputError(f"{job.output} was made from another source or config, and is never overwritten")
        return Outcome(damage=stored["damage"])
    result = post_process(
        job.source, job.output, config=config, layout=job.layout, namespace=job.namespace, dry_run=job.dry_run
    )
    return Outcome(result, damage=result.damage)
