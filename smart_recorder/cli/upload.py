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
from smart_recorder.uploader.local_runs import find_runs
from smart_recorder.uploader.uploader import Uploader


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="a run, or a folder with runs below it")
    parser.add_argument("--config", metavar="F", help="default: the config of the last recording there")


def run(arguments: argparse.Namespace) -> int:
    top = arguments.folder.expanduser().resolve()
    if not top.is_dir():
        raise InputError(f"{arguments.folder} is not a folder")
    given = resolve_names(load_config(arguments.config)) if arguments.config else None
    if not (found := find_runs(top)):
        raise InputError(f"{arguments.folder} holds no run; `record` and `post_process --layout clips` write them")
    configs = {root: given or _saved_config(root) for root in found}
    uploaders = {
        root: Uploader(root, configs[root], runs, sees_all=root.is_relative_to(top)) for root, runs in found.items()
    }
    is_done = True
    for root, uploader in uploaders.items():
        is_done &= uploader.run_once()
        status, store = uploader.status, without_url_credentials(configs[root].upload.to or "")
        line = f"Clips of {root} in {store}: {status.uploaded_clips} uploaded, {status.backlog_clips} waiting"
        line += f", {uploader.on_request} on request" * bool(uploader.on_request)
        line += f", {status.lost_clips} deleted before upload" * bool(status.lost_clips)
        print(display.printable(f"{line}. Sent {formatting.size(uploader.sent)}."))
        display.complain("not uploaded", uploader.problems)
    return 0 if is_done else 1


def _saved_config(root: Path) -> Config:
    path = OutputFolder(root, Config()).saved_config
    if not path.exists() or not (config := load_saved_config(path)).upload.to:
        raise InputError(f"{root} was not recorded with upload.to, so give a config that has it with --config")
    return config
