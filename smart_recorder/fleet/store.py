"""An object store or a folder, through obstore."""

import contextlib
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

from smart_recorder.core import extras
from smart_recorder.core.errors import DamageError, Error
from smart_recorder.core.redaction import without_url_credentials


class StoreError(Error):
    """The store could not be reached, or refused."""


class Listed(NamedTuple):
    key: str
    size: int
    modified: float  # seconds, by the store's clock
    e_tag: str | None


class Store:
    """Credentials come from the environment. An object appears whole or not at all. Callers do the retrying."""

    def __init__(self, location: str) -> None:
        self.location = without_url_credentials(location)
        self._obstore = extras.require("obstore", extra="fleet", purpose="a store")
        with self._errors():
            if "://" in location:
                retries = {"max_retries": 2, "retry_timeout": timedelta(seconds=10)}
                self._store = self._obstore.store.from_url(location, retry_config=retries)
            else:
                self._store = self._obstore.store.LocalStore(Path(location).expanduser().absolute())

    def put(self, key: str, content: bytes, *, replace: bool = True) -> str | None:
        """Returns the ETag. Without `replace`, raises FileExistsError if the key is taken."""
        with self._errors():
            mode = "overwrite" if replace else "create"
            e_tag: str | None = self._store.put(key, content, mode=mode, use_multipart=False)["e_tag"]
        return e_tag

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
        with self._errors():
            return sorted(map(_listed, self._store.list(prefix, offset=after).collect()))

    def folders(self, prefix: str | None) -> list[str]:
        """The names one step below the prefix that have keys below them."""
        with self._errors():
            return sorted(key.rpartition("/")[2] for key in self._store.list_with_delimiter(prefix)["common_prefixes"])

    def delete(self, key: str) -> None:
        with contextlib.suppress(FileNotFoundError), self._errors():
            self._store.delete(key)

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        exceptions = self._obstore.exceptions
        try:
            yield
        except exceptions.AlreadyExistsError as error:
            raise FileExistsError(str(error)) from None
        except exceptions.BaseError as error:
            cause = without_url_credentials(str(error).partition("\n")[0])
            raise StoreError(f"{self.location}: {cause}") from None


def _listed(meta: Any) -> Listed:
    return Listed(meta["path"], meta["size"], meta["last_modified"].timestamp(), meta["e_tag"])
