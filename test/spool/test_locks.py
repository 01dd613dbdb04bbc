import shutil
import threading

import pytest

from smart_recorder.spool.locks import Locks

from support import wait_for


@pytest.mark.parametrize("remove", [shutil.rmtree, lambda folder: folder.rename(folder.with_name("moved"))])
def test_a_lock_comes_back_long_before_the_next_routine_check(tmp_path, remove):
    path, checked = tmp_path / "out/.state/a.lock", threading.Event()
    path.parent.mkdir(parents=True)
    locks = Locks(checked.set)
    assert locks.acquire(path)
    locks.keep()
    assert checked.wait(5)
    remove(tmp_path / "out")
    wait_for(path.exists, "the lock", timeout=5)
    locks.close()
