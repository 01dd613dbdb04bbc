"""Takes credentials out of text that leaves the robot."""

import re

HIDDEN = "HIDDEN"

_URL_USER = re.compile(r"(?<=://)[^\s/\"']+@|(?<=://)[^\s/:\"']+:(?!\d+/)[^\s:@\"']+@")
_URL = re.compile(r"://[^\s\"'<>]+")
_PARAMETERS = re.compile(r"(\?|#(?=[^#?=]{0,99}=)).+")  # a query, or a fragment such as #access_token=...


def without_url_credentials(text: str) -> str:
    """Hides the user, the password and the query of each URL, since a query may hold a token."""

    def without_query(url: re.Match[str]) -> str:
        return _PARAMETERS.sub(rf"\g<1>{HIDDEN}", url[0], count=1)

    return _URL.sub(without_query, _URL_USER.sub(f"{HIDDEN}@", text))
