import argparse
import re
from dataclasses import replace
from functools import partial

from smart_recorder.cli import live
from smart_recorder.config.schema import Config
from smart_recorder.core.errors import InputError
from smart_recorder.spool.folders import OutputFolder


def configure(parser: argparse.ArgumentParser) -> None:
    live.add_node_options(parser)
    parser.add_argument(
        "--only", metavar="NAME", nargs="+", default=[], help="host just these of the config's triggers"
    )


def run(arguments: argparse.Namespace) -> int:
    should_stop = live.stop_condition(arguments.launcher)
    settings = live.node_config(arguments)
    settings.narrow = partial(_hosted, arguments.only)
    settings.current.check_pre_roll()
    node_name = re.sub(r"[^A-Za-z0-9]+", "_", " ".join(["trigger", *arguments.only]))[:200]
    output = OutputFolder(arguments.output, settings.current)
    return int(live.node_module("trigger").run(settings, output, node_name, arguments.ros_arguments, should_stop))


def _hosted(only: list[str], config: Config) -> Config:
    names = [spec.settings.name for spec in config.triggers]
    if unknown := [name for name in only if name not in names]:
        raise InputError(f"the config has no trigger named '{unknown[0]}'; it has {', '.join(names) or 'none'}")
    hosted = tuple(spec for spec in config.triggers if spec.settings.name in only)
    return replace(config, triggers=hosted, stated_triggers=config.triggers) if only else config
