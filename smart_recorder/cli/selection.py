"""The flags that choose part of a recording."""

import argparse
from collections.abc import Callable
from decimal import Decimal, InvalidOperation

from smart_recorder.core.errors import InputError
from smart_recorder.core.units import FOREVER, SECOND

_UNIX_SECONDS, _UNIX_NANOSECONDS = 10**8, 10**12  # no recording is three years long


def _time(text: str) -> Decimal:
    try:
        if 0 <= (value := Decimal(text)) < FOREVER:
            return value
    except InvalidOperation:
        pass
    raise argparse.ArgumentTypeError(f"'{text}' is not a number of seconds, 0 or more")


def add_options(parser: argparse.ArgumentParser) -> None:
    meaning = "seconds from the recording's start, or a Unix time in seconds or nanoseconds"
    parser.add_argument("--start", metavar="T", type=_time, help=meaning)
    parser.add_argument("--end", metavar="T", type=_time, help="likewise, and included")
    parser.add_argument("--topics", metavar="TOPIC", nargs="+", action="extend", help="names or glob patterns")


def topics(arguments: argparse.Namespace) -> tuple[str, ...] | None:
    """A launch argument gives them as one word, with commas or spaces."""
    return tuple(" ".join(arguments.topics).replace(",", " ").split()) if arguments.topics else None


def span(arguments: argparse.Namespace, first_time: Callable[[], int]) -> tuple[int, int] | None:
    def absolute(value: Decimal | None, default: int) -> int:
        if value is None:
            return default
        if value >= _UNIX_NANOSECONDS:
            return int(value)
        return int(value * SECOND) + (first_time() if value < _UNIX_SECONDS else 0)

    if arguments.start is None and arguments.end is None:
        return None
    start, end = absolute(arguments.start, -FOREVER), absolute(arguments.end, FOREVER)
    if end < start:
        raise InputError(f"--end {arguments.end} is before --start {arguments.start}")
    return start, end
