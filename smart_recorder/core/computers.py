"""Tells apart the recorders of one vehicle, which share their topics and services.

Each has a tag: its computer's name, and a token in case two have one name. The fields of released messages cannot
change, so a report carries the tag in its `header.frame_id` or its `hardware_id`.
"""

import hashlib
import re
from pathlib import Path

from smart_recorder.core.topics import NAMESPACE

_TOKEN = re.compile(rb"#([0-9a-f]{12})\0")


def recorder_tag(computer: str, output: Path) -> str:
    token = hashlib.sha256(repr((computer, output.resolve())).encode()).hexdigest()[:12]
    return f"{computer}#{token}"


def computer_of(tag: str) -> str:
    return tag.rpartition("#")[0]


def token_of(tag: str) -> str:
    return tag.rpartition("#")[2]


def token_in(report: bytes) -> str:
    """Finds the sender's token in a serialized report without decoding it. It is empty if there is none."""
    found = _TOKEN.search(report)
    return found[1].decode() if found else ""


def is_tag(text: str) -> bool:
    return bool(re.fullmatch(r".+#[0-9a-f]{12}", text, re.DOTALL))


def addressed(service: str, tag: str) -> str:
    """Returns the name under which only that recorder offers one of our services. No tag stands for any recorder."""
    return service.replace(NAMESPACE, f"{NAMESPACE}/recorder_{token_of(tag)}", 1) if tag else service
