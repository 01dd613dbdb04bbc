import argparse
import re
from dataclasses import replace

from smart_recorder.cli import live
from smart_recorder.core.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    live.add_node_options(parser)
    parser.add_argument(
        "--only", metavar="NAME", nargs="+", default=[], help="host just these of the config's triggers"
    )


def run(arguments: argparse.Namespace) -> int:
    should_stop = live.stop_condition(arguments.launcher)
    config = live.node_config(arguments)
    config.check_pre_roll()
    names = [spec.settings.name for spec in config.triggers]
    if unknown := [name for name in arguments.only if name not in names]:
        raise InputError(f"the config has no trigger named '{unknown[0]}'; it has {', '.join(names)}")
    if arguments.only:
        config = replace(config, triggers=tuple(s for s in config.triggers if s.settings.name in arguments.only))
    node_name = re.sub(r"[^A-Za-z0-9]+", "_", " ".join(["trigger", *arguments.only]))[:200]
    return int(live.node_module("trigger").run(config, node_name, arguments.ros_arguments, should_stop))
