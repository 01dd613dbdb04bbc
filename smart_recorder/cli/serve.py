import argparse

from smart_recorder.cli import display
from smart_recorder.core import extras
from smart_recorder.core.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE", help="a store's URL or folder, or a folder of runs")
    parser.add_argument("--port", metavar="N", type=int, help="on 127.0.0.1; default: 8750 if it is free; 0 takes any")


def run(arguments: argparse.Namespace) -> int:
    if not 0 <= (arguments.port or 0) <= 65535:
        raise InputError(f"--port is {arguments.port}, but must be from 0 to 65535")
    for module in ("flask", "waitress"):
        extras.require(module, extra="fleet", purpose="serve")
    from smart_recorder.desk.web.server import serving

    with serving(arguments.store, arguments.port) as server:
        print(f"Serving {display.printable(server.location)} at {server.url} (Ctrl-C stops it)", flush=True)
        server.run()
    return 0
