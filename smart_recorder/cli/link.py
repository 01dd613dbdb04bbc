import argparse
from dataclasses import replace
from typing import Any

import yaml

from smart_recorder.cli import live, selection
from smart_recorder.config.loader import load_config
from smart_recorder.config.names import resolve_names
from smart_recorder.config.ros_arguments import RosArguments, namespace_arguments, parameter_arguments
from smart_recorder.config.schema import Link
from smart_recorder.core import options

_NODES = {"send": "link_sender", "receive": "link_receiver"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("role", choices=_NODES)
    parser.add_argument("--config", metavar="F", help="these flags take the place of its `link` keys")
    parser.add_argument("--topics", metavar="TOPIC", nargs="+", help="to send: names or glob patterns")
    parser.add_argument("--codec", help="none, zstd, fast or best (the default)")
    parser.add_argument("--window", metavar="S", help="default: 0.2")
    parser.add_argument("--max-rate", metavar="SIZE", help="bytes a second, such as 500kB")
    parser.add_argument("--prefix", help="to put before each topic that is received; default: /link")
    live.add_namespace_option(parser)
    live.add_launcher_option(parser)


def run(arguments: argparse.Namespace) -> int:
    node = _NODES[arguments.role]
    should_stop = live.stop_condition(arguments.launcher)
    flags: dict[str, Any] = {key: value for key in options.option_names(Link) if (value := getattr(arguments, key))}
    if "topics" in flags:
        flags["topics"] = selection.topics(arguments)
    given = options.fill(Link, yaml.representer.SafeRepresenter().represent_data(flags), "the flags")
    ros = RosArguments(arguments.ros_arguments)
    source = arguments.config or ros.parameters(node).get("config", "")
    config = load_config(source)
    config = replace(config, link=replace(config.link, **{key: getattr(given, key) for key in flags}))
    namespace = config.namespace if ros.namespace is None else ros.namespace
    words = [*arguments.ros_arguments, *namespace_arguments(namespace), *parameter_arguments({"config": source})]
    config = resolve_names(config, namespace, RosArguments(words).remaps(node))
    return int(live.node_module(node).run(config, words, should_stop))
