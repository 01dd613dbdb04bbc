"""An object store or a folder, through obstore."""

import contextlib
import os
import re
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from smart_recorder.core import extras, files
from smart_recorder.core.errors import DamageError, Error
from smart_recorder.core.redaction import without_url_credentials

# From a server without conditional writes, or a file system without hard links.
_CANNOT_CREATE = r"501 Not Implemented|Operation not (supported|permitted)"
_CAUSES = (
    (r"NoSuchBucket|ContainerNotFound", "the bucket does not exist; create it, or correct its name"),
    (r"RequestTimeTooSkewed", "the store refuses this machine's clock; set it"),
    (
        r"InvalidAccessKeyId|SignatureDoesNotMatch|ExpiredToken|InvalidToken|AuthenticationFailed|401 Unauthorized",
        "the store refuses the credentials; check those in the environment",
    ),
    (r"AccessDenied|403 Forbidden", "access is denied; check the credentials in the environment, and their rights"),
    (
        r"latest/api/token|computeMetadata|metadata/identity",
        "there are no credentials in the environment, and this machine has no cloud role",
    ),
    (r"without LOCATION|PermanentRedirect|AuthorizationHeaderMalformed", "the bucket is elsewhere; set AWS_REGION"),
    (
        r"Connection refused|Connection reset|Broken pipe|[A-Z]\w+ is unreachable|dns error|TimedOut|timed out"
        r"|InvalidCertificate|IncompleteMessage",
        "the store cannot be reached",
    ),
    (r"error sending request", "the store cannot be reached"),
)


class StoreError(Error):
    """The store could not be reached, or refused."""


class Listed(NamedTuple):
    key: str
    size: int
    modified: float  # seconds, by the store's clock
    e_tag: str | None


def require_library() -> Any:
    return extras.require("obstore", extra="fleet", purpose="a store")


class Store:
    """Credentials come from the environment. An object appears whole or not at all. Callers do the retrying."""

    def __init__(self, location: str, *, to_upload: bool = False) -> None:
        """`to_upload` makes a folder that is missing, and sends nothing twice behind the caller's back."""
        self._folder: Path | None = None
        self.location = without_url_credentials(location)
        self._obstore = require_library()
        with self._errors(has_key=False):
            if "://" in location and not location.startswith("file://"):
                retries = {"max_retries": 0 if to_upload else 2, "retry_timeout": timedelta(seconds=10)}
                self._store = self._obstore.store.from_url(location, retry_config=retries, **_client(location))
            else:
                path = unquote(urlsplit(location).path) if location.startswith("file://") else location
                self._folder = Path(path).expanduser().absolute()
                if to_upload:
                    files.make_folder(self._folder)
                self._store = self._obstore.store.LocalStore(self._folder)

    def put(self, key: str, content: bytes, *, replace: bool = True) -> str | None:
        """Returns the ETag. Without `replace`, raises FileExistsError if the key is taken."""
        try:
            return self._put(key, content, "overwrite" if replace else "create")
        except StoreError as error:
            if replace or not re.search(_CANNOT_CREATE, str(error)):
                raise
        try:
            self.head(key)
        except FileNotFoundError:
            return self._put(key, content, "overwrite")
        raise FileExistsError(key)

    def _put(self, key: str, content: bytes, mode: str) -> str | None:
        with self._errors(has_key=False):
            e_tag: str | None = self._store.put(key, content, mode=mode, use_multipart=False)["e_tag"]
            if self._folder:  # the library leaves it in the page cache
                for step in (Path(key), *Path(key).parents):
                    files.sync(self._folder / step)
        return e_tag

    def remove_drafts(self, prefix: str) -> None:
        """In a folder, a writer that was killed leaves `key#1`, which no listing shows."""
        for draft in (self._folder / prefix).glob("*#*") if self._folder else ():
            draft.unlink(missing_ok=True)

    def get(self, key: str, *, limit: int) -> bytes:
        """Raises FileNotFoundError, or DamageError if it has more than `limit` bytes."""
        with self._errors():
            result = self._store.get(key)
            if result.meta["size"] > limit:
                raise DamageError(f"{key} has {result.meta['size']} bytes, and the limit is {limit}")
            return bytes(result.bytes())

    def head(self, key: str) -> Listed:
        """Raises FileNotFoundError."""
        with self._errors():
            return _listed(self._store.head(key))

    def objects(self, prefix: str, *, after: str | None = None) -> list[Listed]:
        """Everything below the prefix, in the order of the keys."""
        with self._errors(has_key=False):
            return sorted(map(_listed, self._store.list(prefix, offset=after).collect()))

    def folders(self, prefix: str | None) -> list[str]:
        """The names one step below the prefix that have keys below them."""
        with self._errors(has_key=False):
            return sorted(key.rpartition("/")[2] for key in self._store.list_with_delimiter(prefix)["common_prefixes"])

    def delete(self, key: str) -> None:
        with contextlib.suppress(FileNotFoundError), self._errors():
            self._store.delete(key)

    @contextlib.contextmanager
    def _errors(self, *, has_key: bool = True) -> Iterator[None]:
        """With `has_key`, what is not found is that key, and not the store."""
        exceptions = self._obstore.exceptions
        try:
            yield
        except exceptions.AlreadyExistsError as error:
            raise FileExistsError(str(error)) from None
        except (exceptions.BaseError, OSError, ValueError) as error:
            if has_key and isinstance(error, FileNotFoundError):
                raise
            raise StoreError(f"{self.location}: {_cause(str(error))}") from None


def _client(location: str) -> dict[str, Any]:
    """Whoever names an http:// endpoint means it, and the library would refuse it with no word of why."""
    endpoints = (os.environ.get(name, "") for name in ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"))
    is_plain = location.startswith("s3") and next(filter(None, endpoints), "").startswith("http://")
    return {"client_options": {"allow_http": True}} if is_plain else {}


def _cause(text: str) -> str:
    """The library's text names the request and its duration, and so would differ each time."""
    for pattern, cause in _CAUSES:
        if match := re.search(pattern, text):
            return f"{cause} ({match[0]})"
    return without_url_credentials(text.partition("\n")[0])[:500]


def _listed(meta: Any) -> Listed:
    return Listed(meta["path"], meta["size"], meta["last_modified"].timestamp(), meta["e_tag"])
