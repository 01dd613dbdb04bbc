import threading

import pytest

from smart_recorder.core.threads import ahead


def test_an_error_comes_after_the_items_before_it():
    items = ahead(1 // number for number in (1, 2, 0))
    assert [next(items), next(items)] == [1, 0]
    with pytest.raises(ZeroDivisionError):
        next(items)


def test_an_unfinished_source_is_closed_by_the_thread_that_read_it():
    threads = []

    def source():
        try:
            threads.append(threading.get_ident())
            yield from range(10)
        finally:
            threads.append(threading.get_ident())

    items = ahead(source())
    next(items)
    items.close()
    assert threads == [threads[0]] * 2
