"""Uses a second core, for work that spends its time in numpy, zstd or our kernels, which release the GIL."""

from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")

THREADS = 2


def ahead(items: Iterable[Item]) -> Generator[Item, None, None]:
    """Makes each item in another thread, while the caller works on the one before."""

    def wrap() -> Generator[tuple[Item], None, None]:
        source = iter(items)
        try:
            yield from zip(source)
        finally:
            if isinstance(source, Generator):
                source.close()

    wrapped = wrap()
    with ThreadPoolExecutor(1) as pool:
        try:
            following = pool.submit(next, wrapped, None)
            while found := following.result():
                following = pool.submit(next, wrapped, None)
                yield found[0]
        finally:
            pool.submit(wrapped.close)  # a database connection must be closed by the thread that opened it
