import argparse
import json
import math
from typing import Any

from smart_recorder.cli import display, live
from smart_recorder.core.errors import InputError
from smart_recorder.restorer.status.figures import FIGURES


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object, with every topic's counts")
    parser.add_argument(
        "--timeout", metavar="S", type=float, default=5, help="how long to look for a recorder (default 5)"
    )
    live.add_namespace_option(parser)


def run(arguments: argparse.Namespace) -> int:
    if not 0 < arguments.timeout < math.inf:
        raise InputError(f"--timeout is {arguments.timeout:g}, but must be more than 0 seconds")
    recorders = live.node_module("clients.status").read_status(arguments.timeout, arguments.ros_arguments)
    if arguments.json:
        worst = min(recorders, key=lambda facts: facts["ok"])
        print(json.dumps(worst | {"recorders": recorders}, indent=2))
    else:
        for number, facts in enumerate(recorders):
            if number:
                print()
            _print(facts, facts["computer"] if len(recorders) > 1 else "")
    return 0 if all(facts["ok"] for facts in recorders) else 1


def _print(facts: dict[str, Any], computer: str) -> None:
    print(display.printable(": ".join(filter(None, (computer, facts["state"], facts["message"])))))
    rows = [(label, facts[key]) for label, key in (("Machine", "hardware_id"), ("Run", "run")) if facts[key]]
    rows += [(figure.label, figure.show(facts[figure.key])) for figure in FIGURES if facts[figure.key] is not None]
    if rows:
        print()
        display.print_table(rows, "<<")
    columns = "topic", "received", "dropped", "lost"
    missing = [[topic[column] for column in columns] for topic in facts["topics"] if topic["dropped"] or topic["lost"]]
    if missing:
        print()
        display.print_table([[column.capitalize() for column in columns], *missing], "<>>>")
