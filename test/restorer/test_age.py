import shutil

from smart_recorder.runs.age import Ages

from support import SECOND, samples
from support.bench import Bench


def test_a_run_with_the_name_of_a_removed_one_is_the_newest(tmp_path, monkeypatch):
    def boot(seconds):
        monkeypatch.setattr(samples, "START", seconds * SECOND)
        bench = Bench(tmp_path)
        bench.advance(1)
        bench.stop()
        shutil.rmtree(bench.output.spool)
        shutil.rmtree(bench.output.state / f"19700101T0000{seconds}Z", ignore_errors=True)
        return bench

    boot(30)
    bench = boot(31)
    shutil.rmtree(bench.root / "19700101T000030Z")
    boot(30)
    ages = Ages(bench.output)
    assert ages.rank("19700101T000030Z") > ages.rank("19700101T000031Z") >= 0
