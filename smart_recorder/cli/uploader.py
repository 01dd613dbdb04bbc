import argparse
import os

from smart_recorder.cli import live
from smart_recorder.fleet.uploader import Uploader

configure = live.add_node_options

_NICENESS = 19


def run(arguments: argparse.Namespace) -> int:
    should_stop = live.stop_condition(arguments.launcher)
    config = live.node_config(arguments).current
    os.nice(_NICENESS)
    if cpus := os.sched_getaffinity(0).intersection(config.cpus.restorer):
        os.sched_setaffinity(0, cpus)
    Uploader(arguments.output.expanduser().resolve(), config, should_stop=should_stop).run_until_stopped()
    return 0
