import argparse
from pathlib import Path

from smart_recorder.config.limits import check_min_free
from smart_recorder.config.loader import load_config
from smart_recorder.config.names import resolve_names
from smart_recorder.config.saved import load_saved_config
from smart_recorder.config.schema import Config, Output, Spool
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
    problems: list[str] = []
    if arguments.config:
        config = resolve_names(load_config(arguments.config))
        check_min_free(config.output.min_free, plain.root)
    else:
        config, problems = _saved_config(plain)
    check_storage(config)
    output = OutputFolder(arguments.output, config)
    output.prepare()
    with output.lock("launcher", "recorder", "restorer"):
        restorer = Restorer(config, output, lambda clip: print(clip.path, flush=True))
        while restorer.step(final=True):
            pass
        if left := problems + restorer.close():
            raise DamageError(f"left unfinished: {'; '.join(left)}")
    return 0


def _saved_config(output: OutputFolder) -> tuple[Config, list[str]]:
    """If it is damaged, the defaults stand in for it, without any limit that would delete a recording."""
    try:
        return load_saved_config(output.saved_config) if output.saved_config.exists() else Config(), []
    except InputError as error:
        if not output.segments():  # the spool is elsewhere, and the clips would be written empty
            raise DamageError(f"the saved config is damaged, so give one with --config: {error}") from None
        config = Config(spool=Spool(max_size=None, max_age=None), output=Output(min_free=None))
        return config, [f"the saved config is damaged, so defaults were used: {error}"]
