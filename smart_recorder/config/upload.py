"""The values of the key `upload`, read as people type them. No error quotes what may be a credential."""

import re
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote

import yaml

from smart_recorder.core import options
from smart_recorder.core.errors import InputError
from smart_recorder.core.options import Range, ReadBy, Size, error_at

_SCHEMES = "s3", "gs", "az"
_FORMS = "s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, az://CONTAINER/PREFIX or a folder"
_ENVIRONMENT = "credentials and endpoints come from the environment, such as AWS_ACCESS_KEY_ID and AWS_ENDPOINT_URL"
_CREDENTIAL = re.compile(r"key|secret|token|passw|credential|user|account|endpoint|region|profile|sas", re.IGNORECASE)
_BITS = re.compile(r"(?i:bits?)\b|b(ps|\s*/\s*s)")


def check_keys(node: yaml.Node, what: str) -> None:
    if isinstance(node, yaml.ScalarNode) and "/" in node.value and not node.value.startswith("to:"):
        raise error_at(node, f"{what} must be a mapping; name the store under its key 'to'")
    entries = options.entries(node, what)
    for name, (key, _) in entries.items():
        if _CREDENTIAL.search(name):
            raise error_at(key, f"{what} has no such key: {_ENVIRONMENT}")


def _read_location(node: yaml.Node, what: str) -> str | None:
    text = "" if options.is_null(node) else options.convert(str, node, what).strip()
    scheme, is_url, rest = text.partition("://")
    if re.search(r"\$[\w{(]", text):
        raise error_at(node, f"{what} has a variable, which a config does not expand; write its value")
    if not is_url:
        if re.match(r"[\w.@-]+:|(s3|gs|az)//", text, re.IGNORECASE):
            raise error_at(node, f"{what} must be {_FORMS}; begin a folder of that name with ./")
        if text.lower() in options.BOOLEANS or text.lower() == "none":
            raise error_at(node, f"{what} is {text}, but must be {_FORMS}; null turns uploading off")
        options.check_not_nothing(node, what)
        return text or None
    if scheme.lower() == "file" and rest.startswith("/"):
        return unquote(rest)
    if re.search(r"[@?#]", rest) or ":" in rest.partition("/")[0]:
        raise error_at(node, f"{what} must be just {_FORMS}: {_ENVIRONMENT}")
    if scheme.lower() not in _SCHEMES:
        advice = f"; {_ENVIRONMENT}" * scheme.lower().startswith("http")
        raise error_at(node, f"{what} is a kind of URL that is not known, and must be {_FORMS}{advice}")
    if not re.fullmatch(r"[\w.-]+(/[^/\\]+)*", rest := rest.rstrip("/")) or {".", ".."} & set(rest.split("/")):
        raise error_at(node, f"{what} must be {_FORMS}, with no empty step, '..' or backslash")
    return f"{scheme.lower()}://{rest}"


def _size_per(period: str, low: int) -> ReadBy:
    def read(node: yaml.Node, what: str) -> Any:
        if isinstance(node, yaml.ScalarNode):
            if _BITS.search(node.value):
                raise error_at(node, f"{what} is {node.value}, which reads as bits; give bytes, as in 500kB for 4 Mbit")
            text = re.sub(rf"\s*({period})$", "", node.value.strip(), flags=re.IGNORECASE)
            node = yaml.ScalarNode(node.tag, text, node.start_mark, node.end_mark)
        return options.convert(Annotated[Size, Range(low, 2**50)], node, what)

    return ReadBy(read)


def check_store_place(location: str | None, output: Path) -> None:
    if location and "://" not in location and Path(location).resolve().is_relative_to(output.resolve()):
        raise InputError(
            f"upload.to is {location}, inside the output folder, so its copies would count as safe "
            "while they fill the same disk; choose a folder outside it"
        )


Location = Annotated[str | None, ReadBy(_read_location)]
Rate = Annotated[Size, _size_per(r"(/|per |a )\s*s(ec|econd)?|ps", 1000)]
DailySize = Annotated[Size, _size_per(r"(/|per |a )\s*d(ay)?", 10_000)]
