import argparse
from pathlib import Path

from smart_recorder.config.limits import check_min_free
from smart_recorder.config.loader import load_config
from smart_recorder.config.saved import load_saved_config
from smart_recorder.config.schema import Config
from smart_recorder.core.errors import DamageError, InputError
from smart_recorder.recorder.startup import check_storage
from smart_recorder.restorer.restorer import Restorer
from smart_recorder.spool.folders import OutputFolder


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output", metavar="DIR", type=Path, help="the folder that was recorded into")
    parser.add_argument("--config", metavar="F", help="default: the config of the last recording there")


def run(arguments: argparse.Namespace) -> int:
    plain = OutputFolder(arguments.output, Config())
    if not plain.state.is_dir() and not plain.segments():
        raise InputError(f"{arguments.output} is not a folder that smart_recorder recorded into")
    if arguments.config:
        config = load_config(arguments.config)
        check_min_free(config.output.min_free, plain.root)
    else:
        config = load_saved_config(plain.saved_config) if plain.saved_config.exists() else Config()
    check_storage(config)
    output = OutputFolder(arguments.output, config)
    output.prepare()
    with output.lock("launcher", "recorder", "restorer"):
        restorer = Restorer(config, output, lambda clip: print(clip.path, flush=True))
        while restorer.step(final=True):
            pass
        if left := restorer.close():
            raise DamageError(f"left unfinished: {'; '.join(left)}")
    return 0
