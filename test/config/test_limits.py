import shutil

import pytest

from smart_recorder import InputError

from support.bench import Bench


@pytest.fixture
def small_disk(monkeypatch):
    usage = shutil.disk_usage("/")._replace(total=10**9, used=10**8, free=9 * 10**8)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)


@pytest.mark.parametrize("config", ["", "output: {min_free: 2000000000}"], ids=["unset", "as saved"])
def test_the_default_min_free_neither_stops_nor_empties_a_small_disk(tmp_path, small_disk, config):
    bench = Bench(tmp_path, config)
    bench.advance(2)
    bench.event(1, 0)
    bench.advance(1)
    assert len(bench.stop()) == 1


def test_a_typed_min_free_above_a_small_disk_is_refused(tmp_path, small_disk):
    with pytest.raises(InputError, match=r"line 1: .* the whole disk"):
        Bench(tmp_path, "output: {min_free: 3GB}")
