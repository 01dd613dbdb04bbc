"""A storage's batches must hold just what its messages do, whole or damaged."""

import random
import shutil

import pytest

from smart_recorder.bags.storage import selecting
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Message
from smart_recorder.sources import open_source

from support.bags import IMAGE, ODOM, write_bag
from support.samples import at


def write(path, storage, shuffle):
    rng = random.Random(0)
    times = [at(n // 2) for n in range(450)]
    if shuffle:
        rng.shuffle(times)
    messages = (Message(rng.choice([ODOM, IMAGE]), t, b"\0\1" + rng.randbytes(rng.randrange(7000)), t) for t in times)
    return write_bag(path, messages, storage)


def assert_same(path, *span):
    one, other = open_source(path), open_source(path)
    for channels in list(one.counts), list(one.counts)[:1]:
        batches = list(one.batches(channels, *span))
        assert all(batches)
        assert [m for batch in batches for m in batch] == list(other.messages(selecting(channels, *span)))
    assert sorted(one.damage) == sorted(other.damage)


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
@pytest.mark.parametrize("shuffle", [False, True])
def test_a_sound_bag(tmp_path, storage, shuffle):
    bag = write(tmp_path / "bag", storage, shuffle)
    assert_same(bag)
    assert_same(bag, at(100), at(200))
    file = next(path for path in bag.iterdir() if path.suffix != ".yaml")
    shutil.copy(file, file.with_stem("bag_1"))  # whose times overlap those of the first
    (bag / "metadata.yaml").unlink()
    assert_same(bag)


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_damaged_bag(tmp_path, storage):
    file = next(path for path in write(tmp_path / "bag", storage, False).iterdir() if path.suffix != ".yaml")
    sound, rng, compared = file.read_bytes(), random.Random(1), 0
    for _ in range(4):
        place = rng.randrange(len(sound) - 9000)
        file.write_bytes(sound[:place] + rng.choice([bytes, rng.randbytes])(9000) + sound[place + 9000 :])
        try:
            assert_same(file)
            compared += 1
        except InputError:
            continue
    assert compared > 2
