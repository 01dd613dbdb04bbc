import argparse
from pathlib import Path

from smart_recorder.cli import display
from smart_recorder.config.loader import load_config
from smart_recorder.config.names import resolve_names
from smart_recorder.config.saved import load_saved_config
from smart_recorder.config.schema import Config
from smart_recorder.core import formatting
from smart_recorder.core.errors import InputError
from smart_recorder.core.redaction import without_url_credentials
from smart_recorder.spool.folders import OutputFolder
from smart_recorder.uploader.state import runs_by_root
from smart_recorder.uploader.uploader import Uploader


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="a run, or a folder with runs below it")
    parser.add_argument("--config", metavar="F", help="default: the config of the last recording there")


def run(arguments: argparse.Namespace) -> int:
    top = arguments.folder.expanduser().resolve()
    if not top.is_dir():
        raise InputError(f"{arguments.folder} is not a folder")
    given = resolve_names(load_config(arguments.config)) if arguments.config else None
    unreadable: list[str] = []
    found = runs_by_root(top, unreadable.append)
    display.complain("not uploaded", unreadable)
    if not found:
        raise InputError(f"{arguments.folder} holds no run; `record` and `post_process --layout clips` write them")
    configs = {root: given or _saved_config(root) for root in found}
    uploaders = {
        root: Uploader(root, configs[root], runs, sees_all=root.is_relative_to(top)) for root, runs in found.items()
    }
    is_done = not unreadable
    for root, uploader in uploaders.items():
        try:
            is_done &= uploader.run_once() and not uploader.damage
        except OSError as error:  # of this folder's state, so the others go on
            if len(uploaders) == 1:
                raise
            display.complain("not uploaded", [f"{root}: {error}"])
            is_done = False
            continue
        status, store = uploader.status, without_url_credentials(configs[root].upload.to or "")
        line = f"Clips of {root} in {store}: {status.uploaded_clips} uploaded, {status.backlog_clips} waiting"
        if uploader.on_request:
            line += f", {uploader.on_request} on request"
        if status.lost_clips:
            line += f", {status.lost_clips} deleted before upload"
        print(display.printable(f"{line}. Sent {formatting.size(uploader.sent)}."))
        display.complain("not uploaded", uploader.problems)
        display.report_damage(uploader.damage)
    return 0 if is_done else 1


def _saved_config(root: Path) -> Config:
    path = OutputFolder(root, Config()).saved_config
    if not path.exists() or not (config := load_saved_config(path)).upload.to:
        raise InputError(f"{root} was not recorded with upload.to, so give a config that has it with --config")
    return config
