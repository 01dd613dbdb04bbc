import argparse
import time
from pathlib import Path

from smart_recorder.cli import display
from smart_recorder.config import yaml_syntax
from smart_recorder.config.campaign import campaign_triggers
from smart_recorder.core import files, formatting
from smart_recorder.core.errors import InputError
from smart_recorder.desk import campaigns
from smart_recorder.desk.catalog.catalog import Catalog, is_store
from smart_recorder.desk.moments import parse_duration
from smart_recorder.store.orders import MAX_CAMPAIGN_TIME, MAX_SIZE, Campaign

_DAY = 86400 * 10**9


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("start", "stop", "list"))
    parser.add_argument("store", metavar="STORE", help="a store's URL or folder")
    parser.add_argument("name", metavar="NAME", nargs="?", help="the campaign to start or stop")
    start = parser.add_argument_group("for start")
    start.add_argument("--config", metavar="F", type=Path, help="a file with only `triggers`, each with max_per_day")
    start.add_argument("--vehicle", metavar="V", nargs="+", action="extend", default=[], help="default: all")
    start.add_argument("--for", dest="length", metavar="TIME", help="such as 12h; default: 7d")


def run(arguments: argparse.Namespace) -> int:
    if (arguments.name is None) != (arguments.action == "list"):
        raise InputError("campaign start and stop need a NAME, and list takes none")
    if arguments.action != "start" and (arguments.config or arguments.vehicle or arguments.length):
        raise InputError("--config, --vehicle and --for are only for campaign start")
    campaign = _campaign(arguments) if arguments.action == "start" else None
    catalog = Catalog(arguments.store)
    catalog.refresh()
    if not is_store(catalog.address):
        raise InputError(f"{catalog.location} is a folder of runs, and robots take orders only from a store")
    if campaign:
        display.complain("warning", campaigns.start(catalog, campaign))
        until = formatting.moment(campaign.until)
        print(f"Started {campaign.name}, until {until}. `campaign list` shows who takes it.")
    elif arguments.action == "stop":
        campaigns.stop(catalog, arguments.name)
        print(f"Stopped {display.printable(arguments.name)}. Each robot ends it at its next contact.")
    elif rows := campaigns.overview(catalog):
        display.print_table([("Campaign", "Until", "Vehicle", "Events", "State"), *rows], "<<<><")
    else:
        print(f"{display.printable(catalog.location)} has no campaigns.")
    return 0


def _campaign(arguments: argparse.Namespace) -> Campaign:
    if not arguments.config:
        raise InputError("campaign start needs --config F, a file with its triggers")
    length = parse_duration(arguments.length or "7d", "--for")
    if not 0 < length <= MAX_CAMPAIGN_TIME:
        raise InputError(f"--for is {arguments.length}, but must be over 0 and at most {MAX_CAMPAIGN_TIME // _DAY}d")
    name = str(arguments.config)
    content = files.read_small(arguments.config.expanduser(), "the campaign's config")
    if len(content) > MAX_SIZE:
        raise InputError(f"{name} has {len(content)} bytes, and an order may have {MAX_SIZE}")
    specs = campaign_triggers(arguments.name, content, name, is_typed=True)
    text = yaml_syntax.dump({"triggers": [spec.to_yaml() for spec in specs]})  # with no comment, which may be private
    return Campaign(arguments.name, text, time.time_ns() + length, tuple(arguments.vehicle))
