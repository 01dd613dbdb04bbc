"""Checks the variables that say where a store is and who may use it. obstore panics at a malformed one."""

import ipaddress
import os
import re
from urllib.parse import urlsplit

from smart_recorder.core.errors import InputError
from smart_recorder.core.redaction import without_url_credentials

_PREFIXES = {"s3": "AWS_", "s3a": "AWS_", "gs": "GOOGLE_"}
_PREFIXES |= dict.fromkeys(("az", "azure", "abfs", "abfss", "adl"), "AZURE_")
_ENDPOINTS = (
    "AWS_ENDPOINT_URL_S3",
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT",
    "AZURE_STORAGE_ENDPOINT",
    "AZURE_ENDPOINT",
    "GOOGLE_BASE_URL",
)
_NAMES = "AWS_REGION", "AWS_DEFAULT_REGION", "AZURE_STORAGE_ACCOUNT_NAME"  # each becomes part of a host's name
_HEADERS = "AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_TOKEN", "AZURE_STORAGE_TOKEN", "GOOGLE_BEARER_TOKEN"
_CLIENT_OPTIONS = "allow_http", "allow_invalid_certificates", "proxy_url", "proxy_ca_certificate", "proxy_excludes"
_NAME = re.compile(r"[A-Za-z0-9_.-]+")
_URL = re.compile(r"https?://[A-Za-z0-9_.~:/@%\[\]=+-]+", re.IGNORECASE)


def endpoint(location: str) -> str:
    """Returns the server that the environment names for this URL, or nothing if it is the cloud's own."""
    variables = _variables(location)
    return next((variables[name] for name in _ENDPOINTS if name in variables), "")


def client_options(location: str) -> dict[str, object]:
    """Returns what variables such as AWS_PROXY_URL set. The library ignores them once it is given any option."""
    variables = {name.partition("_")[2].lower(): value for name, value in _variables(location).items()}
    options: dict[str, object] = {name: variables[name] for name in _CLIENT_OPTIONS if name in variables}
    if endpoint(location).lower().startswith("http://"):
        options["allow_http"] = True  # whoever names such an endpoint means it
    return options


def check_environment(location: str) -> None:
    """Raises InputError, which names the variable and never shows a secret."""
    scheme, _, path = location.partition("://")
    if scheme.lower() in _PREFIXES and not _NAME.fullmatch(path.partition("/")[0].replace("@", ".")):
        raise InputError(f"{without_url_credentials(location)} does not start with the name of a bucket")
    for name, value in _variables(location).items():
        if name in _ENDPOINTS and not _is_url(value):
            shown = without_url_credentials(value) if "://" in value else value.rpartition("@")[2]
            raise InputError(f"{name} is {shown!r}, but must be a URL such as https://host:9000 or http://host:9000")
        if name in _NAMES and value and not _NAME.fullmatch(value):
            raise InputError(f"{name} is {value!r}, but may hold only letters, digits, dots and hyphens")
        if name in _HEADERS and not (value.isascii() and value.isprintable()):
            raise InputError(f"{name} holds a line break, or another character that no credential has")


def _variables(location: str) -> dict[str, str]:
    prefix = _PREFIXES.get(location.partition("://")[0].lower())
    return {name: value for name, value in os.environ.items() if prefix and name.startswith(prefix)}


def _is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        host, port = parts.hostname or "", parts.port
        if ":" in host or host.rpartition(".")[2].isdecimal():
            ipaddress.ip_address(host)
    except ValueError:
        return False
    return bool(_URL.fullmatch(text) and _NAME.fullmatch(host.replace(":", ".")) and port != 0)
