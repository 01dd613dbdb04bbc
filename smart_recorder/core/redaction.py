"""Takes credentials out of text that leaves the robot."""

import re

HIDDEN = "HIDDEN"

_URL_USER = re.compile(r"(?<=://)[^\s/\"']+@|(?<=://)[^\s/:\"']+:(?!\d+/)[^\s:@\"']+@")
_URL = re.compile(r"://[^\s\"'<>]+")


def without_url_credentials(text: str) -> str:
    """Hides the user, the password and the query of each URL, since a query may hold a token."""

    def without_query(url: re.Match[str]) -> str:
        address, _, query = url[0].partition("?")
        return f"{address}?{HIDDEN}" if query else url[0]

    return _URL.sub(without_query, _URL_USER.sub(f"{HIDDEN}@", text))
