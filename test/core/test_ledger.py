import tempfile

import numpy as np
import pytest

from smart_recorder.core.batch import Batch
from smart_recorder.core.ledger import Ledger

from support.bags import IMAGE, ODOM


@pytest.mark.parametrize("folder", ["", "missing"])
def test_it_gives_back_more_than_memory_holds_with_or_without_a_temporary_folder(tmp_path, monkeypatch, folder):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / folder))
    batch, ledger = Batch.listing([(ODOM, 0, 0), (IMAGE, 0, 0)] * 5000), Ledger(2)
    for numbers in np.arange(300_000).reshape(-1, len(batch)):
        ledger.add(batch, numbers, -numbers)
    assert ledger.topics() == sorted([ODOM.topic, IMAGE.topic])
    assert np.array_equal(ledger.columns(IMAGE.topic), [np.arange(1, 300_000, 2), -np.arange(1, 300_000, 2)])
    assert ledger.columns("/other").shape == (2, 0)
